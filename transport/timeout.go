package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"time"

	"github.com/polite/polite/internal/setting"
)

// Timeouts is the layer that limits each phase of an attempt. Only Attempt and
// Total cut a download that keeps flowing, a slow consumer or a slow upload
// source; none cuts an upgraded connection. Each may be Off.
type Timeouts struct {
	// Connect covers DNS, dial and TLS, where the base reports them through httptrace. The default is 10s.
	Connect time.Duration
	// Write covers one blocked write of the upload. The default is 5m, since socket buffers hide slow progress.
	Write time.Duration
	// Header runs from the request being sent to the response headers. The default is 1m for GET and HEAD, else 10m.
	Header time.Duration
	// Read covers one read of the response body that gets no byte. The default is 10m.
	Read time.Duration
	// Attempt covers one attempt, body included. The default is Off.
	Attempt time.Duration
	// Total covers the whole call, waits and body included, wherever in a chain the layer stands. The default is Off.
	Total time.Duration
}

func (l Timeouts) over(next step, r *Route) step {
	r.total = cmp.Or(l.Total, Off)
	return &attemptTimer{l, l.limits(http.MethodGet), l.limits(http.MethodPost), next}
}

func (l Timeouts) limits(method string) *limits {
	return newLimits(byPhase{
		connecting:   cmp.Or(l.Connect, setting.ConnectTimeout),
		writing:      cmp.Or(l.Write, setting.WriteTimeout),
		awaiting:     cmp.Or(l.Header, setting.HeaderTimeout(method)),
		reading:      cmp.Or(l.Read, setting.ReadTimeout),
		wholeAttempt: l.Attempt,
	})
}

// roundTrip takes the route from its top, within Timeouts.Total if that applies.
func (c *call) roundTrip(ctx context.Context) (*http.Response, error) {
	total := cmp.Or(c.override.Timeout.Total, c.route.total)
	if total <= 0 || c.route.total == 0 {
		return c.route.top.roundTrip(ctx, c)
	}
	w := &watch{whole: wholeCall}
	ctx, cancel := context.WithCancelCause(ctx)
	w.begin(c, newLimits(byPhase{wholeCall: total}), time.Now(), cancel)
	if !c.misses(total) {
		c.deadline = w.start.Add(total)
	}
	c.body = w.watchUpload(c.body)
	return w.around(ctx, c, c.route.top)
}

// An attemptTimer applies the other timeouts.
type attemptTimer struct {
	Timeouts
	forReads, forOthers *limits
	next                step
}

// An attempt is all that one needs on the heap, in one piece.
type attempt struct {
	watch
	trace   httptrace.ClientTrace
	marks   marks
	request http.Request // for the sender
}

func (t *attemptTimer) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	l := t.forOthers
	if c.override.Timeout != (Timeouts{}) {
		l = setting.Inherit(c.override.Timeout, t.Timeouts).limits(c.req.Method)
	} else if setting.OnlyReads(c.req.Method) {
		l = t.forReads
	}
	a := new(attempt)
	w := &a.watch
	c.attempt, w.whole = a, wholeAttempt
	a.trace.GetConn, a.trace.GotConn = w.getConn, w.gotConn
	ctx, cancel := context.WithCancelCause(ctx)
	w.begin(c, l, c.startOfAttempt(), cancel)

	getBody := c.getBody
	c.body, c.getBody = w.watchUpload(c.body), w.watchRewinds(getBody)
	if _, watched := c.body.(*upload); watched {
		a.trace.WroteRequest = w.wroteRequest
	}
	resp, err := w.around(a.marks.set(ctx, c.route.retries, &a.trace), c, t.next)
	c.getBody = getBody

	if err != nil {
		if traced, connected := w.connection(); traced {
			c.outcome.unsent = !connected
		}
	}
	return resp, err
}

// A timeoutError is the cause of a context that a watch cancelled.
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

// timedOut returns the timeout that ended ctx, if one did.
func timedOut(ctx context.Context) *timeoutError {
	if ctx.Err() == nil {
		return nil
	}
	t, _ := errors.AsType[*timeoutError](context.Cause(ctx))
	return t
}
