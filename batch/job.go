package batch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/turn"
	"github.com/polite/polite/internal/verdict"
)

// A job is a request that is not done. Between its turns, it is the schedule's.
type job struct {
	position
	req      *http.Request
	number   uint64 // in order of arrival
	priority int
	line     *line
	set      *sorted[*job] // of that line
	unwatch  func() bool   // its context; may be nil

	saved any   // by the transport, for the call that is postponed
	hops  []hop // the redirects that led to that call

	failures, requeues int32
	requeued           bool // since its latest attempt
	overdue            bool // its context has ended
	bodyGone           bool // req.Body is closed, or is the transport's to close
}

func newJob(req *http.Request) *job { return &job{req: req, priority: overrideOf(req).Priority} }

func overrideOf(req *http.Request) polite.Override {
	if o, ok := req.Context().Value(setting.OverrideKey{}).(*polite.Override); ok {
		return *o
	}
	return polite.Override{}
}

func (j *job) before(other *job) bool {
	switch {
	case j.priority != other.priority:
		return j.priority > other.priority
	case j.failures != other.failures:
		return j.failures < other.failures
	}
	return j.number < other.number
}

// discard frees what the job holds.
func (j *job) discard() {
	if j.unwatch != nil {
		j.unwatch()
	}
	if !j.bodyGone {
		j.bodyGone = true
		closeBody(j.req.Body)
	}
}

func closeBody(body io.Closer) {
	if body != nil {
		_ = body.Close()
	}
}

// lineOf returns the line for a new job, unless it does not wait. The transport is asked only if nothing
// is on top of it, which would take the question for a call. Otherwise the job's first turn shows.
func (r *run) lineOf(j *job) (_ turn.Line, waits bool) {
	if j.req.URL == nil || overrideOf(j.req).NoWait {
		return turn.Line{}, false
	}
	if r.direct {
		t := &turn.Ticket{Ask: true}
		ask := t.On(j.req)
		if ask.Body != nil {
			ask.Body = io.NopCloser(ask.Body)
		}
		_, _ = r.client.Transport.RoundTrip(ask) //nolint:bodyclose // a question has no response
		if hold, _ := t.Result(); hold != nil {
			j.saved = hold.Saved
			return hold.Line, true
		}
	}
	return turn.Line{Host: hostname.Canonical(j.req.URL.Host)}, true
}

// A visit is one turn of a job: a call of the client, which ends in a result or a hold.
type visit struct {
	run  *run
	job  *job
	line *line         // that the job came from; may be nil
	shut time.Duration // for how long that has been refused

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
		if h.Retry || h.Shut && !j.requeued {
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
	first := !v.sent
	v.sent = true
	t := &turn.Ticket{Saved: j.saved, Patience: r.Patience, Passed: func(bool) {}}
	t.Deadline, _ = j.req.Context().Deadline()
	j.saved = nil
	var through atomic.Bool
	if first && v.line != nil {
		t.Shut = v.shut
		t.Passed = func(all bool) {
			through.Store(all)
			r.update(func() { r.schedule.passed(j, v.line, all) })
		}
	}
	// What stands on top of the transport may read a body on the way, so one that cannot be had again waits in the transport.
	if !overrideOf(j.req).NoWait && (r.direct || verdict.CanRewind(req)) {
		req = t.On(req)
	}

	resp, err := r.client.Transport.RoundTrip(req)

	hold, served := t.Result()
	if first && v.line != nil && (served || through.Load()) {
		r.update(func() {
			if v.line.failing = !served; served {
				v.line.shutAt = time.Time{}
			}
		})
	}
	if err != nil {
		v.hold = hold
	} else if resp != nil {
		v.remember(resp)
	}
	return resp, err
}

// A keptBody is a request body that cannot be had again. It stays open through a turn that ends in a hold.
type keptBody struct {
	io.ReadCloser

	mu     sync.Mutex
	held   bool // nobody has read it, and the turn is not over
	closed bool // Close was put off
}

func (b *keptBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	closed := b.closed
	b.held = b.held && closed
	b.mu.Unlock()
	if closed {
		return 0, errors.New("batch: read of a closed request body")
	}
	return b.ReadCloser.Read(p)
}

func (b *keptBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed = b.held; b.held {
		return nil
	}
	return b.ReadCloser.Close()
}

// settle ends the turn. Unless the body is to be kept, it is left to the transport, and settle returns true.
func (b *keptBody) settle(keep bool) (gone bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if keep {
		return false
	}
	if b.held = false; b.closed {
		closeBody(b.ReadCloser)
	}
	return true
}
