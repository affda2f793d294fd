package transport

import (
	"cmp"
	"io"
	"net/http"
	"time"

	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/hosts"
)

// A call is one RoundTrip on its way down a route. It tells the steps the facts of
// the request, where its host's state is, and where to log. Only the caller's goroutine
// uses it, and it is reused afterwards, so nothing that outlives the RoundTrip may point to it.
type call struct {
	req      *http.Request // as the caller gave it
	routed   *http.Request // what its route was chosen by: req, except beneath a Middleware
	host     string
	router   *Router
	route    *Route
	override Override
	deadline time.Time // the context's or Timeout.Total's, whichever is first

	price  price
	quotas [1]hint.Named // room for those of the latest response
	turn   *callTurn     // nil unless it comes from a batch
	binding
	log callLog

	// One for each queue of the route. Most routes have one.
	firstEntry  queueEntry
	moreEntries []queueEntry
}

// A binding is the state that a call uses, which an Update may change.
type binding struct {
	held    *hosts.Entry[state]
	queues  []*queueState
	epoch   *epoch // in which the state was found
	current *Route // of the request in that epoch, whose limits apply
}

func (b *binding) state() *state { return &b.held.Value }

// entry returns what the call holds at one of its route's queues.
func (c *call) entry(q *queue) *queueEntry {
	if q.index == 0 {
		return &c.firstEntry
	}
	if c.moreEntries == nil {
		c.moreEntries = make([]queueEntry, len(c.route.queues)-1)
	}
	return &c.moreEntries[q.index-1]
}

// run sends the call down from the given step.
func (c *call) run(top step) result {
	defer c.freeSlots(c.route.queues)
	ctx := c.req.Context()
	if err := c.override.load(ctx); err != nil {
		return failed(c.req, err)
	}
	if own, ok := ctx.Deadline(); ok && !c.missesAt(own) {
		c.deadline = own
	}
	return top.roundTrip(c, c.req)
}

// freeSlots frees the slots that no response body has taken over. It comes after
// every layer has heard the response, so that no call slips out before they react.
func (c *call) freeSlots(queues []*queue) {
	for _, q := range queues {
		c.entry(q).freeSlot()
	}
}

// misses reports whether a wait of d from now would not end before the deadline.
func (c *call) misses(d time.Duration) bool {
	return !c.deadline.IsZero() && d >= time.Until(c.deadline)
}

func (c *call) missesAt(t time.Time) bool { return !c.deadline.IsZero() && !t.Before(c.deadline) }

// maxWait returns the call's MaxWait, given that of its route.
func (c *call) maxWait(set time.Duration) time.Duration { return cmp.Or(c.override.MaxWait, set) }

func closeBody(body io.ReadCloser) {
	if body != nil {
		_ = body.Close()
	}
}

func methodOf(req *http.Request) string { return cmp.Or(req.Method, http.MethodGet) }

func pathOf(req *http.Request) string { return cmp.Or(req.URL.Path, "/") }
