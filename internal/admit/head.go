package admit

import (
	"slices"
	"time"

	"github.com/polite/polite/internal/constraint"
)

const (
	// maxYields is how often a call gives up its turn because trials may be near.
	maxYields = 5
	// maxSetbacks is how often a head may lose an earlier gate while it waits at a
	// later one. After that it keeps its place at the earlier ones, lest it starve.
	maxSetbacks = 3
)

// serveLocked does the work of the head, if w is that: it sweeps the queue, and
// admits calls for as long as it can. It returns when w should look again, or zero for when it is woken.
func (q *Queue) serveLocked(now time.Time, w *waiter) time.Time {
	for !w.done && w == q.waiting.head {
		s := q.waiting
		if s.takeSweep(now) {
			q.sweepLocked(now)
			continue
		}
		f := q.forecastLocked(now, w.call, &w.call.Patience, 0)
		switch {
		case f.refusedBy != "":
			q.removeLocked(now, w, q.refuseLocked(now, w.call, &f))
			continue
		case f.clear() && !q.shared:
			q.admitLocked(now, &f)
			continue
		case f.clear():
			f.cause = constraint.ByStore
			if !q.asking {
				q.asking = true
				go q.askStores(w.call.Costs, w.call.Terms, w.call.Patience)
			}
		}
		return constraint.Earlier(q.parkLocked(now, &f), constraint.Earlier(s.sweepAt, f.review))
	}
	return time.Time{}
}

// parkLocked puts the queue in line at the gate that holds its head, and returns
// when that may end. A queue that is not first is woken when it becomes so.
func (q *Queue) parkLocked(now time.Time, f *forecast) time.Time {
	s := q.waiting
	s.tick(now)
	s.cause, s.gate = f.cause, f.gate
	asking := q.asking && f.cause == constraint.ByStore && !f.unsure
	aside := f.cause == constraint.ByGuard && s.head.call.demand.Breaker != nil
	for i, g := range q.gates {
		p := &s.places[i]
		if i > f.gate && p.index != notInLine && !p.asking && !asking {
			s.setbacks++
		}
		g.backlog.leastWait = min(g.backlog.leastWait, s.root.least.MaxWait)
		p.cause, p.until, p.timed, p.asking = f.cause, f.until, f.timed, asking
		if asking || !aside && (i == f.gate || i < f.gate && s.setbacks >= maxSetbacks) {
			g.joinLineLocked(p)
		} else {
			g.leaveLineLocked(p)
		}
	}
	if s.places[f.gate].index > 0 {
		return time.Time{}
	}
	if f.gate > 0 && f.timed {
		q.gates[f.gate].reviewHoldLocked(now, f.until)
	}
	return f.until
}

// admitLocked normally admits the head, which nothing holds. While the host is
// failing it admits the call with fewest attempts: a few bad requests must not
// keep a healthy host shut, nor one call pay for all trials.
func (q *Queue) admitLocked(now time.Time, f *forecast) *Call {
	s := q.waiting
	w := s.head
	if f.trial || f.wary && q.yieldLocked(now, w.call) {
		if other := s.root.leastTried(); slices.Equal(other.call.Costs, w.call.Costs) && other.call.Priority == w.call.Priority {
			w = other
		}
	}
	if f.trial {
		s.sweepAt = now // those behind now wait for this attempt's result
		s.head.wake()
	}
	q.takeTurnLocked(w.call)
	q.removeLocked(now, w, nil)
	q.chargeLocked(now, w.call)
	return w.call
}

// yieldLocked reports whether c should save its remaining attempts, and if so
// counts that. It does not if the next turn might come too late for it.
func (q *Queue) yieldLocked(now time.Time, c *Call) bool {
	if c.tries < 2 || c.yields == maxYields {
		return false
	}
	if next := q.forecastLocked(now, c, &c.Patience, 1); !c.Deadline.IsZero() && (next.unsure || next.refusedBy != "") {
		return false
	}
	c.yields++
	return true
}

// sweepLocked turns out the calls whose wait has become vain.
func (q *Queue) sweepLocked(now time.Time) {
	type doomed struct {
		waiter  *waiter
		refusal *Refusal
	}
	var out []doomed
	ahead := 0
	var visit func(w *waiter)
	visit = func(w *waiter) {
		if w == nil {
			return
		}
		// If the least patience in a subtree would do for its last place, all of it can stay.
		if f := q.forecastLocked(now, w.call, &w.least, ahead+w.size-1); f.refusedBy == "" {
			q.waiting.reviewBy(now, f.review)
			ahead += w.size
			return
		}
		visit(w.left)
		if f := q.forecastLocked(now, w.call, &w.call.Patience, ahead); f.refusedBy != "" {
			out = append(out, doomed{w, q.refuseLocked(now, w.call, &f)})
		} else {
			q.waiting.reviewBy(now, f.review)
			ahead++
		}
		visit(w.right)
	}
	visit(q.waiting.root)
	for _, d := range out {
		q.removeLocked(now, d.waiter, d.refusal)
	}
}
