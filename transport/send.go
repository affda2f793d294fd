package transport

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"time"
)

// UserAgent is the layer that sets the User-Agent header of requests that have none.
type UserAgent string

func (l UserAgent) over(next step, r *Route) step {
	r.userAgent = string(l)
	return next
}

// sender ends every route: it makes one attempt and judges it.
type sender struct{}

func (*sender) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	out := c.outgoing(ctx)
	c.state.meter.attempts.Add(1)
	if c.attempts++; c.attempts > 1 {
		c.state.meter.retries.Add(1)
	}
	began := c.startOfAttempt()

	resp, err := c.base.RoundTrip(out)

	c.answered = began.Add(time.Since(began)) // which reads one clock, where time.Now reads two
	switch {
	case err != nil:
		resp = nil
	case resp == nil:
		err = fmt.Errorf("polite: the base transport (%T) returned neither a response nor an error", c.base)
	default:
		c.adopt(resp, out)
	}
	if t := timedOut(ctx); t != nil {
		if resp != nil { // too late: its body is cancelled
			closeBody(resp.Body)
		}
		resp, err = nil, c.fail(t, time.Time{})
	}
	c.resp = resp
	if err != nil {
		c.outcome = c.judgeError(err, out)
	} else {
		c.outcome = judgeResponse(resp)
	}
	c.uncounted = c.outcome.verdict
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
	var out *http.Request
	if a := c.attempt; a != nil && a.request.URL == nil {
		out, a.request = &a.request, *c.req.WithContext(ctx)
	} else if c.route.retries {
		out = c.req.WithContext(&marks{Context: ctx, retrying: true})
	} else {
		out = c.req.WithContext(ctx)
	}
	out.Body, out.GetBody = c.body, c.getBody
	c.body = nil
	if ua := c.route.userAgent; ua != "" && out.Header["User-Agent"] == nil {
		out.Header = make(http.Header, len(c.req.Header)+1)
		maps.Copy(out.Header, c.req.Header)
		out.Header["User-Agent"] = []string{ua}
	}
	return out
}

// adopt makes resp fit to hand to the caller.
func (c *call) adopt(resp *http.Response, out *http.Request) {
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	// The attempt's context ends with the body, so a request that carries it would be of no further use.
	if resp.Request == nil || resp.Request == out {
		resp.Request = c.req
	} else {
		resp.Request = resp.Request.WithContext(c.req.Context())
		resp.Request.GetBody = c.req.GetBody
	}
}
