package limiter

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/place"
)

// Limits are a Gate's settings. Zero or less means no limit.
type Limits struct {
	Rate        float64       // attempts a second
	Burst       int           // in any span T at most Burst + Rate*T attempts start; at least 1
	Jitter      time.Duration // a random 0..Jitter is added to each gap
	Concurrency int           // attempts between Enter and Leave
	MaxQueue    int           // calls waiting
	MaxPause    time.Duration // the longest pause that the host can cause
	Adaptive    bool          // learn the host's rate from its throttles
	BanAfter    int           // calls turned away in a row that mean a ban; see [Gate.Ended]
	BanPause    time.Duration // the first pause for one
}

// A Guard can hold a Gate shut for reasons of its own, as a circuit breaker
// does. The gate calls it with its lock held.
type Guard interface {
	// Hold returns when the guard shut, or zero if it has not, and the time
	// before which nothing may pass. If early is true that may change at any
	// moment; the guard's owner then calls [Gate.Recheck].
	Hold(now time.Time) (since, until time.Time, early bool)
	// Failing reports whether the guard may be about to shut.
	Failing() bool
	// Pass notes that an attempt starts, and returns [Call.Ticket].
	Pass(now time.Time) uint64
}

// ErrRecalled is what Enter returns to the calls that [Gate.Recall] sends back.
var ErrRecalled = admit.ErrRecalled

// A Gate admits attempts to one host. The zero value has no limits. It is safe
// for concurrent use.
type Gate struct {
	Guard Guard // optional; set it before use

	sharing *hostgate.Sharing
	once    sync.Once
	inner   *hostgate.Host
}

func (g *Gate) host() *hostgate.Host {
	g.once.Do(func() {
		g.inner = new(hostgate.Host)
		g.inner.Init((*lateGuard)(g), g.sharing)
	})
	return g.inner
}

// Share makes the gate share its limits through a store. Call it before first use.
func (g *Gate) Share(store fleet.Store, key fleet.Key) {
	g.sharing = &hostgate.Sharing{Store: store, Key: key}
}

// SetLimits changes the limits, for waiting calls too. It grants no fresh burst.
func (g *Gate) SetLimits(l Limits) {
	g.host().Configure(&hostgate.Settings{
		Rate: constraint.LimitOrZero(l.Rate), Burst: l.Burst, Jitter: l.Jitter, Concurrency: l.Concurrency, MaxQueue: l.MaxQueue,
		MaxPause: l.MaxPause, Adaptive: l.Adaptive, BanAfter: l.BanAfter, BanPause: l.BanPause,
	})
}

// Enter waits until c may start an attempt, which the caller ends with
// [Gate.Leave]. It fails with ctx's error, or with a [*Refusal] as soon as the
// wait is known to be in vain.
func (g *Gate) Enter(ctx context.Context, c *Call) error {
	call := c.prepare()
	err := g.host().Queue.Enter(ctx, call)
	c.Waited = Waits{}
	for _, w := range call.Waited {
		c.Waited[causes[w.Cause]] += w.For
	}
	if r, ok := errors.AsType[*admit.Refusal](err); ok {
		return refusalOf(r)
	}
	if err == nil {
		c.SentAt, c.Ticket = call.Attempt(0).SentAt, call.Attempt(0).Ticket
	}
	return err
}

// Check returns the refusal, if any, that c would get if
// it entered after the given delay, as far as can be told now.
func (g *Gate) Check(c *Call, delay time.Duration) *Refusal {
	if r := g.host().Queue.Check(c.prepare(), delay); r != nil {
		return refusalOf(r)
	}
	return nil
}

// Answered tells the gate what came of c's attempt. Where pauses, learning or
// quotas are wanted, it must follow every successful Enter, before Leave.
func (g *Gate) Answered(c *Call, a Answer) News {
	news := g.host().Answered(c.prepare(), &constraint.Answer{
		Accepted: a.Accepted, Throttled: a.Throttled, Wait: a.Wait, Step: a.Step,
		Quota: constraint.QuotaReading(a.Quota), HasQuota: a.HasQuota,
	}, time.Now())
	return News{Pause: news.Pause, Cause: causes[news.Cause], Rate: news.Rate}
}

// Leave frees the slot that a successful Enter took.
func (g *Gate) Leave() { g.host().Queue.Slot(new(admit.Call)).Leave() }

// Ended tells the gate how a call ended: turned away, or with a success.
// After as many of the first kind in a row as [Limits.BanAfter], it pauses for
// the time that it returns, and halves the rate until calls succeed again.
// Further bans do not take the rate below one attempt a minute.
func (g *Gate) Ended(turnedAway bool) time.Duration { return g.host().Ended(turnedAway, place.Place{}) }

// Recheck tells the gate that its guard has changed its mind.
func (g *Gate) Recheck() { g.host().Recheck() }

// Space keeps attempts at least gap apart, or MaxPause if that is less. Anyone can
// lengthen the gap; only the one that it was set for can shorten it.
func (g *Gate) Space(gap time.Duration, forWhom string) { g.host().Space(gap, forWhom) }

// Recall empties the queue. A call that enters this gate again has its old place.
func (g *Gate) Recall() { g.host().Queue.Recall() }

// Resume ends the pause, whatever caused it, and forgets the quota.
func (g *Gate) Resume() { g.host().Resume() }

// Inherit takes on the pause of a gate whose calls now come here. If that one
// had spent tokens since this one last did, this one goes on without any, and keeps its gap.
func (g *Gate) Inherit(from Status) {
	pause := constraint.PauseState{Until: from.PausedUntil, Cause: constraint.ByPause}
	if from.PauseCause == ByQuota || from.PauseCause == ByBan {
		pause.Cause = causeNames[from.PauseCause]
	}
	g.host().Inherit(pause, hostgate.Debt{FullAt: from.RestedAt, GapEnd: from.gapEnd, LastStart: from.lastStart})
}

// Status returns the gate's present state.
func (g *Gate) Status() Status {
	s := g.host().Status()
	return Status{
		InFlight: s.InFlight, Queued: s.Queued, PausedUntil: s.Pause.Until, PauseCause: causes[s.Pause.Cause],
		Rate: s.Rate, SetRate: s.SetRate, LearnedRate: s.LearnedRate, QuotaLeft: s.QuotaLeft, QuotaReset: s.QuotaReset,
		RestedAt: s.Debt.Until(), Learned: s.Learned, Spacing: s.Spacing, lastStart: s.Debt.LastStart, gapEnd: s.Debt.GapEnd,
	}
}

// A lateGuard asks a gate's Guard, which may be nil or be set after the limits.
type lateGuard Gate

func (g *lateGuard) Hold(now time.Time) (since, until time.Time, early bool) {
	if g.Guard == nil {
		return since, until, false
	}
	return g.Guard.Hold(now)
}

func (g *lateGuard) Failing() bool { return g.Guard != nil && g.Guard.Failing() }

func (g *lateGuard) Pass(now time.Time) uint64 {
	if g.Guard == nil {
		return 0
	}
	return g.Guard.Pass(now)
}
