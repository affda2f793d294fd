package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/verdict"
)

// This file words the errors with which the layers end a call.

func newError(c *call, err error, retryAt time.Time) *Error {
	return &Error{Host: c.host, Attempts: c.log.earlier + c.log.attempts, RetryAt: retryAt, Err: err}
}

// describeTimeout returns the error for a read of a response body that timed out.
func describeTimeout(req *http.Request, attempts int, timeout error) error {
	return &Error{Host: hostname.Canonical(req.URL.Host), Attempts: attempts, Err: timeout}
}

// failed closes the body of a request that cannot be sent, and returns err as its result.
func failed(req *http.Request, err error) result {
	closeBody(req.Body)
	return result{err: err, Outcome: verdict.Outcome{Kind: verdict.Permanent}}
}

// abandoned returns the result of a wait that ctx ended.
func abandoned(ctx context.Context, c *call) result {
	why := deadline.Expired(ctx)
	if why == nil {
		why = &reason{ctx.Err().Error() + " while waiting to send", []error{ctx.Err(), context.Cause(ctx)}}
	}
	return result{err: newError(c, why, time.Time{}), Outcome: verdict.Outcome{Kind: verdict.Abandoned}}
}

// explainRefusal returns the error that a refusal matches, and what the user can change.
func explainRefusal(r *admit.Refusal) (cure string, err error) {
	switch {
	case r.Full:
		return "raise MaxQueue, or make fewer calls at once", ErrQueueFull
	case r.Cause == constraint.ByPause:
		return "come back at RetryAt, or raise MaxWait", ErrPaused
	case r.Cause == constraint.ByQuota:
		return "its quota is spent: come back at RetryAt, or raise MaxWait", ErrPaused
	case r.Cause == constraint.ByBan:
		return "check the User-Agent and the rate, and come back at RetryAt", ErrBlocked
	case r.Cause == constraint.ByGuard:
		return "come back at RetryAt, or raise Breaker.Wait", ErrCircuitOpen
	case r.Cause == constraint.ByLatency:
		return "make fewer calls at once", context.DeadlineExceeded
	case r.Cause == constraint.ByStore:
		return "bring it back, or let calls go on without it by unsetting FailClosed", ErrStore
	}
	return "raise Rate, or make fewer calls at once", ErrRateLimited
}

// refused returns the result of a wait that is not begun, or is broken off, because it would be in vain.
// The lane is the one that the call was in, if any.
func refused(c *call, r *admit.Refusal, in *lane) result {
	cure, kind := explainRefusal(r)
	wait := round(time.Until(r.RetryAt))
	why := &reason{matches: []error{kind}}
	limit, count := in.limit(r.Gate)
	if postponed, ok := c.turn.postponeRefused(c, r, limit); ok {
		return postponed
	}
	what := kind.Error()
	if limit != nil {
		what, cure = limit.describe()+" has no room", "come back at RetryAt, or raise MaxWait"
		count.gate.NoteRefusal()
	}
	if r.Holder != nil && c.override.MaxWait == 0 && r.Cause != constraint.ByBan {
		cure = "come back at RetryAt, or give the batch more patience"
	}
	switch {
	case r.Err != nil:
		why.text = fmt.Sprintf("%v (%v): %s", kind, r.Err, cure)
		if fault, ok := errors.AsType[*fleet.Fault](r.Err); ok {
			why.text = fmt.Sprintf("%v: %v", kind, fault)
		}
		if !errors.Is(r.Err, context.DeadlineExceeded) { // the store's timeout must not pass for the call's
			why.matches = append(why.matches, r.Err)
		}
	case r.Full:
		why.text = fmt.Sprintf("%v: %s", kind, cure)
	case r.Cause == constraint.ByLatency:
		why.text = fmt.Sprintf("not sent, since its turn in the queue leaves less time than the host has been taking to answer: %s, or %s", moreTime(c), cure)
	case r.NoWait:
		why.text = fmt.Sprintf("%v at present, and the call has NoWait: come back at RetryAt, in %v", what, wait)
	case r.Deadline:
		why.matches = append(why.matches, context.DeadlineExceeded)
		why.text = fmt.Sprintf("%v for another %v, which is past the call's deadline: %s, or come back at RetryAt", what, wait, moreTime(c))
	default:
		why.text = fmt.Sprintf("%v for another %v: %s", what, wait, cure)
	}
	err := newError(c, why, r.RetryAt)
	if limit != nil {
		err.Limit = limit.String()
	}
	return refusedFor(c, string(r.Cause), err)
}

// tooDear returns the result of a call that costs more than the limit at one gate of its lane ever has room for.
func tooDear(c *call, in *lane, gate int, cost int64) result {
	limit, count := in.limit(gate)
	count.gate.NoteRefusal()
	field := "Max"
	if limit.Burst > 0 {
		field = "Burst"
	}
	text := fmt.Sprintf("%v: the request costs %d %s, and %s has room for %d at most: make the request smaller, or raise %s",
		ErrCostTooHigh, cost, limit.Unit, limit.describe(), limit.terms.Size(), field)
	err := newError(c, &reason{text, []error{ErrCostTooHigh}}, time.Time{})
	err.Limit = limit.String()
	return refusedFor(c, string(constraint.ByLimit), err)
}

// refusedFor logs a refusal and returns it as a result.
func refusedFor(c *call, cause string, err *Error) result {
	c.log.note(Event{Kind: EventRefused, Cause: cause, Wait: max(time.Until(err.RetryAt), 0), Err: err, Limit: err.Limit})
	return result{err: err, Outcome: verdict.Outcome{Kind: verdict.Refused}}
}

// moreTime says how to move the call's deadline.
func moreTime(c *call) string {
	if own, _ := c.req.Context().Deadline(); own.Equal(c.deadline) {
		return "give its context or http.Client.Timeout more time"
	}
	return "raise Timeout.Total"
}

func round(d time.Duration) time.Duration {
	if d >= 2*time.Second {
		return d.Round(time.Second)
	}
	return d.Round(time.Millisecond)
}
