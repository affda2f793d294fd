package limiter

import (
	"context"
	"time"
)

// A Cause is something that holds a call back.
type Cause int8

// The causes.
const (
	ByRate Cause = iota
	ByConcurrency
	ByPause
	ByGuard
	ByBan
	ByQuota
	ByStore
	numCauses
)

// Waits is time spent in the queue, indexed by Cause.
type Waits [numCauses]time.Duration

// A Call is one caller's standing at one Gate, kept across its attempts so that
// a retry keeps its place. Set the first three fields before it enters.
type Call struct {
	Deadline  time.Time     // when it gives up; zero: never
	MaxWait   time.Duration // most pause it sits out while nothing succeeds; negative: any
	GuardWait time.Duration // how long after the guard shut it still waits; negative: not at all

	Waited Waits     // by the latest Enter
	SentAt time.Time // when the latest attempt was admitted
	Ticket uint64    // what the guard's Pass returned for the latest attempt

	age       uint64        // orders calls by first arrival; zero before it
	entered   bool          // this gate has seen it before
	pauseMark time.Duration // the gate's paused time at that arrival
	tries     int           // attempts admitted
	yields    int           // turns that it has offered to calls with fewer
	number    uint64        // of the latest among all of the gate's
	alone     int           // throttles that were put down to the call
	wave      uint64        // pauses begun before the latest attempt
	refusedAt tally         // the gate's, at the call's latest throttle

	prev, next *Call
	wake       chan struct{}
	admitted   bool  // set by whoever let it out of the queue
	err        error // set by whoever turned it out
}

// nudge makes a waiting call look at the gate again.
func (c *Call) nudge() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// sleep returns after a nudge, at the end of ctx or, if d is positive, after d.
func (c *Call) sleep(ctx context.Context, d time.Duration) {
	var alarm <-chan time.Time
	if d > 0 {
		t := time.NewTimer(d)
		defer t.Stop()
		alarm = t.C
	}
	select {
	case <-c.wake:
	case <-alarm:
	case <-ctx.Done():
	}
}

// misses reports whether t is too late for c.
func (c *Call) misses(t time.Time) bool {
	return !c.Deadline.IsZero() && !t.Before(c.Deadline)
}
