package admit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/polite/polite/internal/constraint"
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
	defer c.EndAbsence()
	return q.EnterIf(ctx, c, nil)
}

// EnterIf is Enter, but fails with [ErrRecalled] unless current, which is called with
// the gates locked, says that this is still c's queue. So no recall can miss the call.
// Once the caller has ceased to look for c's queue, it must call [Call.EndAbsence].
func (q *Queue) EnterIf(ctx context.Context, c *Call, current func() bool) error {
	c.Waited = nil
	if err := ctx.Err(); err != nil {
		return err
	}
	q.poll()
	now := q.lock()
	defer q.unlock()
	if current != nil && !current() {
		return ErrRecalled
	}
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
			if errors.Is(w.err, ErrRecalled) { // which it can be only after it has slept, and so has ended any earlier absence
				c.absentFrom = q
			}
			return w.err
		}
		q.unlock()
		c.EndAbsence()
		w.sleep(ctx, alarm)
		if ctx.Err() == nil {
			q.poll()
		}
		now = q.lock()
		if err := ctx.Err(); err != nil && !w.done {
			q.removeLocked(now, w, err)
		}
		if !w.done && current != nil && !current() { // its gates may have their new settings already
			q.recallLocked(now)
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
	return q.refuseLocked(now, c, &f)
}

// Slot returns the slot of c's latest attempt. It may outlive c.
func (q *Queue) Slot(c *Call) Slot {
	if !slices.ContainsFunc(c.Costs, func(cost int64) bool { return cost != 1 }) {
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

// rankLocked returns c's rank in the line of the gate with the given index.
func (q *Queue) rankLocked(gate int, c *Call) rank {
	s := q.waiting
	if s != nil && s.head != nil && s.head.call == c {
		return s.places[gate].rank
	}
	r := c.rank()
	if b := q.gates[gate].backlog; gate > 0 && b != nil {
		r.finish = b.finish(q.gates[0], c.cost(gate), s != nil && s.places[gate].index != notInLine)
	}
	return r
}

// setHeadLocked makes w the head, and gives the queue its rank at each gate.
func (q *Queue) setHeadLocked(w *waiter) {
	s := q.waiting
	s.head = nil
	for i := range s.places {
		s.places[i].rank, s.places[i].asking = q.rankLocked(i, w.call), q.asking && s.places[i].asking
	}
	s.head, s.setbacks = w, 0
	for i, g := range q.gates {
		if s.places[i].index != notInLine {
			g.joinLineLocked(&s.places[i])
		}
	}
}

// takeTurnLocked moves on the lines that c is about to pass.
func (q *Queue) takeTurnLocked(c *Call) {
	for i, g := range q.gates[1:] {
		if g.firstLocked() != nil {
			g.backlog.served = max(g.backlog.served, q.rankLocked(i+1, c).finish)
		}
	}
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
	q.takeTurnLocked(c)
	q.chargeLocked(now, c)
	return true
}

func (q *Queue) chargeLocked(now time.Time, c *Call) {
	c.joined = true
	c.tries++
	for i, g := range q.gates {
		a := c.Attempt(i)
		a.Begin(c.age, now, c.cost(i))
		a.Terms = c.terms(i)
		g.chargeLocked(now, a)
	}
}

// joinLocked puts c in the queue, unless it would wait in vain.
func (q *Queue) joinLocked(now time.Time, c *Call) (*waiter, *Refusal) {
	f := q.forecastLocked(now, c, &c.Patience, q.aheadLocked(c))
	if refusal := q.refuseLocked(now, c, &f); refusal != nil {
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
		q.setHeadLocked(w)
	}
	s.reviewBy(now, f.review)
	for _, g := range q.gates {
		g.load.Queued++
		g.backlog.leastWait = min(g.backlog.leastWait, c.MaxWait)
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
		q.setHeadLocked(s.root.first())
		s.head.wake()
	}
}
