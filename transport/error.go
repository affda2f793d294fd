package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/polite/polite/internal/deadline"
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
	// ErrRateLimited means that the call's turn would come after its deadline, or that
	// a limit has no room for it within MaxWait or, under NoWait, at once.
	ErrRateLimited = errors.New("rate limit leaves no turn")
	// ErrCostTooHigh means that the call costs more than one of its limits ever has room for.
	ErrCostTooHigh = errors.New("cost is too high")
	// ErrQueueFull means that MaxQueue calls are waiting for the host already.
	ErrQueueFull = errors.New("queue is full")
	// ErrStore means that the Store cannot be used, and fails closed: a file always does, and Redis with FailClosed.
	// The error also wraps the store's own, unless that is a timeout, which it only quotes.
	ErrStore = errors.New("shared store is down")
	// ErrBodyTooLarge means that a response body is longer than [MaxBody]. It comes from a read of that body.
	ErrBodyTooLarge = errors.New("response body is too large")
	// ErrTimeout means that one of the Timeouts ran out.
	ErrTimeout = deadline.ErrTimeout
)

// An Error says why the layers ended a call. Errors of the base transport are returned as they are.
type Error struct {
	Host     string
	Attempts int       // made before it ended
	RetryAt  time.Time // for a refusal, when a new call may fare better; otherwise zero
	Err      error
	Limit    string // the [Limit] that refused the call, as its String method names it; otherwise empty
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

// A reason is a message that matches other errors without quoting them.
type reason struct {
	text    string
	matches []error
}

func (r *reason) Error() string   { return r.text }
func (r *reason) Unwrap() []error { return r.matches }
