package transport

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/limiter"
)

// A queue is the step where calls wait for neighbouring Breaker, Concurrency
// and RateLimit layers. With a queue each, a call could pass one and then go
// stale in the next: tokens would bunch up behind the semaphore, retries lose
// their place, and requests reach a host whose breaker has opened since.
//
// Each of these layers adds its settings to the queue, and a step beneath it
// that hears the response.
type queue struct {
	next        step
	index       int // of its lane in a state, and its seat in a call
	limits      limiter.Limits
	breaker     breaker.Settings
	breakerWait time.Duration

	hasBreaker, hasConcurrency, hasRate bool
}

// queueOver returns next if it is a queue with room for the layer, and otherwise a new queue above it.
func (r *Route) queueOver(next step, taken func(*queue) *bool) *queue {
	q, ok := next.(*queue)
	if !ok || *taken(q) {
		q = &queue{next: next, index: len(r.queues), limits: limiter.Limits{MaxQueue: setting.MaxQueue}}
		r.queues = append(r.queues, q)
	}
	*taken(q) = true
	return q
}

// A lane is what one host's state holds for one queue.
type lane struct {
	gate    limiter.Gate
	breaker breaker.Breaker

	cutsBodies atomic.Bool // the latest body that was judged was cut
	observe    atomic.Pointer[Observe]
}

// A seat is what one call holds for one queue.
type seat struct {
	limiter.Call
	slot   *limiter.Gate // set while the call, and not a response body, has a slot to free
	failed bool          // the breaker has counted a failure of this call
}

func (c *call) seat(q *queue) *seat {
	if q.index == 0 {
		return &c.firstSeat
	}
	if c.moreSeats == nil {
		c.moreSeats = make([]seat, len(c.route.queues)-1)
	}
	return &c.moreSeats[q.index-1]
}

func (q *queue) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	c.follow()
	gate, seat := q.prepare(c)
	err := gate.Enter(ctx, &seat.Call)
	for cause, d := range &seat.Waited {
		if d > 0 {
			c.noteWait(refusals[cause].name, d)
		}
	}
	if err != nil {
		if errors.Is(err, limiter.ErrRecalled) {
			return q.roundTrip(ctx, c)
		}
		if r, ok := errors.AsType[*limiter.Refusal](err); ok {
			return nil, c.refuse(r)
		}
		return nil, c.abandon(ctx)
	}
	seat.slot, c.admitted = gate, seat.SentAt
	return q.next.roundTrip(ctx, c)
}

func (q *queue) prepare(c *call) (*limiter.Gate, *seat) {
	seat := c.seat(q)
	seat.Deadline, seat.MaxWait, seat.GuardWait = c.deadline, c.maxWait(), q.breakerWait
	return &c.lanes[q.index].gate, seat
}

// foresee returns the refusal, if any, that the queues would give the call after delay.
func (c *call) foresee(queues []*queue, delay time.Duration) error {
	for _, q := range queues {
		gate, seat := q.prepare(c)
		if refusal := gate.Check(&seat.Call, delay); refusal != nil {
			return c.refuse(refusal)
		}
	}
	return nil
}

// freeSlots frees the slots that no body has taken over. It comes after every
// layer has heard the response, so that no call slips out before they react.
func (c *call) freeSlots(queues []*queue) {
	for _, q := range queues {
		if seat := c.seat(q); seat.slot != nil {
			seat.slot.Leave()
			seat.slot = nil
		}
	}
}
