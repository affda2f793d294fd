package transport

import (
	"cmp"
	"context"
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
	limits := &attemptLimits{l, l.limits(http.MethodGet), l.limits(http.MethodPost)}
	if s, ok := next.(*sender); ok && s.limits == nil {
		s.limits = limits
		return s
	}
	return &attemptTimer{limits, next}
}

func (l Timeouts) limits(method string) *deadline.Limits {
	return deadline.ForAttempt(cmp.Or(l.Connect, setting.ConnectTimeout), cmp.Or(l.Write, setting.WriteTimeout),
		cmp.Or(l.Header, setting.HeaderTimeout(method)), cmp.Or(l.Read, setting.ReadTimeout), l.Attempt)
}

// attemptLimits are a layer's limits, made ready for each kind of request.
type attemptLimits struct {
	Timeouts
	forReads, forOthers *deadline.Limits
}

func (l *attemptLimits) of(c *call) *deadline.Limits {
	switch {
	case l == nil:
		return deadline.None
	case c.override.Timeout != Timeouts{}:
		return setting.Inherit(c.override.Timeout, l.Timeouts).limits(c.req.Method)
	case setting.OnlyReads(c.req.Method):
		return l.forReads
	}
	return l.forOthers
}

// roundTrip takes the route from its top, within Timeouts.Total if that applies.
func (c *call) roundTrip(ctx context.Context) (*http.Response, error) {
	total := cmp.Or(c.override.Timeout.Total, c.route.total)
	if total <= 0 || c.route.total == 0 {
		return c.route.top.roundTrip(ctx, c)
	}
	if !c.misses(total) {
		c.deadline = time.Now().Add(total)
	}
	return c.within(ctx, deadline.ForCall(total), c.route.top)
}

// An attemptTimer applies the other timeouts to the layers beneath it.
type attemptTimer struct {
	limits *attemptLimits
	next   step
}

func (t *attemptTimer) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	return c.within(ctx, t.limits.of(c), t.next)
}

func (c *call) within(ctx context.Context, limits *deadline.Limits, next step) (resp *http.Response, err error) {
	req := c.req.WithContext(ctx)
	req.Body = c.body
	a := deadline.Begin(req, deadline.Options{Pool: &c.spares.timers, Limits: limits, Start: time.Now()})
	defer func() {
		if resp == nil {
			a.Stop()
		}
	}()
	c.body = a.Request().Body
	if resp, err = next.roundTrip(a.Request().Context(), c); err == nil {
		from := resp.Request
		a.Respond(resp, time.Now(), c.attempts)
		resp.Request = from
	}
	return resp, err
}
