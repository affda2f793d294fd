// Package deadline follows one attempt from its dial to the end of its response
// body, and cuts it when a phase takes too long.
//
// [Send] makes an attempt on a base transport, and [Begin] puts the same limits
// around anything else. Either way a timer tracks the phase, and a [Body]
// carries it on once the response is there.
package deadline

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A phase is what an attempt is waiting for, and so which limit applies.
type phase int8

const (
	awaiting   phase = iota // the response headers; also all that the base does not report
	pooling                 // a turn in the base's connection pool, which has no limit
	connecting              // a new connection
	sourcing                // the caller's upload source, which has no limit
	writing                 // the server, to take more of the upload
	reading                 // the server, for more of the body
	idle                    // the caller, to read, which has no limit
	wholeAttempt
	wholeCall
	numPhases
)

// longBody is the time after which a body is no ordinary download any more:
// it has been leaked if nobody touches it, and otherwise it is a stream.
const longBody = 30 * time.Second

// Limits are the times that the phases may take. Many attempts share them, so they never change.
type Limits struct {
	of       [numPhases]time.Duration // zero or less is none
	whole    phase                    // whose limit counts from the start
	shortest time.Duration
}

// None cuts nothing.
var None = ForCall(0)

// ForAttempt returns the limits of one attempt. Zero or less is none.
func ForAttempt(connect, write, header, read, whole time.Duration) *Limits {
	return newLimits(wholeAttempt, [numPhases]time.Duration{connecting: connect, writing: write, awaiting: header, reading: read, wholeAttempt: whole})
}

// ForCall returns the limit of a whole call.
func ForCall(total time.Duration) *Limits {
	return newLimits(wholeCall, [numPhases]time.Duration{wholeCall: total})
}

func newLimits(whole phase, of [numPhases]time.Duration) *Limits {
	l := &Limits{of: of, whole: whole, shortest: longBody}
	for _, limit := range of {
		if limit > 0 {
			l.shortest = min(l.shortest, limit)
		}
	}
	return l
}

// ErrTimeout matches the error of every limit that ran out.
var ErrTimeout = errors.New("timeout")

// A timeoutError is the cause of a context that a timer cancelled.
type timeoutError struct {
	phase phase
	limit time.Duration
}

var timeoutTexts = [numPhases]struct{ what, field string }{
	connecting:   {"no connection", "Connect"},
	writing:      {"the upload made no progress", "Write"},
	awaiting:     {"no response headers", "Header"},
	reading:      {"no byte of the response body", "Read"},
	wholeAttempt: {"the attempt did not finish", "Attempt"},
	wholeCall:    {"the call did not finish", "Total"},
}

func (e *timeoutError) Error() string {
	t := timeoutTexts[e.phase]
	return fmt.Sprintf("%v: %s within %v: raise Timeout.%s to wait longer", ErrTimeout, t.what, e.limit, t.field)
}

func (e *timeoutError) Unwrap() []error { return []error{ErrTimeout, context.DeadlineExceeded} }

// Expired returns the timeout that ended ctx, or nil if none did.
func Expired(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	if t, ok := errors.AsType[*timeoutError](context.Cause(ctx)); ok {
		return t
	}
	return nil
}
