package transport

import (
	"cmp"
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

func (l Concurrency) over(next step, b *builder) step {
	q := b.queueOver(next, concurrencyLayer)
	q.limits.Concurrency = cmp.Or(l.Limit, setting.Concurrency)
	q.limits.MaxQueue = cmp.Or(l.MaxQueue, setting.MaxQueue)
	q.next = &concurrencyStep{q, l.Limit == 0, q.next}
	return q
}

// A concurrencyStep decides who frees an attempt's slot, which always has one owner.
//
// The queue gives the slot to the call's entry. If the response has a body, this step moves
// it to that body, whose timer frees it as [Concurrency] describes. Otherwise it stays,
// and call.freeSlots frees it before a retry's backoff or at the end of the call.
type concurrencyStep struct {
	queue *queue
	brief bool // a long stream gives up its slot
	next  step
}

func (s *concurrencyStep) roundTrip(c *call, req *http.Request) result {
	r := s.next.roundTrip(c, req)
	e := c.entry(s.queue)
	e.handSlotTo(c, req, &r, s.brief && !e.lane.capsInFlight())
	return r
}

// handSlotTo moves the entry's slot to the body of a response, if there is one.
func (e *queueEntry) handSlotTo(c *call, req *http.Request, r *result, brief bool) {
	if r.err != nil || verdict.IsEmpty(req, r.resp) || verdict.IsUpgrade(req, r.resp) {
		return
	}
	// The attempt's own body serves unless it has a slot already, from another Concurrency layer.
	ctx := req.Context()
	if r.body != nil && r.body.Keep(ctx, e.slot, brief) || deadline.NewBody(&c.router.timers, c.req, r.resp).Keep(ctx, e.slot, brief) {
		e.slot = nil
	}
}
