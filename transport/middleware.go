package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/verdict"
)

// Middleware is a [Layer] of your own, and goes anywhere in [Chain] or [NewRoute], which call it once.
//
// The RoundTripper that it returns may change the request, answer by itself, or use next
// several times and from other goroutines. Each use passes through the layers beneath in
// full, and counts as part of the call whose context it carries. It stays within that
// call's state, so failover to another host belongs on top of the whole transport.
// The layers above judge its responses and errors as they would the base's.
type Middleware func(next http.RoundTripper) http.RoundTripper

func (l Middleware) over(next step, b *builder) step {
	rest := &restOfRoute{route: b.route, queues: b.queues, next: next}
	s := &middlewareStep{rest: rest, userAgent: gather(b.above).userAgent}
	if l != nil {
		s.handler = l(rest)
	}
	if s.handler == nil {
		b.errs = append(b.errs, errors.New("Middleware is nil or returns nil: have it return a RoundTripper, or leave it out"))
	}
	return s
}

// A middlewareStep hands a call to the user's RoundTripper, with a visit in its context.
type middlewareStep struct {
	handler   http.RoundTripper
	rest      *restOfRoute
	userAgent UserAgent // of a layer above it
}

var errNoAnswer = errors.New("polite: a Middleware returned neither a response nor an error")

func (s *middlewareStep) roundTrip(c *call, req *http.Request) result {
	s.rest.router.Store(c.router)
	c.turn.pass() // the uses of next cannot be postponed
	v := &visit{router: c.router, host: c.host, routed: c.routed.Clone(c.routed.Context()), parent: c}
	req = s.userAgent.apply(req).WithContext(context.WithValue(req.Context(), s.rest, v))
	defer v.end() // in case it panics

	resp, err := s.handler.RoundTrip(req)

	uses, unfinished := v.end()
	if err != nil {
		r := judgeMiddlewareError(c, req, err, uses)
		r.Unsent = r.Unsent && !unfinished
		return r
	}
	if resp == nil {
		return result{err: errNoAnswer, Outcome: verdict.Outcome{Kind: verdict.Permanent}}
	}
	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	pointToCaller(c, resp, req)
	r := result{resp: resp, Outcome: verdict.OfResponse(resp), at: time.Now()}
	for _, use := range uses {
		r.attempt = use.attempt
		if use.resp == resp && use.status == resp.StatusCode {
			r.Outcome, r.body = use.Outcome, use.body
			break
		}
	}
	if r.body == nil || resp.Body != r.body { // the middleware may still be reading the one that it replaced
		r.body = nil
		if resp.Body != http.NoBody {
			r.body = deadline.NewBody(&c.router.timers, c.req, resp)
		}
	}
	c.log.latest = resp
	return r
}

// judgeMiddlewareError keeps the verdict of the layers beneath on an error that came from them.
func judgeMiddlewareError(c *call, req *http.Request, err error, uses []use) result {
	r := result{err: err, Outcome: verdict.OfError(err, verdict.Sending{Request: req})}
	judgeNested(&r)
	for _, use := range uses {
		r.attempt = use.attempt
		if use.err != nil && errors.Is(err, use.err) {
			r.Outcome = use.Outcome
			break
		}
	}
	r.Unsent = r.Unsent && !slices.ContainsFunc(uses, func(u use) bool { return !u.Unsent })
	if r.Kind == verdict.Abandoned { // by a context of the middleware's own, unless the caller's has ended too
		r.Kind = verdict.Permanent
		if errors.Is(err, context.DeadlineExceeded) {
			r.Kind = verdict.Timeout
		}
	}
	judgeCancellation(c, &r)
	return r
}

// restOfRoute is the next that a Middleware is given. Each use is a call of its own through the steps beneath.
type restOfRoute struct {
	route  *Route
	queues []*queue // those beneath it
	next   step
	router atomic.Pointer[Router] // the latest to use the route, for a request that is part of no call
}

func (rest *restOfRoute) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req.Body)
		return nil, errNoURL
	}
	v, ok := req.Context().Value(rest).(*visit)
	if !ok {
		v = &visit{router: rest.router.Load(), host: hostname.Canonical(req.URL.Host), routed: req}
	}
	if v.router == nil {
		closeBody(req.Body)
		return nil, errors.New("polite: a Middleware used next before any request had come through it: use it from RoundTrip")
	}
	c := v.beginUse(rest, req)
	returned := false
	defer func() {
		if !returned {
			c.log.closeLatest()
		}
		v.router.endCall(c, time.Now())
	}()
	r := c.run(rest.next)
	if !v.endUse(rest, c, &r) {
		c.log.flush()
	}
	returned = true
	return r.resp, r.err
}

// A visit is one call's stay in a Middleware. While it lasts, the uses of next start from
// the call's standing in the queues beneath, and hand back theirs and their logs.
type visit struct {
	router *Router
	host   string
	routed *http.Request // a copy, since a use may outlive the call

	mu     sync.Mutex
	parent *call // nil once the middleware has returned
	begun  int   // uses of next
	uses   []use // those that have ended
}

// A use is what came of one use of next.
type use struct {
	result
	status int // of its response, before the middleware could change it
}

func (v *visit) beginUse(rest *restOfRoute, req *http.Request) *call {
	v.mu.Lock()
	defer v.mu.Unlock()
	var c *call
	if parent := v.parent; parent != nil {
		parent.held.Retain()
		c = v.router.newCall(req, v.host, rest.route, parent.binding)
		v.begun++
		c.price = parent.price
		c.log.earlier = parent.log.earlier + parent.log.attempts
		c.log.waited, parent.log.waited = parent.log.waited, 0
		if own, _ := parent.req.Context().Deadline(); !own.Equal(parent.deadline) { // a context's deadline comes with req, or not at all
			c.deadline = parent.deadline
		}
		for _, q := range rest.queues {
			*c.entry(q) = parent.entry(q).fork()
		}
	} else { // an epoch before all others, so that the call finds its present limits before it waits
		layout := v.router.epoch.Load().layout
		c = v.router.newCall(req, v.host, rest.route, v.router.bind(&epoch{layout: layout}, rest.route, v.host, v.routed))
	}
	c.routed, c.log.partial = v.routed, true
	return c
}

// endUse hands what c has done to the call that it is part of, and reports whether that still waits for it.
func (v *visit) endUse(rest *restOfRoute, c *call, r *result) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.parent == nil {
		return false
	}
	v.uses = append(v.uses, use{*r, verdict.Status(r.resp)})
	v.parent.log.absorb(&c.log)
	v.parent.price = c.price
	for _, q := range rest.queues {
		v.parent.entry(q).leaveLane()
		*v.parent.entry(q) = c.entry(q).clone()
	}
	return true
}

// end lets go of the call, and returns the uses that have ended and whether any has not.
func (v *visit) end() (_ []use, unfinished bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.parent = nil
	return v.uses, len(v.uses) < v.begun
}
