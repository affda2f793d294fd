package transport

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/verdict"
)

// A queue is the step where calls wait for neighbouring Breaker, Concurrency,
// Limits and RateLimit layers. With a queue each, a call could pass one and then go
// stale in the next: tokens would bunch up behind the semaphore, retries lose
// their place, and requests reach a host whose breaker has opened since.
//
// Each of these layers adds its settings to the queue, and a step beneath it
// that hears the response.
type queue struct {
	next   step
	index  int // of its queueState in a state, and its queueEntry in a call
	layers queueLayers

	limits      *hostgate.Settings
	observe     *Observe  // hears what bodies do to the breaker after their calls; may be nil
	counted     *limitSet // nil without a Limits layer
	breaker     breaker.Settings
	maxWait     time.Duration
	breakerWait time.Duration
}

// queueLayers is a set of the kinds of layer that share a queue.
type queueLayers uint8

const (
	breakerLayer queueLayers = 1 << iota
	concurrencyLayer
	rateLayer
)

func newQueue(next step, index int, settings *common) *queue {
	return &queue{next: next, index: index, limits: &hostgate.Settings{MaxQueue: setting.MaxQueue}, maxWait: settings.maxWait, observe: settings.observe}
}

func (q *queue) roundTrip(c *call, req *http.Request) result {
	e, stop := q.enter(req.Context(), c)
	e.EndAbsence()
	if stop.err != nil {
		closeBody(req.Body)
		return stop
	}
	e.slot = e.queue().Slot(&e.Call)
	c.turn.pass()
	c.log.admitted(e.Attempt(0).SentAt)
	if e.lane == nil {
		return q.next.roundTrip(c, req)
	}
	before := c.log.attempts
	r := q.next.roundTrip(c, req)
	e.reportToLimits(c, q, &r, c.log.attempts-before)
	if q.layers&concurrencyLayer == 0 && e.lane.capsInFlight() {
		e.handSlotTo(c, req, &r, false)
	}
	return r
}

// enter waits until the call may make an attempt. An update may move it to another state or lane meanwhile.
func (q *queue) enter(ctx context.Context, c *call) (e *queueEntry, stop result) {
	for {
		epoch := c.router.follow(c)
		if e = c.entry(q); !q.prepare(ctx, c, e, &stop) {
			return e, stop
		}
		if postponed, ok := c.turn.postponeToSort(e); ok {
			return e, postponed
		}
		if ctx.Err() == nil && e.queue().TryEnter(&e.Call) {
			return e, stop
		}

		c.state().setWaiting(c, true)
		e.Belongs = func() bool { return e.planHolds(c) }
		err := e.queue().EnterIf(ctx, &e.Call, func() bool { return c.router.epoch.Load().number == epoch }) // a later update will recall it
		c.state().setWaiting(c, false)
		e.logWaits(c)
		refusal, isRefusal := errors.AsType[*admit.Refusal](err)
		switch {
		case err == nil:
			return e, stop
		case errors.Is(err, admit.ErrRecalled) || e.refusedAmiss(c, err) || isRefusal && !e.planHolds(c):
		case isRefusal:
			return e, refused(c, refusal, e.lane)
		default:
			return e, abandoned(ctx, c)
		}
	}
}

// prepare readies the call's entry for the queue in the call's present state, or sets stop and returns false.
func (q *queue) prepare(ctx context.Context, c *call, e *queueEntry, stop *result) bool {
	state := c.queues[q.index]
	if e.state != nil && e.state != state {
		e.Move()
		e.leaveLane()
		e.Costs, e.Terms, e.identified = nil, nil, false
	}
	e.state, e.breaker = state, state.breaker.For(pathOf(c.req))
	e.SetBreaker(e.breaker)
	e.Deadline, e.MaxWait, e.GuardWait = c.deadline, constraint.OrForever(c.maxWait(q.maxWait)), q.breakerWait
	e.Priority, e.NoWait = c.override.Priority, c.override.NoWait
	c.turn.prepare(c, q, e)

	counted := c.current.queues[q.index].counted
	if counted == nil && e.breaker == &state.breaker && state.lanes.Load() == nil {
		return true // as for most calls, the host's own queue will do
	}
	e.introduce(c)
	key := laneKey{limits: counted, breaker: e.breaker, parts: e.plan(c)}
	limits := cmp.Or(key.limits, &noLimits)
	byCost := limits.byCost || key.parts.ByCost()
	var cost Cost
	if byCost {
		var err error
		if cost, err = priceOf(c); err != nil {
			*stop = result{err: newError(c, err, time.Time{}), Outcome: verdict.Outcome{Kind: verdict.Refused}}
			return false
		}
		key.free = limits.free(cost)
	}
	if limits.byHost {
		key.host = c.host
	}
	if limits.byIP {
		key.addresses = addressesOf(ctx, c)
	}
	if e.joinLane(key, c); e.lane == nil {
		return true
	}
	if gate := e.charge(c, cost, byCost); gate > 0 {
		*stop = tooDear(c, e.lane, gate, e.Costs[gate])
		return false
	}
	return true
}

// foresee returns the refusal, if any, that one of the queues would give the call after delay.
func foresee(ctx context.Context, c *call, queues []*queue, delay time.Duration) (stop result) {
	for _, q := range queues {
		c.router.follow(c)
		e := c.entry(q)
		if !q.prepare(ctx, c, e, &stop) {
			return stop
		}
		if refusal := e.queue().Check(&e.Call, delay); refusal != nil {
			return refused(c, refusal, e.lane)
		}
	}
	return stop
}

// A queueEntry is what one call holds at one queue, across its attempts.
type queueEntry struct {
	admit.Call
	state   *queueState      // that it last entered
	breaker *breaker.Breaker // that guards its path there
	lane    *lane            // that it uses there; nil for the host's own queue
	slot    admit.Slot       // set while the call, and not a response body, has a slot to free
	failed  bool             // the breaker has counted a failure of this call

	identified bool // credential is set
	introduced bool // the parts of its host have met it
	credential string
}

func (e *queueEntry) queue() *admit.Queue {
	if e.lane != nil {
		return &e.lane.Queue
	}
	return &e.state.host.Queue
}

func (e *queueEntry) joinLane(key laneKey, c *call) {
	if e.lane != nil && e.lane.key == key {
		return
	}
	if *e.lane.plan() != key.parts {
		e.ForgetLaterGates()
	}
	e.leaveLane()
	e.lane, e.Costs, e.Terms = e.state.lane(key, c), nil, nil
}

func (e *queueEntry) leaveLane() {
	if e.lane != nil {
		e.lane.release()
		e.lane = nil
	}
}

// logWaits records what held the call back in its latest stay in the queue.
func (e *queueEntry) logWaits(c *call) {
	for _, w := range e.Waited {
		name := ""
		if limit, count := e.lane.limit(w.Gate); limit != nil {
			name = limit.String()
			count.gate.NoteWait(w.For)
		}
		c.log.waitFor(string(w.Cause), name, w.For)
	}
}

// refusedAmiss reports whether err is the refusal of a breaker that has just ceased to guard the call's path.
func (e *queueEntry) refusedAmiss(c *call, err error) bool {
	r, ok := errors.AsType[*admit.Refusal](err)
	return ok && r.Cause == constraint.ByGuard && e.state.breaker.For(pathOf(c.req)) != e.breaker
}

func (e *queueEntry) freeSlot() {
	if e.slot != nil {
		e.slot.Leave()
		e.slot = nil
	}
}

// clone returns an entry with e's standing, and without its slot or lane.
func (e *queueEntry) clone() queueEntry {
	return queueEntry{Call: e.Clone(), state: e.state, breaker: e.breaker, failed: e.failed, introduced: e.introduced}
}

// fork is clone for a use of a Middleware's next, which shares its place in the queue with the other uses.
func (e *queueEntry) fork() queueEntry {
	return queueEntry{Call: e.Fork(), state: e.state, failed: e.failed}
}
