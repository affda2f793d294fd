package admit

import (
	"context"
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

// A Queue holds the calls that must pass the same gates. Its head stands in line
// at the first gate that holds it and takes nothing from the others, so it delays
// no call outside that gate's scope.
//
// A queue is changed with all of its gates locked, so it can be read with any one.
type Queue struct {
	gates    []*Gate
	shared   bool     // some gate has a Remote
	asking   bool     // the stores are being asked for the head's admission
	youngest uint64   // the age of the latest call to arrive
	waiting  *waiting // nil while no call waits
}

// Init gives a new queue its gates, the narrowest scope first. Queues that share
// gates must list them in the same order, which is the order of locking.
func (q *Queue) Init(gates ...*Gate) {
	q.gates = gates
	q.shared = slices.ContainsFunc(gates, func(g *Gate) bool { return g.Remote != nil })
}

// TryEnter admits c if it need not wait.
func (q *Queue) TryEnter(c *Call) bool {
	if q.shared {
		return false
	}
	now := q.lock()
	defer q.unlock()
	return q.tryLocked(now, c)
}

// Enter waits until c may start an attempt, whose [Queue.Slot] the caller must
// free. It fails with ctx's error, with [ErrRecalled], or with a [*Refusal] as
// soon as the wait is known to be in vain.
func (q *Queue) Enter(ctx context.Context, c *Call) error {
	c.Waited = nil
	if err := ctx.Err(); err != nil {
		return err
	}
	q.poll()
	now := q.lock()
	defer q.unlock()
	if q.tryLocked(now, c) {
		return nil
	}
	w, refusal := q.joinLocked(now, c)
	if refusal != nil {
		return refusal
	}
	for {
		alarm := q.serveLocked(now, w)
		if w.done {
			return w.err
		}
		q.unlock()
		w.sleep(ctx, alarm)
		if ctx.Err() == nil {
			q.poll()
		}
		now = q.lock()
		if err := ctx.Err(); err != nil && !w.done {
			q.removeLocked(now, w, err)
		}
	}
}

// Check returns the refusal, if any, that c would get if it entered after the
// given delay, as far as can be told now.
func (q *Queue) Check(c *Call, delay time.Duration) *Refusal {
	now := q.lock()
	defer q.unlock()
	if c.Arrived.IsZero() {
		c = new(c.Clone())
		q.arriveLocked(now, c)
	}
	f := q.forecastLocked(now, c, &c.Patience, q.aheadLocked(c))
	if ready := now.Add(delay); f.refusedBy == "" && delay > 0 && c.Misses(ready) {
		return &Refusal{Cause: constraint.ByRate, RetryAt: ready, Deadline: true}
	}
	return f.refusal()
}

// Recall empties the queue. A call that enters it again has its old place.
func (q *Queue) Recall() {
	now := q.lock()
	defer q.unlock()
	for q.waiting != nil {
		q.removeLocked(now, q.waiting.head, ErrRecalled)
	}
}

// Slot returns the slot of c's latest attempt. It may outlive c.
func (q *Queue) Slot(c *Call) Slot {
	if c.Costs == nil {
		return (*unitSlot)(q)
	}
	return &costSlot{q.gates, c.Costs}
}

// lock locks all gates, and returns the time. That is read under the locks, so that no constraint sees it go back.
func (q *Queue) lock() time.Time {
	for _, g := range q.gates {
		g.mu.Lock()
	}
	now := time.Now()
	for _, g := range q.gates {
		g.now = now
	}
	return now
}

func (q *Queue) unlock() {
	for _, g := range q.gates {
		g.mu.Unlock()
	}
}

func (q *Queue) poll() {
	for _, g := range q.gates {
		if g.Remote != nil {
			g.Remote.Poll()
		}
	}
}

func (q *Queue) arriveLocked(now time.Time, c *Call) {
	if !c.Arrived.IsZero() {
		return
	}
	c.Arrived = now
	if c.age == 0 { // from the clock, so that calls of different queues have an order too
		c.age = max(q.youngest+1, uint64(max(now.UnixNano(), 0)))
		if c.forkAge != nil && !c.forkAge.CompareAndSwap(0, c.age) {
			c.age = c.forkAge.Load()
		}
	}
	q.youngest = max(q.youngest, c.age)
}

func (q *Queue) aheadLocked(c *Call) int {
	if q.waiting == nil {
		return 0
	}
	return q.waiting.root.ahead(c.rank())
}

// goesBeforeLocked reports whether c ranks before the first in line at the gate with the given index.
func (q *Queue) goesBeforeLocked(_ int, c *Call, first *place) bool {
	return c.rank().before(first.rank)
}

// tryLocked admits c if none is ahead of it and nothing holds it.
func (q *Queue) tryLocked(now time.Time, c *Call) bool {
	q.arriveLocked(now, c)
	if q.shared || q.waiting != nil && !c.rank().before(q.waiting.head.call.rank()) {
		return false
	}
	f := q.forecastLocked(now, c, &c.Patience, 0)
	if !f.clear() || q.waiting != nil && (f.trial || f.wary) { // another call may have to go in its place
		return false
	}
	q.chargeLocked(now, c)
	return true
}

func (q *Queue) chargeLocked(now time.Time, c *Call) {
	c.joined = true
	c.tries++
	for i, g := range q.gates {
		a := c.Attempt(i)
		a.Begin(c.age, now, c.cost(i))
		g.chargeLocked(now, a)
	}
}

// joinLocked puts c in the queue, unless it would wait in vain.
func (q *Queue) joinLocked(now time.Time, c *Call) (*waiter, *Refusal) {
	f := q.forecastLocked(now, c, &c.Patience, q.aheadLocked(c))
	if refusal := f.refusal(); refusal != nil {
		return nil, refusal
	}
	if home := q.gates[0]; !c.joined && home.MaxQueue > 0 && home.load.Queued >= home.MaxQueue {
		next := q.forecastLocked(now, c, &c.Patience, 0)
		return nil, &Refusal{Cause: constraint.ByConcurrency, Full: true, RetryAt: constraint.Later(next.start, now.Add(unknownWait))}
	}
	c.joined = true

	if q.waiting == nil {
		q.waiting = &waiting{places: make([]place, len(q.gates)), ticked: now}
		for i, g := range q.gates {
			q.waiting.places[i] = place{queue: q, index: notInLine}
			g.registerLocked(&q.waiting.places[i])
		}
	}
	s, w := q.waiting, newWaiter(c)
	s.joins++
	w.number, w.joined = s.joins, slices.Clone(s.tick(now))
	s.root = s.root.insert(w)
	if s.head == nil || w.before(s.head) {
		s.head, s.setbacks = w, 0
	}
	s.reviewBy(now, f.review)
	for _, g := range q.gates {
		g.load.Queued++
	}
	return w, nil
}

// removeLocked takes w out of the queue, to be admitted if err is nil.
func (q *Queue) removeLocked(now time.Time, w *waiter, err error) {
	s := q.waiting
	w.done, w.err, w.call.Waited = true, err, s.tick(now).since(w.joined)
	w.wake()
	s.root = s.root.remove(w)
	for i, g := range q.gates {
		g.load.Queued--
		if s.root == nil {
			g.unregisterLocked(&s.places[i])
		}
	}
	switch {
	case s.root == nil:
		q.waiting = nil
	case w == s.head:
		s.head, s.setbacks = s.root.first(), 0
		s.head.wake()
	}
}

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
			q.removeLocked(now, w, f.refusal())
			continue
		case f.clear() && !q.shared:
			q.admitLocked(now, &f)
			continue
		case f.clear():
			f.cause = constraint.ByStore
			if !q.asking {
				q.asking = true
				go q.askStores(w.call.Costs)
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
	s.cause = f.cause
	aside := f.cause == constraint.ByGuard && s.head.call.demand.Breaker != nil
	for i, g := range q.gates {
		p := &s.places[i]
		if i > f.gate && p.index != notInLine {
			s.setbacks++
		}
		if !aside && (i == f.gate || i < f.gate && s.setbacks >= maxSetbacks) {
			p.cause, p.timed = f.cause, f.timed
			g.joinLineLocked(p, s.head.call.rank())
		} else {
			g.leaveLineLocked(p)
		}
	}
	if s.places[f.gate].index > 0 {
		return time.Time{}
	}
	return f.until
}

// admitLocked normally admits the head, which nothing holds. While the host is
// failing it admits the call with fewest attempts: a few bad requests must not
// keep a healthy host shut, nor one call pay for all trials.
func (q *Queue) admitLocked(now time.Time, f *forecast) {
	s := q.waiting
	w := s.head
	if f.trial || f.wary && q.yieldLocked(now, w.call) {
		if other := s.root.leastTried(); slices.Equal(other.call.Costs, w.call.Costs) {
			w = other
		}
	}
	if f.trial {
		s.sweepAt = now // those behind now wait for this attempt's result
		s.head.wake()
	}
	q.removeLocked(now, w, nil)
	q.chargeLocked(now, w.call)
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
			out = append(out, doomed{w, f.refusal()})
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

// askStores gets the head admitted by the stores, if it can. It has a goroutine
// of its own, so that the head stays free to give up.
func (q *Queue) askStores(costs []int64) {
	asked := &Call{Costs: costs}
	agreed, err := acquire(q.gates, asked)

	now := q.lock()
	used := false
	if q.waiting != nil {
		head := q.waiting.head // not the one that asked, if that has left or a retry has come
		head.wake()
		f := q.forecastLocked(now, head.call, &head.call.Patience, 0)
		used = agreed == len(q.gates) && f.clear() && slices.Equal(head.call.Costs, costs)
		switch {
		case used:
			q.admitLocked(now, &f)
		case err != nil:
			q.removeLocked(now, head, &Refusal{Cause: constraint.ByStore, RetryAt: now.Add(unknownWait), Err: err})
		}
	}
	q.asking = false
	q.unlock()
	if !used {
		giveBack(q.gates[:agreed], asked)
	}
}
