package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/verdict"
	"github.com/polite/polite/limiter"
)

// The reasons for an [Error]. Test for them with [errors.Is].
var (
	// ErrCircuitOpen means that the host keeps failing, and that its breaker will not close in time for this call.
	ErrCircuitOpen = errors.New("circuit breaker is open")
	// ErrPaused means that the host asked for a longer pause than this call can wait.
	ErrPaused = errors.New("host is paused")
	// ErrBlocked means that the host seems to have banned us, and is left alone for now.
	ErrBlocked = errors.New("host seems to block us, and is paused")
	// ErrDisallowed means that robots.txt forbids the URL or, if RetryAt is set, that it cannot be had.
	ErrDisallowed = errors.New("disallowed by robots.txt")
	// ErrRateLimited means that the call's turn would come after its deadline.
	ErrRateLimited = errors.New("rate limit leaves no turn")
	// ErrQueueFull means that MaxQueue calls are waiting for the host already.
	ErrQueueFull = errors.New("queue is full")
	// ErrStore means that the Store cannot be reached, and is set to fail closed.
	// The error also wraps the store's own, unless that is a timeout, which it only quotes.
	ErrStore = errors.New("shared store is down")
	// ErrTimeout means that one of the Timeouts ran out.
	ErrTimeout = deadline.ErrTimeout
)

// An Error says why the layers ended a call. Errors of the base transport are returned as they are.
type Error struct {
	Host     string
	Attempts int       // made before it ended
	RetryAt  time.Time // for a refusal, when a new call may fare better; otherwise zero
	Err      error
}

func (e *Error) Error() string {
	if e.Attempts > 1 {
		return fmt.Sprintf("polite: %s: after %d attempts: %v", e.Host, e.Attempts, e.Err)
	}
	return fmt.Sprintf("polite: %s: %v", e.Host, e.Err)
}

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// Timeout reports whether a timeout or the call's deadline is the cause.
func (e *Error) Timeout() bool { return errors.Is(e.Err, context.DeadlineExceeded) }

// RetryableError reports whether it makes sense to try again at once, which it
// does only after a timeout. The AWS SDK asks this before it retries.
func (e *Error) RetryableError() bool { return errors.Is(e.Err, ErrTimeout) }

// A reason is a message that matches other errors without quoting them.
type reason struct {
	text    string
	matches []error
}

func (r *reason) Error() string   { return r.text }
func (r *reason) Unwrap() []error { return r.matches }

func (c *call) fail(err error, retryAt time.Time) *Error {
	return &Error{Host: c.host, Attempts: c.attempts, RetryAt: retryAt, Err: err}
}

// describeTimeout returns the error for a read of a response body that timed out.
func describeTimeout(req *http.Request, attempts int, timeout error) error {
	return &Error{Host: hostname.Canonical(req.URL.Host), Attempts: attempts, Err: timeout}
}

// abandon returns the error for a wait that ctx ended.
func (c *call) abandon(ctx context.Context) *Error {
	c.outcome = verdict.Outcome{Kind: verdict.Abandoned}
	if t := deadline.Expired(ctx); t != nil {
		return c.fail(t, time.Time{})
	}
	return c.fail(&reason{ctx.Err().Error() + " while waiting to send", []error{ctx.Err(), context.Cause(ctx)}}, time.Time{})
}

// refusals says for each cause what it is called, how it is refused, and what to change.
var refusals = [...]struct {
	name string
	err  error
	cure string
}{
	limiter.ByRate:        {"rate", ErrRateLimited, "raise Rate, or make fewer calls at once"},
	limiter.ByConcurrency: {"concurrency", ErrQueueFull, "raise MaxQueue, or make fewer calls at once"},
	limiter.ByPause:       {"pause", ErrPaused, "come back at RetryAt, or raise MaxWait"},
	limiter.ByBan:         {"blocked", ErrBlocked, "check the User-Agent and the rate, and come back at RetryAt"},
	limiter.ByQuota:       {"quota", ErrPaused, "its quota is spent: come back at RetryAt, or raise MaxWait"},
	limiter.ByStore:       {"store", ErrStore, "bring it back, or let calls go on without it by unsetting FailClosed"},
	limiter.ByGuard:       {"breaker", ErrCircuitOpen, "come back at RetryAt, or raise Breaker.Wait"},
}

// refuse returns the error for a wait that is not begun.
func (c *call) refuse(r *limiter.Refusal) *Error {
	kind := refusals[r.Cause]
	wait := time.Until(r.RetryAt)
	why := &reason{matches: []error{kind.err}}
	if r.Deadline {
		why.matches = append(why.matches, context.DeadlineExceeded)
		why.text = fmt.Sprintf("%v for another %v, which is past the call's deadline: %s, or come back at RetryAt", kind.err, round(wait), c.moreTime())
	} else {
		why.text = fmt.Sprintf("%v for another %v: %s", kind.err, round(wait), kind.cure)
	}
	if r.Cause == limiter.ByConcurrency || r.Cause == limiter.ByStore {
		why.text = fmt.Sprintf("%v: %s", kind.err, kind.cure)
	}
	if r.Err != nil {
		why.text = fmt.Sprintf("%v (%v): %s", kind.err, r.Err, kind.cure)
		if !errors.Is(r.Err, context.DeadlineExceeded) { // the store's timeout must not pass for the call's
			why.matches = append(why.matches, r.Err)
		}
	}
	err := c.fail(why, r.RetryAt)
	c.outcome = verdict.Outcome{Kind: verdict.Refused}
	c.note(Event{Kind: EventRefused, Cause: kind.name, Wait: wait, Err: err})
	return err
}

// moreTime says how to move the call's deadline.
func (c *call) moreTime() string {
	if own, _ := c.req.Context().Deadline(); own.Equal(c.deadline) {
		return "give its context or http.Client.Timeout more time"
	}
	return "raise Timeout.Total"
}

// after adds the error of the last attempt to the refusal of the next. A
// timeout is only quoted, lest the refusal pass for one.
func (e *Error) after(last error) *Error {
	withLast := *e
	matches := []error{e.Err}
	if !errors.Is(last, context.DeadlineExceeded) {
		matches = append(matches, last)
	}
	withLast.Err = &reason{fmt.Sprintf("%v (last attempt: %v)", e.Err, last), matches}
	return &withLast
}

func round(d time.Duration) time.Duration {
	if d >= 2*time.Second {
		return d.Round(time.Second)
	}
	return d.Round(time.Millisecond)
}
