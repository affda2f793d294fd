package admit

import (
	"slices"
	"time"

	"github.com/polite/polite/internal/constraint"
)

// unknownWait is the advice in RetryAt where the end of a wait cannot be foreseen.
const unknownWait = time.Second

// noWaitReview is how often a call that will not wait is looked at again, while only a store's answer is missing.
const noWaitReview = 5 * time.Millisecond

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
	refusedAt   int              // the index of that gate
	late        bool             // the deadline is why
	noWait      bool             // the call's NoWait is
	trial, wary bool

	gap     time.Duration // for a call that will not wait, the pace of the slowest constraint
	gapGate int
}

// forecastLocked asks every constraint about an attempt of c, as if it had the
// given patience and so many calls ahead.
func (q *Queue) forecastLocked(now time.Time, c *Call, p *constraint.Patience, ahead int) (f forecast) {
	d := &c.demand
	d.Patience, d.From, f.start = p, now, now
	for i, g := range q.gates {
		d.Load, d.Cost, d.Terms, d.Ahead = &g.load, c.cost(i), c.terms(i), int64(ahead)
		for _, each := range g.Constraints {
			if f.refusedBy != "" {
				d.Ahead = 0 // what remains to be found is when a new call could start
			}
			d.Held, d.Gap = ahead > 0 || !f.clear(), f.gap
			h := each.Check(now, d)
			f.trial, f.wary = f.trial || h.Trial, f.wary || h.Wary
			if h.Cause != "" || !h.Review.IsZero() {
				f.add(now, i, &h, p)
			}
			if p.NoWait {
				if gap := max(h.Gap, g.returns.gap(h.Share)); gap > f.gap {
					f.gap, f.gapGate = gap, i
				}
			}
			if h.Bound.After(d.From) {
				d.From = constraint.Later(d.From, headBound(now, each, d, h.Bound))
			}
		}
		if b := g.backlog; b != nil && b.absent > 0 && f.clear() && !p.NoWait && now.Before(b.awaited) {
			f.gate, f.cause, f.until, f.unsure = i, constraint.ByConcurrency, b.awaited, true
		}
		first := g.firstLocked()
		if first != nil && f.clear() && d.Cost > 0 && first.queue != q && first.goesBefore(q.rankLocked(i, c), false) {
			f.gate, f.cause, f.unsure = i, first.cause, true
			f.waitBehind(now, first.queue, g, p)
		}
	}
	if p.NoWait {
		if f.review = now.Add(noWaitReview); ahead > 0 && f.clear() {
			f.waitBehind(now, q, q.gates[q.waiting.gate], p)
		}
	}
	return f
}

// waitBehind refuses a call that will not wait if the head of a queue, which goes before it at g, is held.
func (f *forecast) waitBehind(now time.Time, q *Queue, g *Gate, p *constraint.Patience) {
	if !p.NoWait {
		return
	}
	if ahead := &q.waiting.places[slices.Index(q.gates, g)]; !ahead.asking && ahead.cause != constraint.ByStore {
		if f.clear() {
			f.gate = q.waiting.gate
		}
		f.add(now, f.gate, &constraint.Hold{Cause: ahead.cause, Bound: ahead.until}, p)
		f.gap, f.gapGate = max(f.gap, unknownWait/10), f.gate
	}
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
	if f.refusedBy == "" && (h.Refused || late || p.NoWait) {
		f.refusedBy, f.refusedAt, f.late, f.noWait = h.Cause, gate, late && !p.NoWait, p.NoWait
		if h.Bound.IsZero() {
			f.start = constraint.Later(f.start, now.Add(unknownWait))
		}
	}
}

// refuseLocked returns the error for c's wait if that is in vain, or nil.
func (q *Queue) refuseLocked(now time.Time, c *Call, f *forecast) *Refusal {
	if f.refusedBy == "" {
		return nil
	}
	r := &Refusal{Cause: f.refusedBy, Gate: f.refusedAt, RetryAt: f.start, Deadline: f.late, NoWait: f.noWait}
	if c.Bell != nil {
		q.hangLocked(now, c.Bell, f, r)
	} else if f.noWait && f.gap > 0 {
		r.RetryAt = q.gates[f.gapGate].promiseLocked(now, f.start, f.gap, c.MaxWait)
	}
	return r
}

// clear reports whether the call may start now.
func (f *forecast) clear() bool { return f.cause == "" }
