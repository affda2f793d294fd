package admit

import (
	"time"

	"github.com/polite/polite/internal/constraint"
)

// unknownWait is the advice in RetryAt where the end of a wait cannot be foreseen.
const unknownWait = time.Second

// A forecast is what all the constraints on a queue say of one call. It assumes
// the best of what they cannot know: slots come free and probes succeed.
type forecast struct {
	gate  int              // the index of the first gate that holds the call
	cause constraint.Cause // empty if none does
	until time.Time        // when to look again; zero: when woken
	timed bool             // only time can end that hold

	start  time.Time // the earliest that the call could start
	review time.Time // when its patience may run out
	unsure bool      // something holds it for a time that is not known

	refusedBy   constraint.Cause // empty unless the wait is in vain
	late        bool             // the deadline is why
	trial, wary bool
}

// forecastLocked asks every constraint about an attempt of c, as if it had the
// given patience and so many calls ahead.
func (q *Queue) forecastLocked(now time.Time, c *Call, p *constraint.Patience, ahead int) (f forecast) {
	d := &c.demand
	d.Patience, d.From, f.start = p, now, now
	for i, g := range q.gates {
		d.Load, d.Cost, d.Ahead = &g.load, c.cost(i), int64(ahead)
		for _, each := range g.Constraints {
			if f.refusedBy != "" {
				d.Ahead = 0 // what remains to be found is when a new call could start
			}
			d.Held = ahead > 0 || !f.clear()
			h := each.Check(now, d)
			f.trial, f.wary = f.trial || h.Trial, f.wary || h.Wary
			if h.Cause != "" || !h.Review.IsZero() {
				f.add(now, i, &h, p)
			}
			if h.Bound.After(d.From) {
				d.From = constraint.Later(d.From, headBound(now, each, d, h.Bound))
			}
		}
		if first := g.firstLocked(); first != nil && f.cause == "" && first.queue != q && !q.goesBeforeLocked(i, c, first) {
			f.gate, f.cause, f.unsure = i, first.cause, true
		}
	}
	return f
}

// headBound returns what c's bound on d would be with no call ahead. Only that may be passed
// on as From: the calls ahead take their turns under all rates at once, not under one after another.
func headBound(now time.Time, c constraint.Constraint, d *constraint.Demand, bound time.Time) time.Time {
	if ahead := d.Ahead; ahead > 0 {
		d.Ahead = 0
		bound = c.Check(now, d).Bound
		d.Ahead = ahead
	}
	return bound
}

func (f *forecast) add(now time.Time, gate int, h *constraint.Hold, p *constraint.Patience) {
	f.review = constraint.Earlier(f.review, h.Review)
	if h.Cause == "" {
		return
	}
	timed := !h.Bound.IsZero() && h.Bound.Equal(h.Until)
	if f.cause == "" {
		f.gate, f.cause, f.until, f.timed = gate, h.Cause, h.Until, timed
	}
	f.unsure = f.unsure || !timed
	f.start = constraint.Later(f.start, h.Bound)

	late := h.Bound.After(now) && p.Misses(h.Bound)
	if f.refusedBy == "" && (h.Refused || late) {
		f.refusedBy, f.late = h.Cause, late
		if h.Bound.IsZero() {
			f.start = constraint.Later(f.start, now.Add(unknownWait))
		}
	}
}

// refusal returns the error for a wait that is in vain, or nil.
func (f *forecast) refusal() *Refusal {
	if f.refusedBy == "" {
		return nil
	}
	return &Refusal{Cause: f.refusedBy, RetryAt: f.start, Deadline: f.late}
}

// clear reports whether the call may start now.
func (f *forecast) clear() bool { return f.cause == "" }
