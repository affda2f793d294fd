package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/turn"
	"github.com/polite/polite/internal/verdict"
)

// A visit is one turn of a job: a call of the client, which ends in a result or a hold.
type visit struct {
	run  *run
	job  *job
	line *line         // that the job came from; may be nil
	shut time.Duration // for how long that has been refused
	sort bool          // see [turn.Ticket]

	hold     *turn.Hold
	replayed int  // hops
	sent     bool // a request has gone to the transport
}

// take has the turn. It returns the job's hold, or else hands its result to the handler and returns the error from that.
func (v *visit) take() (*turn.Hold, error) {
	r, j := v.run, v.job
	ctx, cancel := context.WithCancel(j.req.Context())
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	defer func() {
		if v.hold == nil {
			j.discard()
		}
	}()

	resp, err := v.call(ctx)
	if h := v.hold; h != nil {
		if h.Retry {
			j.failures++
		}
		moves := v.line == nil || v.line.key != h.Line // it may then only wait behind others
		if h.Retry || h.Shut && !j.requeued && !moves {
			j.requeues++
			j.requeued = true
		}
		j.saved = h.Saved
		return h, nil
	}
	if err != nil {
		resp = nil // after an error from CheckRedirect, its body is closed already
	} else {
		defer closeBody(resp.Body)
		if resp.Request != nil { // a link may be made from it, and must outlive the turn
			resp.Request = resp.Request.WithContext(j.req.Context())
		}
	}
	if r.ctx.Err() != nil {
		return nil, r.ctx.Err()
	}
	return nil, r.handle(&Result{Request: j.req, Response: resp, Err: err, Requeues: int(j.requeues), run: r})
}

// call sends the job's request with a copy of the client, in which v stands above the transport.
func (v *visit) call(ctx context.Context) (*http.Response, error) {
	j, client := v.job, v.run.client
	req := j.req.WithContext(ctx)
	client.Transport, client.CheckRedirect = v, v.checkRedirect
	if client.Jar != nil {
		client.Jar = quietJar{client.Jar, v}
		req.Header = req.Header.Clone() // the client adds the cookies to it
		if req.Header == nil {
			req.Header = http.Header{}
		}
	}
	switch {
	case !verdict.HasBody(req):
	case len(j.hops) > 0:
		req.Body = io.NopCloser(http.NoBody) // the first hop is not sent again
	case req.GetBody == nil:
		body := &keptBody{ReadCloser: req.Body, held: true}
		req.Body = body
		defer func() { j.bodyGone = body.settle(v.hold != nil && len(j.hops) == 0) }()
	case j.bodyGone:
		var err error
		if req.Body, err = req.GetBody(); err != nil {
			return nil, fmt.Errorf("batch: GetBody failed for a request that had to wait: %w", err)
		}
	default:
		j.bodyGone = true
	}
	return client.Do(req)
}

// RoundTrip answers from the job's hops, and then passes requests on with a ticket.
func (v *visit) RoundTrip(req *http.Request) (*http.Response, error) {
	r, j := v.run, v.job
	if resp := v.replay(req); resp != nil {
		return resp, nil
	}
	if err := j.req.Context().Err(); err != nil && j.failures == 0 { // a call that was never sent is no failure of its host
		closeBody(req.Body)
		return nil, err
	}
	first := !v.sent
	v.sent = true
	t := &turn.Ticket{Saved: j.saved, Patience: r.Patience, Passed: func(bool) {}}
	t.Deadline, _ = j.req.Context().Deadline()
	j.saved = nil
	var through atomic.Bool
	if first && v.line != nil {
		t.Shut, t.Sort = v.shut, v.sort
		t.Passed = func(all bool) {
			through.Store(all)
			r.update(func() { r.schedule.passed(j, v.line, all) })
		}
	}
	// What stands on top of the transport may read a body on the way, so one that cannot be had again waits in the transport.
	if !overrideOf(j.req).NoWait && j.req.Context().Err() == nil && (r.direct || verdict.CanRewind(req)) {
		req = t.On(req)
	}

	resp, err := r.client.Transport.RoundTrip(req)

	end := t.Result()
	served := end.Served || err == nil && !t.Taken()
	if first && v.line != nil && (served || through.Load()) {
		r.update(func() { r.schedule.answered(v.line, &end, served) })
	}
	switch {
	case err != nil && end.Hold == nil:
		v.hold = v.holdFor(req, err, t)
	case err != nil:
		v.hold = end.Hold
	case resp != nil:
		v.remember(resp)
	}
	return resp, err
}

// holdFor returns a hold if err is a refusal that is worth waiting out, or else nil. Such a refusal comes from
// where the ticket does not reach, as beneath a Middleware, or beneath a RoundTripper that changes the path.
func (v *visit) holdFor(req *http.Request, err error, t *turn.Ticket) *turn.Hold {
	refusal, ok := errors.AsType[*polite.Error](err)
	if !ok || refusal.RetryAt.IsZero() || refusal.Attempts > 0 || refusal.Timeout() || v.line == nil {
		return nil
	}
	override := overrideOf(req)
	// What stands on top may have sent the request, and been refused another.
	if !verdict.MayRepeat(req, nil, verdict.Outcome{Unsent: v.run.direct}, override.Idempotent) {
		return nil
	}
	until := constraint.Later(refusal.RetryAt, time.Now().Add(leastWait))
	if t.Misses(until) || !t.Outlasts(time.Until(until)+t.Shut, override.MaxWait) {
		return nil
	}
	key := v.line.key
	if host := hostname.Canonical(req.URL.Host); host != key.Host { // after a redirect
		key = turn.Line{Host: host}
	}
	return &turn.Hold{Line: key, Gate: key, Until: until, Shut: true}
}

// leastWait keeps a RetryAt that has passed from making a busy loop.
const leastWait = 10 * time.Millisecond
