package transport

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/setting"
)

// A queue is the step where calls wait for neighbouring Breaker, Concurrency
// and RateLimit layers. With a queue each, a call could pass one and then go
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

func newQueue(next step, index int, maxWait time.Duration) *queue {
	return &queue{next: next, index: index, limits: &hostgate.Settings{MaxQueue: setting.MaxQueue}, maxWait: maxWait}
}

func (q *queue) roundTrip(c *call, req *http.Request) result {
	e, err := q.enter(req.Context(), c)
	if err != nil {
		closeBody(req.Body)
		if refusal, ok := errors.AsType[*admit.Refusal](err); ok {
			return refused(c, refusal)
		}
		return abandoned(req.Context(), c)
	}
	e.slot = e.state.host.Queue.Slot(&e.Call)
	c.log.admitted(e.Attempt(0).SentAt)
	return q.next.roundTrip(c, req)
}

// enter waits until the call may make an attempt. An update may move it to another state meanwhile.
func (q *queue) enter(ctx context.Context, c *call) (*queueEntry, error) {
	for {
		epoch := c.router.follow(c)
		e := q.prepare(c)
		line := e.state.line(e.breaker)
		if ctx.Err() == nil && line.TryEnter(&e.Call) {
			return e, nil
		}

		c.state().setWaiting(c, true)
		err := admit.ErrRecalled
		if c.router.epoch.Load().number == epoch { // a later update will find the call among those that wait
			err = line.Enter(ctx, &e.Call)
			for _, w := range e.Waited {
				c.log.wait(string(w.Cause), w.For)
			}
		}
		c.state().setWaiting(c, false)
		if !errors.Is(err, admit.ErrRecalled) && !e.refusedAmiss(c, err) {
			return e, err
		}
	}
}

// prepare returns the call's entry, ready to enter the queue in the call's present state.
func (q *queue) prepare(c *call) *queueEntry {
	e, state := c.entry(q), c.queues[q.index]
	if e.state != nil && e.state != state {
		e.Move()
	}
	e.state, e.breaker = state, state.breaker.For(pathOf(c.req))
	e.SetBreaker(e.breaker)
	e.Deadline, e.MaxWait, e.GuardWait = c.deadline, constraint.OrForever(c.maxWait(q.maxWait)), q.breakerWait
	return e
}

// foresee returns the refusal, if any, that one of the queues would give the call after delay.
func foresee(c *call, queues []*queue, delay time.Duration) *admit.Refusal {
	for _, q := range queues {
		c.router.follow(c)
		e := q.prepare(c)
		if refusal := e.state.line(e.breaker).Check(&e.Call, delay); refusal != nil {
			return refusal
		}
	}
	return nil
}

// A queueEntry is what one call holds at one queue, across its attempts.
type queueEntry struct {
	admit.Call
	state   *queueState      // that it last entered
	breaker *breaker.Breaker // that guards its path there
	slot    admit.Slot       // set while the call, and not a response body, has a slot to free
	failed  bool             // the breaker has counted a failure of this call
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

// clone returns an entry with e's standing, and without its slot.
func (e *queueEntry) clone() queueEntry {
	return queueEntry{Call: e.Clone(), state: e.state, breaker: e.breaker, failed: e.failed}
}

// fork is clone for a use of a Middleware's next, which shares its place in the queue with the other uses.
func (e *queueEntry) fork() queueEntry {
	return queueEntry{Call: e.Fork(), state: e.state, failed: e.failed}
}
