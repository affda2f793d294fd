package deadline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/verdict"
)

// Options describe one attempt.
type Options struct {
	Pool       *Pool
	Limits     *Limits
	Start      time.Time
	Retrying   bool // failures will be retried; see [RetriedAbove]
	Idempotent bool // the caller vouches that the request is safe to repeat, whatever its method
}

// An Attempt is all that one attempt needs on the heap, in one piece: its
// request, that request's context, and the body of its response.
type Attempt struct {
	body    Body
	request http.Request
	ctx     attemptContext
	upload  atomic.Pointer[upload] // the latest request body; nil without one
}

// Begin starts the clock for req. The caller sends [Attempt.Request] in its
// place, and then calls [Attempt.Respond] or [Attempt.Stop].
func Begin(req *http.Request, o Options) *Attempt { return begin(req, o, false) }

// begin is Begin, where direct means that the request goes straight to the base.
func begin(req *http.Request, o Options, direct bool) *Attempt {
	a := new(Attempt)
	a.body.pool, a.body.req = o.Pool, req
	ctx, cancel := context.WithCancelCause(req.Context())
	a.body.timer.begin(o.Pool, o.Limits, o.Start, cancel)

	if direct || o.Limits.whole == wholeAttempt {
		a.ctx.Context, a.ctx.retrying = ctx, o.Retrying
		a.ctx.tracer.timer, a.ctx.tracer.direct = &a.body.timer, direct
		ctx = &a.ctx
	}
	a.request = *req.WithContext(ctx)
	if verdict.HasBody(req) {
		a.watchUpload(req, direct)
	}
	return a
}

func (a *Attempt) watchUpload(req *http.Request, direct bool) {
	if isSmall(req) {
		if direct { // only the trace can tell when this body is being read
			a.ctx.tracer.unwrapped = new(upload)
			a.upload.Store(a.ctx.tracer.unwrapped)
		}
		return
	}
	a.ctx.tracer.uploads = true
	a.request.Body = a.wrapUpload(req.Body)
	if req.GetBody == nil {
		return
	}
	// The base calls this to start again on another connection, or to read a copy, as a signer does.
	a.request.GetBody = func() (io.ReadCloser, error) {
		if !a.ctx.tracer.hasConnected() || !a.upload.Load().isUsed() {
			return req.GetBody()
		}
		body, err := a.Rewind(a.request.Context(), req)
		if err != nil {
			return nil, err
		}
		return a.wrapUpload(body), nil
	}
}

func (a *Attempt) wrapUpload(body io.ReadCloser) io.ReadCloser {
	if body == nil || body == http.NoBody {
		return body
	}
	u := &upload{source: body, timer: &a.body.timer}
	a.upload.Store(u)
	a.body.timer.watchUpload(u)
	return u
}

// send hands the request to base. Unless that gives a response in time, the attempt is over.
func (a *Attempt) send(base http.RoundTripper) (resp *http.Response, err error) {
	defer func() {
		if resp == nil { // also after a panic
			a.Stop()
		}
	}()
	_, a.ctx.tracer.bare = base.(*http.Transport)
	resp, err = base.RoundTrip(&a.request)
	switch {
	case err != nil:
		return nil, err
	case resp == nil:
		return nil, fmt.Errorf("polite: the base transport (%T) returned neither a response nor an error", base)
	}
	if timeout := Expired(a.request.Context()); timeout != nil { // too late: its body is cancelled
		if resp.Body != nil {
			_ = resp.Body.Close()
		}
		return nil, timeout
	}
	return resp, nil
}

// explain says what the error from send means, and returns the one to report.
// It also sees to it that the next attempt avoids connections that look dead.
func (a *Attempt) explain(base http.RoundTripper, err error) (verdict.Outcome, error) {
	p, req := a.ctx.tracer.soFar(), a.body.req
	unsent := p.asked && !p.got
	if timeout := Expired(a.request.Context()); timeout != nil {
		// HTTP/1 closes the connection and returns the cause. HTTP/2 keeps it, and returns this.
		if p.conn != nil && errors.Is(err, context.Canceled) {
			retireConnection(a.body.pool, base, req, p.conn)
		}
		if unsent {
			endStalledDials(base)
		}
		return verdict.Outcome{Kind: verdict.Timeout, Unsent: unsent}, timeout
	}
	if p.stopped {
		if !p.multiplexed() { // after two stale connections, the rest of the pool is suspect
			(&http.Client{Transport: base}).CloseIdleConnections()
		}
		// net/http resends only what it takes to be harmless. A request that began to get an answer is not.
		return verdict.Outcome{Kind: verdict.NetError, Unsent: p.total < maxRequests}, errResend
	}
	if u := a.upload.Load(); u != nil && u.isBroken() {
		return verdict.Outcome{Kind: verdict.Permanent}, err
	}
	return verdict.OfError(err, verdict.Sending{Base: base, Request: req, Traced: p.asked, Connected: p.got}), err
}

// Request returns the request to send.
func (a *Attempt) Request() *http.Request { return &a.request }

// Respond goes on to time the body of resp, which came at the given time and
// from the call's attempt with the given number. It returns nil if there is no body.
func (a *Attempt) Respond(resp *http.Response, at time.Time, number int) *Body {
	// The attempt's context ends with the body, so a request that carries it would be of no further use.
	if given := a.body.req; resp.Request == nil || resp.Request == &a.request {
		resp.Request = given
	} else {
		resp.Request = resp.Request.WithContext(given.Context())
		resp.Request.GetBody = given.GetBody
	}
	if resp.Body == nil || resp.Body == http.NoBody {
		resp.Body = http.NoBody
		a.Stop()
		return nil
	}
	a.body.attempts = int32(number)
	a.body.wrap(resp, at)
	return &a.body
}

// Left returns when the request had its connection or, if the base does not tell, when it was handed over.
func (a *Attempt) Left() time.Time {
	t := &a.body.timer
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.start.Add(t.left)
}

// Stop ends an attempt that has no response.
func (a *Attempt) Stop() { a.body.timer.stop() }

// Rewind returns a new body for req. It first takes the old one away from the
// base, since one file may be behind both. a may be nil.
func (a *Attempt) Rewind(ctx context.Context, req *http.Request) (io.ReadCloser, error) {
	if err := a.Release(ctx); err != nil {
		return nil, err
	}
	return req.GetBody()
}

// Release takes the request's body away from the base. a may be nil.
func (a *Attempt) Release(ctx context.Context) error {
	if a != nil {
		if u := a.upload.Load(); u != nil {
			return u.detach(ctx)
		}
	}
	return nil
}
