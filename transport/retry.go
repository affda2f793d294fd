package transport

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/polite/polite/internal/cookies"
	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/verdict"
	"github.com/polite/polite/limiter"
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

func (l Retry) over(next step, r *Route) step {
	l.Attempts = cmp.Or(l.Attempts, setting.Attempts)
	l.BaseDelay = cmp.Or(l.BaseDelay, setting.BaseDelay)
	l.MaxDelay = max(cmp.Or(l.MaxDelay, setting.MaxDelay), l.BaseDelay)
	l.Budget = cmp.Or(l.Budget, setting.Budget)
	if l.Backoff == nil {
		l.Backoff = fullJitter
	}
	r.retries, r.baseDelay = true, l.BaseDelay
	return &retrier{Retry: l, queues: r.queues, next: next}
}

func fullJitter(base, most time.Duration, attempt int, _ *http.Response) time.Duration {
	if base <= most>>attempt {
		most = base << attempt
	}
	return rand.N(most)
}

type retrier struct {
	Retry
	queues []*queue // those beneath it
	next   step
}

func (r *retrier) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	if err := c.awaitRedirect(ctx); err != nil {
		return nil, err
	}
	resp, err := r.next.roundTrip(ctx, c)
	paid := false // the budget was charged for the latest attempt
	for {
		if !r.worthRetrying(c, resp, err) {
			if c.outcome.Kind == verdict.Answered {
				c.state.budget.earn(r.Budget, paid)
			}
			return resp, err
		}
		if c.attempts >= cmp.Or(c.override.Attempts, r.Attempts) || !c.mayRepeat(resp) {
			return resp, err
		}
		last := result{resp, err, c.outcome}
		delay, stop := r.plan(c, resp)
		if stop != nil {
			return last.after(c, stop)
		}
		paid = r.Budget > 0 && last.outcome.Kind != verdict.Throttled
		if paid && !c.state.budget.take() {
			return resp, err
		}

		made := c.attempts
		resp, err = r.retry(ctx, c, last, delay)
		if c.attempts == made {
			c.state.budget.earn(0, paid)
			return last.after(c, err)
		}
	}
}

// worthRetrying gives the verdict on the latest attempt, and corrects the call's outcome to match Check's.
func (r *retrier) worthRetrying(c *call, resp *http.Response, err error) bool {
	o := &c.outcome
	if o.Kind == verdict.Refused || o.Kind == verdict.Abandoned {
		return false
	}
	retry := o.Kind.Transient()
	if r.Check != nil {
		if err != nil {
			u := url.URL{Scheme: c.req.URL.Scheme, Host: c.req.URL.Host, Path: c.req.URL.Path}
			err = &url.Error{Op: c.method(), URL: u.String(), Err: err}
		}
		if retry, err = r.Check(c.req.Context(), resp, err); err != nil {
			return false
		}
	} else if verdict.Status(resp) >= 400 {
		if told, ok := hint.ShouldRetry(resp.Header); ok {
			retry = told
		}
	}
	if retry && o.Kind == verdict.Answered {
		c.revise(verdict.Unwanted)
	} else if !retry && o.Kind == verdict.Unwanted {
		c.revise(verdict.Answered)
	}
	return retry
}

// mayRepeat reports whether a retry can do no harm, and would not multiply those of something above.
func (c *call) mayRepeat(resp *http.Response) bool {
	return verdict.MayRepeat(c.req, resp, c.outcome, c.override.Idempotent) && !deadline.RetriedAbove(c.req.Context()) && !verdict.IsSDKRetry(c.req)
}

// errNoRetry stops the retrying and leaves the last result to speak for itself.
var errNoRetry = errors.New("polite: no retry")

// plan returns how long to sleep before the next attempt, or why it could not start in time.
func (r *retrier) plan(c *call, resp *http.Response) (time.Duration, error) {
	delay := max(r.Backoff(r.BaseDelay, r.MaxDelay, c.attempts-1, resp), 0)
	switch wait := c.capped(c.outcome.Wait); {
	case delay > wait:
	case c.outcome.Paused:
		delay = 0 // the queue sees to it, and there the call keeps its place
	case c.tooLong(wait):
		return 0, errNoRetry
	default:
		delay = wait
	}
	if c.misses(delay) {
		if c.outcome.Kind == verdict.Timeout {
			return 0, errNoRetry
		}
		return 0, c.fail(&reason{"no time is left for a retry: " + c.moreTime(), []error{context.DeadlineExceeded}}, time.Now().Add(delay))
	}
	return delay, c.foresee(r.queues, delay)
}

// retry sets the last response aside, sleeps, and makes the next attempt if it can.
func (r *retrier) retry(ctx context.Context, c *call, last result, delay time.Duration) (*http.Response, error) {
	began := time.Now()
	c.note(Event{
		Kind: EventRetry, Cause: last.outcome.Kind.Cause(), Status: verdict.Status(last.resp), Err: last.err,
		Wait: max(delay, c.capped(last.outcome.Wait)),
	})
	c.freeSlots(r.queues)
	c.admitted = time.Time{}
	if last.resp != nil {
		setAside(last.resp)
		c.header = cookies.Carry(c.client, &http.Request{URL: c.req.URL, Host: c.req.Host, Header: c.header}, last.resp)
	}
	c.count(false)
	c.flush()
	err := c.sleep(ctx, delay-time.Since(began))
	c.noteWait(backoff, time.Since(began))
	if err != nil {
		return nil, err
	}
	if c.body = c.req.Body; verdict.HasBody(c.req) {
		if c.body, err = c.attempt.Rewind(ctx, c.req); err != nil {
			if c.body = nil; ctx.Err() != nil {
				return nil, c.abandon(ctx)
			}
			return nil, errNoRetry
		}
	}
	return r.next.roundTrip(ctx, c)
}

// awaitRedirect keeps the wait that came with the redirect that led to this call.
func (c *call) awaitRedirect(ctx context.Context) error {
	from := c.req.Response
	if from == nil {
		return nil
	}
	wait, _ := hint.Wait(from.StatusCode, from.Header, time.Now())
	if wait = c.capped(wait); wait == 0 {
		return nil
	}
	if late := c.misses(wait); late || c.tooLong(wait) {
		return c.refuse(&limiter.Refusal{Cause: limiter.ByPause, RetryAt: time.Now().Add(wait), Deadline: late})
	}
	began := time.Now()
	c.admitted = time.Time{}
	err := c.sleep(ctx, wait)
	c.noteWait(refusals[limiter.ByPause].name, time.Since(began))
	return err
}

// capped limits a server's wait to MaxPause.
func (c *call) capped(wait time.Duration) time.Duration {
	if c.route.maxPause > 0 {
		return min(wait, c.route.maxPause)
	}
	return wait
}

func (c *call) tooLong(wait time.Duration) bool { return c.maxWait() > 0 && wait > c.maxWait() }
