package transport

import (
	"cmp"
	"context"
	"net/http"

	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/verdict"
)

// Concurrency is the layer that limits the attempts in flight, bodies included.
//
// A slot is freed at the body's EOF, error or Close, at the end of the request's
// context, at once for an empty body or an upgraded connection, and when the
// caller has not touched the body for 30 seconds (it stays readable). So code
// that leaks bodies slows down but never jams.
type Concurrency struct {
	// Limit is the number of slots. The default is 100, and then a body gives up
	// its slot after 30 seconds, so that open streams do not shut out other calls.
	Limit int
	// MaxQueue is how many calls may wait; further ones fail with [ErrQueueFull]. The default is 100,000.
	MaxQueue int
}

func (l Concurrency) over(next step, r *Route) step {
	q := r.queueOver(next, func(q *queue) *bool { return &q.hasConcurrency })
	q.limits.Concurrency = cmp.Or(l.Limit, setting.Concurrency)
	q.limits.MaxQueue = cmp.Or(l.MaxQueue, setting.MaxQueue)
	q.next = &slotKeeper{q, l.Limit == 0, q.next}
	return q
}

// A slotKeeper hands the attempt's slot to the response body.
type slotKeeper struct {
	queue *queue
	brief bool // a long stream gives up its slot
	next  step
}

func (k *slotKeeper) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	resp, err := k.next.roundTrip(ctx, c)
	if err != nil || verdict.IsEmpty(c.req, resp) || verdict.IsUpgrade(c.req, resp) {
		return resp, err
	}
	seat := c.seat(k.queue)
	// The sender's body has a timer, which can serve for the slot too.
	if c.respBody != nil && c.respBody.Keep(ctx, seat.slot, k.brief) || deadline.NewBody(&c.spares.timers, c.req, resp).Keep(ctx, seat.slot, k.brief) {
		seat.slot = nil
	}
	return resp, nil
}
