package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/hosts"
	"github.com/polite/polite/internal/verdict"
)

// A call is what the layers know of one RoundTrip. Only the caller's goroutine writes to it.
type call struct {
	req      *http.Request // the caller's, never changed
	host     string
	entry    http.RoundTripper // the chain or router that it came through
	base     http.RoundTripper
	route    *Route
	state    *state
	held     *hosts.Entry[state] // state's entry in the router's table; nil in a chain
	lanes    []*lane
	layout   uint64 // of the router, when state was found
	override Override
	deadline time.Time // the context's or Timeout.Total's, whichever is first
	spares   *spares

	// The request body for the next attempt. The call must close it until the base takes it.
	body   io.ReadCloser
	header http.Header
	sent   *http.Request
	client *http.Client

	attempts  int
	outcome   verdict.Outcome // of the latest attempt, or of what prevented it
	uncounted verdict.Kind    // of an attempt that the meter has not heard of; otherwise refused
	resp      *http.Response  // the latest, to be closed if a hook panics

	firstSeat seat
	moreSeats []seat

	// Left by one step for a later one, to spare it a reading of the clock or an allocation.
	admitted time.Time // when the queue let the attempt through
	answered time.Time // when the base returned
	attempt  *deadline.Attempt
	respBody *deadline.Body

	began  time.Time     // set only when observed
	waited time.Duration // since the previous attempt
	events []Event       // noted but not yet delivered
}

// hostOf returns the canonical host of req. On an error it closes the body.
func hostOf(req *http.Request) (string, error) {
	if req.URL == nil {
		closeBody(req.Body)
		return "", errors.New("polite: the request has no URL: make it with http.NewRequest")
	}
	return hostname.Canonical(req.URL.Host), nil
}

func closeBody(body io.ReadCloser) {
	if body != nil {
		_ = body.Close()
	}
}

// run sends the call down its route.
func (c *call) run() (*http.Response, error) {
	c.body, c.header = c.req.Body, c.req.Header
	c.state.meter.CallBegan()
	c.uncounted = verdict.Refused
	counted := false
	defer func() {
		if !counted { // a bad override, or a panic
			c.outcome.Kind, c.answered = verdict.Permanent, time.Now()
			c.count(true)
		}
		c.freeSlots(c.route.queues)
		closeBody(c.body)
		if c.resp != nil {
			closeBody(c.resp.Body)
		}
	}()
	ctx := c.req.Context()
	if err := c.override.load(ctx); err != nil {
		return nil, err
	}
	c.deadline, _ = ctx.Deadline()
	if c.observed() {
		c.began = time.Now()
	}

	resp, err := c.roundTrip(ctx)

	c.freeSlots(c.route.queues)
	if err != nil || c.attempts > 1 || c.uncounted == verdict.Refused { // it may have waited since
		c.answered = time.Now()
	}
	c.count(true)
	counted = true
	c.noteDone(resp, err)
	c.flush()
	c.resp = nil // now the caller's to close
	return resp, err
}

// sleep waits for d, or returns an error that matches ctx's.
func (c *call) sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return nil
	case <-ctx.Done():
		return c.abandon(ctx)
	}
}

// misses reports whether a wait of d from now would not end before the deadline.
func (c *call) misses(d time.Duration) bool {
	return !c.deadline.IsZero() && d >= time.Until(c.deadline)
}
