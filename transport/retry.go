package transport

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/cookies"
	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/redact"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/turn"
	"github.com/polite/polite/internal/verdict"
)

// Retry is the layer that tries again, after a random and growing delay or the
// wait that the server asked for, whichever is longer.
//
// It retries 408, 425, throttles, 5xx other than 501, 505 and 511, attempt
// timeouts and network errors. A request that is not idempotent is repeated
// only when it cannot have been applied, and one with a body only if it has
// GetBody. When no retry is left, or none could start in time, the last
// response is returned as the server sent it.
type Retry struct {
	// Attempts is the hard ceiling, the first included. The default is 5; 1 or Off means no retries.
	Attempts int
	// BaseDelay and MaxDelay shape the delay before retry n, which is uniform in
	// 0..min(MaxDelay, BaseDelay*2^(n-1)). The defaults are 200ms and 30s.
	BaseDelay time.Duration `off:"no"`
	MaxDelay  time.Duration `off:"no"`
	// Budget is how many failed retries each success earns, on top of a balance
	// of 100 that regains one every 10s. The default is 0.2; Off means no budget.
	Budget float64
	// Check replaces the verdict on which outcomes are worth retrying. The rules
	// on methods, bodies, ceilings and pauses still bind, and an error from it
	// only stops the retrying. It has the signature of go-retryablehttp's
	// CheckRetry and, as there, gets errors wrapped in a *url.Error.
	Check func(ctx context.Context, resp *http.Response, err error) (bool, error)
	// Backoff replaces the delay. It has the signature of go-retryablehttp's
	// Backoff: attempt is 0 before the first retry, and resp may be nil.
	Backoff func(baseDelay, maxDelay time.Duration, attempt int, resp *http.Response) time.Duration
}

func (l Retry) over(next step, b *builder) step {
	l.Attempts = cmp.Or(l.Attempts, setting.Attempts)
	l.BaseDelay = cmp.Or(l.BaseDelay, setting.BaseDelay)
	l.MaxDelay = max(cmp.Or(l.MaxDelay, setting.MaxDelay), l.BaseDelay)
	l.Budget = cmp.Or(l.Budget, setting.Budget)
	if l.Backoff == nil {
		l.Backoff = fullJitter
	}
	return &retryStep{Retry: l, maxWait: b.maxWait, maxPause: constraint.OrForever(b.maxPause), queues: b.queues, next: next}
}

func fullJitter(base, most time.Duration, attempt int, _ *http.Response) time.Duration {
	if base <= most>>attempt {
		most = base << attempt
	}
	return rand.N(most)
}

// A retryStep repeats a request. Every reason to refuse a retry is in its roundTrip,
// in this order: the result is not worth one, the attempts are used up, a repeat could do
// harm, it could not start in time, or the host's budget is spent.
type retryStep struct {
	Retry
	maxWait, maxPause time.Duration
	queues            []*queue // those beneath it
	next              step
}

func (s *retryStep) roundTrip(c *call, req *http.Request) result {
	if stop := s.awaitRedirect(c, req); stop.err != nil {
		closeBody(req.Body)
		return stop
	}
	t, made := c.turn.forRetries(), c.log.attempts
	r := s.next.roundTrip(c, req)
	tries, paid := 1, false // paid: the budget was charged for the latest attempt
	if t != nil && t.last != nil {
		if tries, paid = t.tries+1, t.paid; t.hold == nil && c.log.attempts == made && r.Kind.Prevented() {
			c.state().budget.earn(0, paid)
			return lastResult(c, *t.last, r)
		}
	}
	for ; ; tries++ {
		if !s.worthRetrying(c, &r) {
			if r.Kind == verdict.Answered {
				c.state().budget.earn(s.Budget, paid)
			}
			return r
		}
		tries = max(tries, c.log.attempts) // a layer beneath may retry too, or answer by itself
		if tries >= cmp.Or(c.override.Attempts, s.Attempts) || !mayRepeat(c, req, &r) {
			return r
		}
		delay, stop := s.plan(c, t, &r, tries)
		if stop.err != nil {
			return lastResult(c, r, stop)
		}
		paid = s.Budget > 0 && r.Kind != verdict.Throttled
		if paid && !c.state().budget.take() {
			return r
		}
		if t != nil {
			t.tries, t.paid = tries, paid
			return t.postponeRetry(s, c, req, r, delay)
		}

		made = c.log.attempts
		var next result
		req, next = s.prepare(c, req, &r, delay)
		if next.err == nil {
			next = s.next.roundTrip(c, req)
		}
		if c.log.attempts == made && next.Kind.Prevented() {
			c.state().budget.earn(0, paid)
			return lastResult(c, r, next)
		}
		r = next
	}
}

// worthRetrying gives the verdict on r, and corrects r's own to match Check's.
func (s *retryStep) worthRetrying(c *call, r *result) bool {
	if r.Kind.Prevented() || r.Final {
		return false
	}
	retry := r.Kind.Transient()
	if s.Check != nil {
		err := r.err
		if err != nil {
			u := url.URL{Scheme: c.req.URL.Scheme, Host: c.req.URL.Host, Path: c.req.URL.Path}
			err = &url.Error{Op: methodOf(c.req), URL: u.String(), Err: err}
		}
		retry, err = s.Check(c.req.Context(), r.resp, err)
		if err != nil {
			return false
		}
	} else if verdict.Status(r.resp) >= 400 {
		if told, ok := hint.ShouldRetry(r.resp.Header); ok {
			retry = told
		}
	}
	if retry && r.Kind == verdict.Answered {
		c.log.revise(r, verdict.Unwanted)
	} else if !retry && r.Kind == verdict.Unwanted {
		c.log.revise(r, verdict.Answered)
	}
	return retry
}

// mayRepeat reports whether a retry can do no harm, and would not multiply those of something above.
func mayRepeat(c *call, req *http.Request, r *result) bool {
	return verdict.MayRepeat(req, r.resp, r.Outcome, c.override.Idempotent) && !deadline.RetriedAbove(c.req.Context()) && !verdict.IsSDKRetry(req)
}

// plan returns how long to sleep before the next attempt or, in stop, why it could not start in time.
// t is nil unless the call is postponed for that long instead.
func (s *retryStep) plan(c *call, t *callTurn, last *result, tries int) (delay time.Duration, stop result) {
	delay = max(s.Backoff(s.BaseDelay, s.MaxDelay, tries-1, last.resp), 0)
	switch wait := min(last.Wait, s.maxPause); {
	case c.override.NoWait:
		why := &reason{text: "not retried, because of NoWait: come back at RetryAt"}
		return 0, result{err: newError(c, why, time.Now().Add(max(delay, wait))), Outcome: last.Outcome}
	case delay > wait:
	case last.Paused:
		delay = 0 // the queue sees to it, and there the call keeps its place
	case s.tooLong(c, wait) && (t == nil || !t.Outlasts(wait, c.override.MaxWait)):
		return 0, noRetry
	default:
		delay = wait
	}
	if t == nil && c.misses(delay) || t != nil && t.Misses(time.Now().Add(delay)) {
		if last.Kind == verdict.Timeout {
			return 0, noRetry
		}
		why := &reason{"no time is left for a retry: " + moreTime(c), []error{context.DeadlineExceeded}}
		return 0, result{err: newError(c, why, time.Now().Add(delay)), Outcome: last.Outcome}
	}
	if t != nil {
		return delay, stop // its next turn will show what the queue says
	}
	return delay, foresee(c.req.Context(), c, s.queues, delay)
}

// putAside announces a retry, and frees what the last attempt holds. It returns the headers for the next.
func (s *retryStep) putAside(c *call, req *http.Request, last *result, delay time.Duration) http.Header {
	c.log.note(Event{
		Kind: EventRetry, Cause: last.Kind.Cause(), Status: verdict.Status(last.resp), Err: last.err,
		Wait: max(delay, min(last.Wait, s.maxPause)),
	})
	c.freeSlots(s.queues)
	if last.resp != nil {
		setAside(last.resp)
	}
	return cookies.Carry(c.router.client, req, last.resp)
}

// prepare sets the last response aside and sleeps. It returns the next request or, in stop, why there is none.
func (s *retryStep) prepare(c *call, req *http.Request, last *result, delay time.Duration) (_ *http.Request, stop result) {
	ctx, began := req.Context(), time.Now()
	next := req.WithContext(ctx)
	next.Header = s.putAside(c, req, last, delay)
	c.log.flush()
	slept := sleep(ctx, delay-time.Since(began))
	c.log.wait(byBackoff, time.Since(began))
	if !slept {
		return nil, abandoned(ctx, c)
	}
	if !verdict.HasBody(req) {
		return next, stop
	}
	var err error
	next.Body, err = last.attempt.Rewind(ctx, req)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, abandoned(ctx, c)
	case err != nil:
		return nil, noRetry
	}
	return next, stop
}

// awaitRedirect keeps the wait that came with the redirect that led to this call. It returns an error if it cannot.
func (s *retryStep) awaitRedirect(c *call, req *http.Request) (stop result) {
	if req.Response == nil || c.turn.resumed() {
		return stop
	}
	began := time.Now()
	wait, _ := hint.Wait(req.Response.StatusCode, req.Response.Header, began)
	wait = min(wait, s.maxPause)
	if wait == 0 {
		return stop
	}
	if t := c.turn; t.mayPostpone() && !t.Misses(began.Add(wait)) && (!s.tooLong(c, wait) || t.Outlasts(wait, c.override.MaxWait)) {
		return t.postpone(string(constraint.ByPause), "", turn.Hold{Until: began.Add(wait)})
	}
	if late := c.misses(wait); late || s.tooLong(c, wait) {
		return refused(c, &admit.Refusal{Cause: constraint.ByPause, RetryAt: began.Add(wait), Deadline: late, NoWait: c.override.NoWait}, nil)
	}
	slept := sleep(req.Context(), wait)
	c.log.wait(string(constraint.ByPause), time.Since(began))
	if !slept {
		return abandoned(req.Context(), c)
	}
	return stop
}

func (s *retryStep) tooLong(c *call, wait time.Duration) bool {
	return c.override.NoWait || wait > constraint.OrForever(c.maxWait(s.maxWait))
}

// noRetry stops the retrying and leaves the last result to speak for itself.
var noRetry = result{err: errors.New("polite: no retry"), Outcome: verdict.Outcome{Kind: verdict.Refused}}

// lastResult returns what a call ends in, given its last attempt and what stopped the next.
func lastResult(c *call, last, stop result) result {
	ours, isOurs := errors.AsType[*Error](stop.err)
	switch {
	case stop.Kind == verdict.Abandoned:
		if last.resp != nil {
			closeBody(last.resp.Body)
		}
		return stop
	case last.resp == nil && isOurs:
		stop.err = ours.after(redact.Error(last.err, c.req))
		return stop
	}
	return last
}

// sleep waits for d, and reports whether it got to the end before ctx did.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	t := time.NewTimer(d)
	defer t.Stop()
	select {
	case <-t.C:
		return true
	case <-ctx.Done():
		return false
	}
}
