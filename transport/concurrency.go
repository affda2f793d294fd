package transport

import (
	"cmp"
	"context"
	"net/http"

	"github.com/polite/polite/internal/setting"
)

// Concurrency is the layer that limits the attempts in flight, bodies included.
//
// A slot is freed at the body's EOF, error or Close, at the end of the request's
// context, at once for an empty body or an upgraded connection, and when the
// caller has not touched the body for 30 seconds (it stays readable). So code
// that leaks bodies slows down but never jams.
type Concurrency struct {
	// Limit is the number of slots. The default is 100.
	Limit int
	// MaxQueue is how many calls may wait; further ones fail with [ErrQueueFull]. The default is 100,000.
	MaxQueue int
}

func (l Concurrency) over(next step, r *Route) step {
	q := r.queueOver(next, func(q *queue) *bool { return &q.hasConcurrency })
	q.limits.Concurrency = cmp.Or(l.Limit, setting.Concurrency)
	q.limits.MaxQueue = cmp.Or(l.MaxQueue, setting.MaxQueue)
	q.next = &slotKeeper{q, q.next}
	return q
}

// A slotKeeper hands the attempt's slot to the response body.
type slotKeeper struct {
	queue *queue
	next  step
}

func (k *slotKeeper) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	resp, err := k.next.roundTrip(ctx, c)
	if err != nil || c.isEmpty(resp) || c.isUpgrade(resp) {
		return resp, err
	}
	// The Timeouts layer has usually put a watch on the body, whose timer can serve for the slot too.
	w, ok := resp.Body.(*watch)
	if !ok || c.attempt == nil || w != &c.attempt.watch || w.hasSlot {
		w = new(watch)
		w.begin(c, slotOnly, c.answered, nil)
		w.wrap(c, resp)
	}
	if seat := c.seat(k.queue); w.keep(ctx, seat.slot) {
		seat.slot = nil
	}
	return resp, nil
}

// isEmpty reports whether resp is known to have no body. A ContentLength of
// zero does not show that, since hand-made responses seldom set it.
func (c *call) isEmpty(resp *http.Response) bool {
	return resp.Body == http.NoBody || c.req.Method == http.MethodHead ||
		resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified ||
		resp.ContentLength == 0 && (resp.ProtoMajor >= 2 || resp.Header.Get("Content-Length") == "0")
}

// isUpgrade reports whether resp turns the connection into a tunnel.
func (c *call) isUpgrade(resp *http.Response) bool {
	return resp.StatusCode == http.StatusSwitchingProtocols || c.req.Method == http.MethodConnect && resp.StatusCode/100 == 2
}
