package transport

import (
	"errors"
	"net/http"
	"time"

	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/verdict"
)

// A sender ends every route: it makes one attempt on the base and judges it.
type sender struct {
	limits    *attemptLimits // of a Timeouts layer right above it, or nil
	userAgent UserAgent
	retrying  bool // the route has a Retry layer
}

func (s *sender) roundTrip(c *call, req *http.Request) (r result) {
	req = s.userAgent.apply(req)
	began := c.log.beginAttempt()
	r.attempt, r.resp, r.Outcome, r.err = deadline.Send(c.router.base, req, deadline.Options{
		Pool: &c.router.timers, Limits: s.limits.of(c), Start: began, Retrying: s.retrying, Idempotent: c.override.Idempotent,
	})
	r.at = began.Add(time.Since(began)) // which reads one clock, where time.Now reads two

	switch {
	case r.err == nil:
		r.body, r.Outcome = r.attempt.Respond(r.resp, r.at, c.log.earlier+c.log.attempts), verdict.OfResponse(r.resp)
		pointToCaller(c, r.resp, req)
	case r.Kind == verdict.Timeout:
		r.err = newError(c, r.err, time.Time{})
		judgeCancellation(c, &r)
	default:
		judgeNested(&r)
		judgeCancellation(c, &r)
	}
	c.log.endAttempt(began, &r)
	return r
}

// judgeNested corrects the verdict on an error that comes from another polite transport.
func judgeNested(r *result) {
	if ours, ok := errors.AsType[*Error](r.err); ok {
		r.Kind = verdict.Permanent
		if ours.RetryableError() {
			r.Kind = verdict.Timeout
		}
	}
}

// judgeCancellation corrects the verdict on an error that came because the caller gave up.
func judgeCancellation(c *call, r *result) {
	ctx := c.req.Context()
	// Beneath a Middleware, ctx also ends at the limits of a Timeouts layer above it.
	cutFromAbove := c.log.partial && r.Kind == verdict.Timeout && deadline.Expired(ctx) != nil
	gaveUp := ctx.Err() != nil && !cutFromAbove
	// The clock is asked too, because http.Client's own timer may fire before the context's.
	if gaveUp || c.misses(0) {
		r.Outcome = verdict.Outcome{Kind: verdict.Abandoned, Unsent: r.NeverLeft(r.err)}
	}
}

// pointToCaller makes resp point to the caller's request, and not to the copy that was sent.
func pointToCaller(c *call, resp *http.Response, sent *http.Request) {
	if resp.Request == sent || resp.Request == nil {
		resp.Request = c.req
	} else {
		resp.Request = resp.Request.WithContext(c.req.Context())
	}
}
