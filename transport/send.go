package transport

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/verdict"
)

// UserAgent is the layer that sets the User-Agent header of requests that have none.
type UserAgent string

func (l UserAgent) over(next step, r *Route) step {
	r.userAgent = string(l)
	return next
}

// sender ends every route: it makes one attempt and judges it.
type sender struct {
	limits *attemptLimits // of a Timeouts layer right above it, or nil
}

func (s *sender) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	c.attempts++
	c.state.meter.AttemptBegan(c.attempts > 1)
	began := c.startOfAttempt()

	a, resp, outcome, err := deadline.Send(c.base, c.outgoing(ctx), deadline.Options{
		Pool: &c.spares.timers, Limits: s.limits.of(c), Start: began, Retrying: c.route.retries, Idempotent: c.override.Idempotent,
	})

	c.answered = began.Add(time.Since(began)) // which reads one clock, where time.Now reads two
	c.attempt, c.respBody, c.resp = a, nil, resp
	ours, isOurs := errors.AsType[*Error](err) // from a polite transport in the base
	switch {
	case err == nil:
		c.respBody, outcome = a.Respond(resp, c.answered, c.attempts), verdict.OfResponse(resp)
		c.adopt(resp)
	case outcome.Kind == verdict.Timeout:
		err = c.fail(err, time.Time{})
	case isOurs && ours.RetryableError():
		outcome.Kind = verdict.Timeout
	case isOurs:
		outcome.Kind = verdict.Permanent
	}
	// The clock is asked too, because http.Client's own timer may fire before the context's.
	if err != nil && (c.req.Context().Err() != nil || c.misses(0)) {
		outcome = verdict.Outcome{Kind: verdict.Abandoned}
	}
	c.outcome, c.uncounted = outcome, outcome.Kind
	c.noteAttempt(began, resp, err)
	return resp, err
}

// startOfAttempt returns the time, which the queue has usually just read.
func (c *call) startOfAttempt() time.Time {
	if c.admitted.IsZero() {
		c.admitted = time.Now()
	}
	return c.admitted
}

// outgoing returns the request for one attempt, which takes over the body.
func (c *call) outgoing(ctx context.Context) *http.Request {
	out := c.req
	ua := c.route.userAgent
	addAgent := ua != "" && c.header["User-Agent"] == nil
	if c.attempts > 1 || addAgent || ctx != c.req.Context() {
		out = c.req.WithContext(ctx)
		out.Body, out.Header = c.body, c.header
	}
	c.body = nil
	if addAgent {
		out.Header = make(http.Header, len(c.header)+1)
		maps.Copy(out.Header, c.header)
		out.Header["User-Agent"] = []string{ua}
	}
	c.sent = out
	return out
}

// adopt makes resp point to the caller's request.
func (c *call) adopt(resp *http.Response) {
	if resp.Request == c.sent {
		resp.Request = c.req
	} else {
		resp.Request = resp.Request.WithContext(c.req.Context())
	}
}
