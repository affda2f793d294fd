package limiter

import (
	"context"
	"sync"
	"time"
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
	IgnoreQuota bool          // heed no quota, and forget the one that is known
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

// A Gate admits attempts to one host. The zero value has no limits. It is safe
// for concurrent use.
type Gate struct {
	Guard Guard // optional; set it before use
	link  *link // nil unless it is shared

	mu        sync.Mutex
	limits    Limits
	queue     queue
	bucket    bucket
	spacedFor string
	pause     pause
	ban       *ban     // nil until a call is turned away
	ledger    *ledger  // nil unless the host has named a quota
	learner   *learner // nil until the host pushes back

	inFlight   int
	unanswered int      // those of them that Answered has not heard of
	attempts   uint64   // that have started so far
	youngest   uint64   // the age of the latest call to arrive
	held       *backlog // nil while no call waits
}

// A backlog is what a Gate needs only while calls wait.
type backlog struct {
	sweepAt time.Time // when a waiter's patience with the guard runs out; zero: not foreseen

	// waits is a set of clocks, of which the one for the cause that holds the
	// head runs. A call reads them on joining and on leaving the queue.
	waits     Waits
	cause     Cause
	causeFrom time.Time
}

func (g *Gate) backlog() *backlog {
	if g.held == nil {
		g.held = new(backlog)
	}
	return g.held
}

// SetLimits changes the limits, for waiting calls too. It grants no fresh burst.
func (g *Gate) SetLimits(l Limits) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	l.Rate = limitOrZero(l.Rate)
	if g.link != nil && l != g.limits { // the store's answer was for the old ones
		g.link.retryAt, g.link.earliest = time.Time{}, time.Time{}
	}
	g.limits = l
	if !l.Adaptive {
		g.learner, g.pause.excuses = nil, 0
	}
	if l.IgnoreQuota {
		g.dropQuotaLocked(now)
	}
	if l.BanAfter <= 0 && g.ban != nil {
		g.ban = &ban{end: g.ban.read().end}
	}
	g.retuneLocked(now)
	g.sweepLocked(now)
}

// Enter waits until c may start an attempt, which the caller ends with
// [Gate.Leave]. It fails with ctx's error, or with a [*Refusal] as soon as the
// wait is known to be in vain.
func (g *Gate) Enter(ctx context.Context, c *Call) error {
	c.Waited, c.admitted, c.err = Waits{}, false, nil
	if err := ctx.Err(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now() // read under the lock, so that the bucket never sees time go back
	now = g.peekLocked(now)
	isNew := !c.entered
	if isNew {
		g.forgetLocked(now)
		c.entered, c.pauseMark = true, g.pause.clock(now)
		if c.age == 0 { // from the clock, so that calls that move to another gate keep their order
			c.age = max(g.youngest+1, uint64(max(now.UnixNano(), 0)))
		}
		g.youngest = max(g.youngest, c.age)
	}
	if g.queue.leads(c) && g.link == nil && g.admitLocked(c, now) && c.admitted {
		return nil
	}
	return g.queueLocked(ctx, c, now, isNew)
}

// queueLocked is Enter for a call that cannot go at once.
func (g *Gate) queueLocked(ctx context.Context, c *Call, now time.Time, isNew bool) error {
	before, ahead := g.queue.place(c)
	if r := g.refusalLocked(c, now, now, ahead); r != nil {
		return r
	}
	if isNew && g.limits.MaxQueue > 0 && g.queue.len >= g.limits.MaxQueue {
		at, _ := g.holdLocked(now)
		return &Refusal{Cause: ByConcurrency, RetryAt: later(at, now.Add(unknownWait))}
	}
	if c.wake == nil {
		c.wake = make(chan struct{}, 1)
	}
	joined, clocks := g.waitsLocked(now), g.held
	g.queue.insert(c, before)
	err := g.waitLocked(ctx, c, now)
	for cause, d := range clocks.waits {
		c.Waited[cause] = d - joined[cause]
	}
	if g.queue.len == 0 {
		g.held = nil
	}
	return err
}

// waitLocked returns once c has left the queue. It unlocks while it sleeps.
func (g *Gate) waitLocked(ctx context.Context, c *Call, now time.Time) error {
	for !c.admitted {
		if c.err != nil {
			return c.err
		}
		var sleep time.Duration
		if err := ctx.Err(); err != nil {
			g.queue.remove(c)
			return err
		}
		if c == g.queue.head {
			if g.link == nil && g.admitLocked(c, now) {
				continue
			}
			var ready bool
			if sleep, ready = g.planLocked(now); ready && g.link != nil {
				g.link.asking = true
				go g.ask()
				continue
			}
		}
		g.mu.Unlock()
		c.sleep(ctx, sleep)
		g.mu.Lock()
		now = time.Now()
		if g.waitsLocked(now); c == g.queue.head {
			now = g.peekLocked(now)
		}
		if at := g.backlog().sweepAt; !at.IsZero() && !now.Before(at) {
			g.sweepLocked(now)
		}
	}
	return nil
}

// planLocked notes what holds the head, and returns how long it should sleep
// at most, or zero if only someone else can end the wait. ready means that nothing does.
func (g *Gate) planLocked(now time.Time) (sleep time.Duration, ready bool) {
	at, cause := g.holdLocked(now)
	if g.watchingLocked(now) {
		at = earlier(at, later(g.link.peekAt, now.Add(peekEvery)))
	}
	g.backlog().cause, ready = cause, !at.IsZero() && !at.After(now)
	if at = earlier(at, g.backlog().sweepAt); at.IsZero() {
		return 0, false
	}
	return max(at.Sub(now), 1), ready
}

// holdLocked returns what keeps the next attempt back first, and until when if that is known.
func (g *Gate) holdLocked(now time.Time) (time.Time, Cause) {
	if until := g.pause.until(); now.Before(until) {
		return until, g.pauseCauseLocked(now)
	}
	if _, until, _ := g.guardHold(now); now.Before(until) {
		return until, ByGuard
	}
	if g.fullLocked() {
		return time.Time{}, ByConcurrency
	}
	if until := g.ledger.hold(now, g.unanswered); !until.IsZero() {
		return until, ByQuota
	}
	due := g.bucket.due(now, 0)
	switch l := g.link; {
	case l == nil:
	case l.asking:
		return time.Time{}, ByStore
	case l.retryAt.After(due):
		return l.retryAt, l.cause
	}
	return due, ByRate
}

func (g *Gate) pauseCauseLocked(now time.Time) Cause {
	if now.Before(g.ban.read().end) {
		return ByBan
	}
	return g.pause.cause
}

func (g *Gate) guardHold(now time.Time) (since, until time.Time, early bool) {
	if g.Guard == nil {
		return since, until, false
	}
	return g.Guard.Hold(now)
}

func (g *Gate) fullLocked() bool { return g.fullWithLocked(g.inFlight) }

func (g *Gate) fullWithLocked(attempts int) bool {
	return g.limits.Concurrency > 0 && attempts >= max(g.limits.Concurrency/g.splitLocked(), 1)
}

// splitLocked returns the number by which the limits are divided.
func (g *Gate) splitLocked() int {
	if g.link == nil {
		return 1
	}
	return max(g.link.share, 1)
}

// admitLocked lets a call through, and out of the queue, if nothing holds it.
// That is c, which none is ahead of, unless the attempt is a trial of a host that
// keeps failing or refusing. Then it is the call with fewest attempts: a few bad
// requests must not keep a healthy host shut, nor one call pay for all trials.
func (g *Gate) admitLocked(c *Call, now time.Time) bool {
	shut, until, _ := g.guardHold(now)
	if g.fullLocked() || now.Before(until) || g.pause.holds(now) ||
		!g.ledger.hold(now, g.unanswered).IsZero() || !g.bucket.take(now, g.limits.Jitter) {
		return false
	}
	if !shut.IsZero() || g.pause.steps > 1 || g.yieldsLocked(c, now) {
		c = g.queue.leastTried(c)
		c.nudge()
	}
	g.inFlight++
	g.unanswered++
	g.attempts++
	c.tries++
	c.admitted, c.wave, c.number, c.SentAt = true, g.pause.waves, g.attempts, now
	if g.queue.holds(c) {
		g.queue.remove(c)
	}
	if g.Guard != nil {
		c.Ticket = g.Guard.Pass(now)
	}
	if !shut.IsZero() {
		g.sweepLocked(now) // those behind now wait for this attempt's result
	}
	return true
}

// maxYields is how often a call gives up its turn because the guard may be about to shut.
const maxYields = 5

// yieldsLocked reports whether c should save its remaining attempts, and if so
// counts that. It does not if the next turn might come too late for it.
func (g *Gate) yieldsLocked(c *Call, now time.Time) bool {
	if c.tries < 2 || c.yields == maxYields || g.Guard == nil || !g.Guard.Failing() {
		return false
	}
	if !c.Deadline.IsZero() && (g.fullWithLocked(g.inFlight+1) || c.misses(g.bucket.due(now, 0))) {
		return false
	}
	c.yields++
	return true
}

// waitsLocked brings the clocks of waiting up to now and reads them.
func (g *Gate) waitsLocked(now time.Time) Waits {
	b := g.backlog()
	if !b.causeFrom.IsZero() {
		b.waits[b.cause] += now.Sub(b.causeFrom)
	}
	b.causeFrom = now
	return b.waits
}

// Leave frees the slot that a successful Enter took.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fullLocked() {
		g.queue.wakeHead()
	}
	if g.inFlight--; g.link != nil {
		g.releaseLocked()
	}
}

// Recheck tells the gate that its guard has changed its mind.
func (g *Gate) Recheck() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sweepLocked(time.Now())
}
