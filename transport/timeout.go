package transport

import (
	"cmp"
	"net/http"
	"time"

	"github.com/polite/polite/internal/deadline"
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
	// Header runs from the request being sent to the response headers. The default is 10m, or 1m
	// for a GET or HEAD whose caller has set no deadline, by its context or http.Client.Timeout.
	Header time.Duration
	// Read covers one read of the response body that gets no byte. The default is 10m.
	Read time.Duration
	// Attempt covers one attempt, body included. The default is Off.
	Attempt time.Duration
	// Total covers the whole call, waits and body included, wherever in a chain the layer stands. The default is Off.
	Total time.Duration
}

func (l Timeouts) over(next step, _ *builder) step {
	limits := &attemptLimits{l, l.limits(http.MethodGet, false), l.limits(http.MethodPost, false)}
	if s, ok := next.(*sender); ok && s.limits == nil {
		s.limits = limits // one timer then serves both
		return s
	}
	return &attemptTimer{limits, next}
}

func (l Timeouts) limits(method string, hasDeadline bool) *deadline.Limits {
	return deadline.ForAttempt(cmp.Or(l.Connect, setting.ConnectTimeout), cmp.Or(l.Write, setting.WriteTimeout),
		cmp.Or(l.Header, setting.HeaderTimeout(method, hasDeadline)), cmp.Or(l.Read, setting.ReadTimeout), l.Attempt)
}

// attemptLimits are a layer's limits, made ready for each kind of request.
type attemptLimits struct {
	Timeouts
	forReads, forOthers *deadline.Limits
}

// of returns the limits for an attempt of c. l may be nil.
func (l *attemptLimits) of(c *call) *deadline.Limits {
	if l == nil {
		return deadline.None
	}
	_, hasDeadline := c.routed.Context().Deadline()
	switch {
	case c.override.Timeout != Timeouts{}:
		return setting.Inherit(c.override.Timeout, l.Timeouts).limits(c.req.Method, hasDeadline)
	case setting.OnlyReads(c.req.Method) && !hasDeadline:
		return l.forReads
	}
	return l.forOthers
}

// A callTimer applies Timeouts.Total. It is the top step of every route that has the layer.
type callTimer struct {
	total time.Duration
	next  step
}

func (t *callTimer) roundTrip(c *call, req *http.Request) result {
	total := cmp.Or(c.override.Timeout.Total, t.total)
	if total <= 0 {
		return t.next.roundTrip(c, req)
	}
	if !c.misses(total) {
		c.deadline = time.Now().Add(total)
	}
	return within(deadline.ForCall(total), t.next, c, req)
}

// An attemptTimer applies the other timeouts to the layers beneath it.
type attemptTimer struct {
	limits *attemptLimits
	next   step
}

func (t *attemptTimer) roundTrip(c *call, req *http.Request) result {
	return within(t.limits.of(c), t.next, c, req)
}

// within passes the request to next, and cuts it and its response's body at the limits.
func within(limits *deadline.Limits, next step, c *call, req *http.Request) (r result) {
	a := deadline.Begin(req, deadline.Options{Pool: &c.router.timers, Limits: limits, Start: time.Now()})
	defer func() {
		if r.resp == nil {
			a.Stop()
		}
	}()
	a.Request().GetBody = req.GetBody // the attempts beneath watch their own copies
	r = next.roundTrip(c, a.Request())
	if r.err == nil {
		from := r.resp.Request
		a.Respond(r.resp, time.Now(), c.log.attempts)
		r.resp.Request = from
	}
	return r
}
