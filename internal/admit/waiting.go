package admit

import (
	"time"

	"github.com/polite/polite/internal/constraint"
)

// waiting is what a Queue needs only while it has calls.
type waiting struct {
	root, head *waiter
	places     []place   // one for each gate
	joins      uint64    // so far
	setbacks   int       // of the head
	sweepAt    time.Time // when a call's patience may run out; zero: not foreseen

	// clocks has one clock for each cause, of which the one for what holds the
	// head runs. A call reads them on joining and on leaving the queue.
	clocks Waits
	cause  constraint.Cause
	gate   int
	ticked time.Time
}

// tick brings the clocks up to now and reads them.
func (s *waiting) tick(now time.Time) Waits {
	if d := now.Sub(s.ticked); d > 0 {
		s.clocks, s.ticked = s.clocks.add(s.cause, s.gate, d), now
	}
	return s.clocks
}

// reviewBy has the head sweep the queue at t at the latest, if t is in the future.
func (s *waiting) reviewBy(now, t time.Time) {
	if t.After(now) && (s.sweepAt.IsZero() || t.Before(s.sweepAt)) {
		s.sweepAt = t
		s.head.wake()
	}
}

// takeSweep reports whether a sweep is due, which the caller then makes.
func (s *waiting) takeSweep(now time.Time) bool {
	due := !s.sweepAt.IsZero() && !now.Before(s.sweepAt)
	for i := range s.places {
		due = due || s.places[i].changed
		s.places[i].changed = false
	}
	if due {
		s.sweepAt = time.Time{}
	}
	return due
}
