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

	"github.com/sony/gobreaker/v2"
)

// probeLease is how long a probe that has not reported keeps others out.
const probeLease = 30 * time.Second

// Settings say when a Breaker opens and for how long.
type Settings struct {
	Failures    int           // consecutive failures that open it; zero or less: never
	Cooldown    time.Duration // from opening to the first probe
	MaxCooldown time.Duration // where the doubling stops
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
	// Busy is a Failure that may only mean that the host is full. It lengthens the
	// run of failures, but leaves it to the next Failure or Repeat to open the breaker.
	Busy
	// BusyRepeat is a Repeat that may only mean that the host is full. It opens nothing.
	BusyRepeat
)

// A Change is what a report did to the breaker.
type Change int8

// The changes.
const (
	Unchanged Change = iota
	Opened           // also when a failed probe keeps it open
	Closed
	Vacated // a probe ended neutrally, and another may go
)

// gobreaker takes outcomes as errors.
var (
	errFailure = errors.New("failure")
	errNeutral = errors.New("neutral")
)

// A Breaker guards one host. The zero value never opens. It is safe for concurrent use.
type Breaker struct {
	// These are written under mu, and spare a healthy host the lock.
	open     atomic.Bool
	troubled atomic.Bool   // a call has failed since the last success
	clock    atomic.Uint64 // ticks at each opening, closing and probe; a ticket is its reading

	mu       sync.Mutex
	settings Settings
	// machine admits probes, and exists only while the breaker is open.
	machine   *gobreaker.TwoStepCircuitBreaker[struct{}]
	run       int    // calls that have failed since the last success
	oldest    uint64 // earlier tickets predate the last opening or closing, and are ignored
	opened    time.Time
	lastFail  time.Time
	cooldown  time.Duration // gobreaker's timeout is fixed, so the doubling is kept here
	probeDone func(error)   // reports the probe that holds the place, if one does
	probeFrom time.Time
	unused    time.Duration // for how long the first probe since lastFail had been due when it began; -1 before that
}

// Configure changes the settings and keeps the state, unless they turn the breaker off.
func (b *Breaker) Configure(s Settings) {
	s.MaxCooldown = max(s.MaxCooldown, s.Cooldown)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = s
	b.cooldown = min(b.cooldown, s.MaxCooldown)
	if s.Failures <= 0 {
		b.resetLocked()
	}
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
	since, until = b.opened, b.lastFail.Add(b.cooldown)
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
	if b.open.Load() && !b.probingLocked(now) && !now.Before(b.lastFail.Add(b.cooldown)) {
		b.endProbeLocked(errNeutral)
		done, err := b.machine.Allow()
		if err != nil { // Configure shortened the cool-down that the machine was made with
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
	if o != Failure && o != Busy && !b.troubled.Load() {
		return Unchanged, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case ticket < b.oldest || b.settings.Failures <= 0:
	case b.open.Load():
		return b.probedLocked(ticket, o)
	case o == Success:
		b.resetLocked()
	case o != Neutral:
		return b.failedLocked(o)
	}
	return Unchanged, 0
}

func (b *Breaker) failedLocked(o Outcome) (Change, time.Duration) {
	now := time.Now()
	if o == Failure || o == Busy {
		b.troubled.Store(true)
		b.lastFail = now
		b.run++
	}
	if o == Busy || o == BusyRepeat || b.run < b.settings.Failures {
		return Unchanged, 0
	}
	b.machine = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     max(b.settings.Cooldown-1, 1), // it half-opens only after its timeout, not at it
		ReadyToTrip: func(gobreaker.Counts) bool { return true },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNeutral) },
	})
	if done, err := b.machine.Allow(); err == nil {
		done(errFailure)
	}
	b.open.Store(true)
	b.oldest = b.clock.Add(1)
	b.opened, b.lastFail, b.unused, b.cooldown = now, now, -1, b.settings.Cooldown
	return Opened, b.cooldown
}

// probedLocked hears a probe. One that outlasted its lease still counts:
// otherwise a host that always takes longer could never close the breaker.
func (b *Breaker) probedLocked(ticket uint64, o Outcome) (Change, time.Duration) {
	current := ticket == b.clock.Load()
	switch {
	case o == Success:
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
	b.lastFail, b.unused = time.Now(), -1
	b.cooldown += min(b.cooldown, b.settings.MaxCooldown-b.cooldown)
	return Opened, b.cooldown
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

// resetLocked drops the machine, since gobreaker has no reset.
func (b *Breaker) resetLocked() {
	b.endProbeLocked(nil)
	b.machine, b.run = nil, 0
	b.troubled.Store(false)
	if b.open.Load() {
		b.oldest = b.clock.Add(1)
		b.open.Store(false)
	}
}

// Concern returns the time up to which the breaker has shown distrust of the
// host: its next probe if it is open, its last failure if it has counted any,
// and otherwise zero.
func (b *Breaker) Concern() (until time.Time, open bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.open.Load():
		return b.lastFail.Add(b.cooldown), true
	case b.troubled.Load():
		return b.lastFail, false
	}
	return time.Time{}, false
}
