// Package breaker is a circuit breaker whose cool-down doubles at each failed probe.
//
// It never waits and knows nothing of HTTP. Ask [Breaker.Hold] whether an
// attempt may start, take a ticket with [Breaker.Pass] when it does, and hand
// the ticket to [Breaker.Report] with the outcome.
package breaker

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/sony/gobreaker/v2"

	"github.com/polite/polite/internal/place"
)

// probeLease is how long a probe that has not reported keeps others out.
const probeLease = 30 * time.Second

// Settings say when a Breaker opens and for how long.
type Settings struct {
	Failures    int           // consecutive failures that open it; zero or less: never
	Cooldown    time.Duration // from opening to the first probe
	MaxCooldown time.Duration // where the doubling stops
	Ratio       float64       // share of failures among 20 or more recent calls that also opens it; zero or less: none
	Window      time.Duration // for how long a call is recent
	Wait        time.Duration // for how long after it opens callers wait; the last probe in that time never gives way to a trial
}

// An Outcome is what an attempt showed about the host.
type Outcome int8

// The outcomes.
const (
	Neutral Outcome = iota // nothing either way
	Success
	Failure
	// Repeat is a further failure of a call that has failed before. It counts
	// only for a probe, so that one bad URL cannot open the breaker.
	Repeat
	// Busy is a Failure that may only mean that the host is full. It counts for the Ratio and
	// lengthens the run of failures, but only the next Failure or Repeat opens the breaker by that run.
	Busy
	// BusyRepeat is a Repeat that may only mean that the host is full. It opens nothing.
	BusyRepeat
	// Recovered is the Success of a call that has failed before. For the Ratio, that call stays a failure.
	Recovered
)

// A Change is what a report did to the breaker.
type Change int8

// The changes.
const (
	Unchanged Change = iota
	Opened           // also when a failed probe keeps it open
	Closed
	Vacated // a probe ended neutrally or a trial succeeded, and another attempt may go
)

// gobreaker takes outcomes as errors.
var (
	errFailure = errors.New("failure")
	errNeutral = errors.New("neutral")
)

// A Breaker guards one host. The zero value never opens. It is safe for concurrent use.
type Breaker struct {
	parent *Breaker // of which this is the rest; its lock is taken first

	// These are written under mu, and spare a healthy host the lock.
	clock    atomic.Uint64 // ticks at each opening, closing and probe; a ticket is its reading
	open     atomic.Bool
	troubled atomic.Bool // a call has failed since the last success
	counting atomic.Bool // there is a window

	mu       sync.Mutex
	run      int32                   // calls that have failed since the last success
	shared   unique.Handle[Settings] // many breakers have the same
	where    place.Place             // covers those calls or, while it is open, the calls that it holds
	oldest   uint64                  // earlier tickets predate the last opening or closing, and are ignored
	lastFail time.Time
	window   *window // nil without a Ratio
	*outage          // nil unless it is open
}

// An outage is what a Breaker needs only while it is open.
type outage struct {
	machine   *gobreaker.TwoStepCircuitBreaker[struct{}] // admits probes
	opened    time.Time
	cooldown  time.Duration // gobreaker's timeout is fixed, so the doubling is kept here
	probeDone func(error)   // reports the probe that holds the place, if one does
	probeFrom time.Time
	unused    time.Duration // for how long the first probe since lastFail had been due when it began; -1 before that
	rest      *Breaker      // guards the paths that are not held, once one has been called
	owed      int           // failed trials of such paths, for which no probe has been left out yet
}

// Configure changes the settings and keeps the state, unless they turn the breaker off.
func (b *Breaker) Configure(s Settings) {
	s.MaxCooldown = max(s.MaxCooldown, s.Cooldown)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shared = unique.Make(s)
	if s.Failures <= 0 {
		b.resetLocked()
	}
	if s.Failures <= 0 || s.Ratio <= 0 {
		b.window = nil
	} else if b.window == nil {
		b.window = new(window)
	}
	b.counting.Store(b.window != nil)
	if b.open.Load() {
		b.cooldown = min(b.cooldown, s.MaxCooldown)
		if b.rest != nil {
			b.rest.Configure(s)
		}
	}
}

func (b *Breaker) settings() Settings {
	if b.shared == (unique.Handle[Settings]{}) {
		return Settings{}
	}
	return b.shared.Value()
}

// due returns when an open breaker's next probe may go.
func (b *Breaker) due() time.Time { return b.lastFail.Add(b.cooldown) }

// doubled returns the cool-down that follows the present one.
func (b *Breaker) doubled() time.Duration {
	return b.cooldown + min(b.cooldown, b.settings().MaxCooldown-b.cooldown)
}

// Hold says what keeps attempts back at now. since is when the breaker opened,
// and is zero if it is closed. No attempt may start before until, unless
// probing is true and the probe in flight reports sooner.
func (b *Breaker) Hold(now time.Time) (since, until time.Time, probing bool) {
	if !b.open.Load() {
		return since, until, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.open.Load() {
		return since, until, false
	}
	since, until = b.opened, b.due()
	knocked := until.Add(b.unused)
	if b.unused < 0 {
		knocked = now
	}
	// If nobody has called for long, the outage may be long over. Counting from
	// the probe lets the calls that come with it wait for its result.
	if knocked.Sub(until) > b.cooldown {
		since = knocked
	}
	if probing = b.probingLocked(now); probing {
		until = b.probeFrom.Add(probeLease)
	}
	if b.parent != nil && b.cooldown == 0 { // nothing has failed here, so even calls without patience wait for the trial
		since = now.Add(probeLease)
	}
	return since, until, probing
}

// Failing reports whether a call has failed since the last success.
func (b *Breaker) Failing() bool { return b.troubled.Load() }

func (b *Breaker) probingLocked(now time.Time) bool {
	return b.probeDone != nil && now.Sub(b.probeFrom) < probeLease
}

// Pass records that an attempt starts, as the probe if one is due, and returns its ticket.
func (b *Breaker) Pass(now time.Time) uint64 {
	if ticket := b.clock.Load(); !b.open.Load() {
		return ticket
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open.Load() && !b.probingLocked(now) && !now.Before(b.due()) {
		b.endProbeLocked(errNeutral)
		done, err := b.machine.Allow()
		if err != nil { // the cool-down is shorter than the one that the machine was made with
			done = func(error) {}
		}
		b.probeDone, b.probeFrom = done, now
		if b.unused < 0 {
			b.unused = now.Sub(b.lastFail) - b.cooldown
		}
		return b.clock.Add(1)
	}
	// The state changed since the caller asked Hold: the attempt belongs to the old one.
	return b.oldest - 1
}

// Report takes the outcome of the attempt with the given ticket. With Opened
// it also returns the time until the next probe.
func (b *Breaker) Report(ticket uint64, o Outcome) (Change, time.Duration) {
	change, wait, _ := b.ReportAt(ticket, o, "")
	return change, wait
}

func (b *Breaker) reportLocked(ticket uint64, o Outcome, path string) (Change, time.Duration) {
	switch {
	case ticket < b.oldest || b.settings().Failures <= 0:
	case b.open.Load():
		return b.probedLocked(ticket, o)
	case o == Success || o == Recovered:
		if o == Success && b.window != nil {
			b.window.add(time.Now(), b.settings().Window, false, place.Place{})
		}
		b.resetLocked()
	case o != Neutral:
		return b.failedLocked(o, place.Of(path))
	}
	return Unchanged, 0
}

func (b *Breaker) failedLocked(o Outcome, at place.Place) (Change, time.Duration) {
	now, first := time.Now(), o == Failure || o == Busy
	if first {
		if b.run == 0 {
			b.where = at
		}
		b.troubled.Store(true)
		b.lastFail, b.where = now, b.where.Join(at)
		b.run++
		if b.window != nil {
			b.window.add(now, b.settings().Window, true, at)
		}
	}
	switch {
	case (o == Failure || o == Repeat) && int(b.run) >= b.settings().Failures:
		b.openLocked(now, b.where.Join(at))
	case first && b.window != nil && b.window.reaches(b.settings().Ratio):
		b.openLocked(now, b.window.where)
	default:
		return Unchanged, 0
	}
	return Opened, b.cooldown
}

// openLocked begins an outage that holds the calls to a place.
func (b *Breaker) openLocked(now time.Time, where place.Place) {
	b.outage = &outage{opened: now, unused: -1, cooldown: b.settings().Cooldown}
	b.machine = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     max(b.settings().Cooldown-1, 1), // it half-opens only after its timeout, not at it
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNeutral) },
	})
	if done, err := b.machine.Allow(); err == nil {
		done(errFailure)
	}
	if b.window != nil {
		*b.window = window{}
	}
	b.lastFail, b.where, b.oldest = now, where, b.clock.Add(1)
	b.troubled.Store(true)
	b.open.Store(true)
}

// probedLocked hears a probe. One that outlasted its lease still counts:
// otherwise a host that always takes longer could never close the breaker.
func (b *Breaker) probedLocked(ticket uint64, o Outcome) (Change, time.Duration) {
	current := ticket == b.clock.Load()
	switch {
	case o == Success || o == Recovered:
		b.resetLocked()
		return Closed, 0
	case o == Neutral && current:
		b.endProbeLocked(errNeutral)
		return Vacated, 0
	case o == Neutral:
		return Unchanged, 0
	case current:
		b.endProbeLocked(errFailure)
	}
	now := time.Now()
	if now.After(b.lastFail) { // which is ahead where a probe has been left out
		b.lastFail = now
	}
	b.cooldown, b.unused = b.doubled(), -1
	b.repayLocked()
	return Opened, b.due().Sub(now)
}

func (b *Breaker) endProbeLocked(outcome error) {
	if b.probeDone != nil {
		b.probeDone(outcome)
		b.probeDone = nil
	}
}

// Reset closes the breaker and forgets its failures.
func (b *Breaker) Reset() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resetLocked()
}

func (b *Breaker) resetLocked() {
	b.run = 0
	b.troubled.Store(false)
	if !b.open.Load() {
		return
	}
	if b.rest != nil {
		b.rest.Reset() // calls may still wait on it
	}
	b.outage, b.oldest = nil, b.clock.Add(1)
	b.open.Store(false)
}

// Concern returns the time up to which the breaker has shown distrust of the
// host: its next probe if it is open, its last failure if it has counted any,
// and otherwise zero.
func (b *Breaker) Concern() (until time.Time, open bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.open.Load():
		return b.due(), true
	case b.troubled.Load():
		return b.lastFail, false
	}
	return time.Time{}, false
}
