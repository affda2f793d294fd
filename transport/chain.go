package transport

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/polite/polite/internal/setting"
)

// A Layer is one of this package's settings types. Middleware of your own goes
// in the base of a chain or on top of it.
type Layer interface {
	// over returns the step that does the layer's work around next.
	over(next step, r *Route) step
}

// A step is a layer at work. It is a RoundTripper that gets the call's record
// along with the request, and that finds what it remembers of the host there.
type step interface {
	roundTrip(ctx context.Context, c *call) (*http.Response, error)
}

// A Route is a checked stack of layers, which any number of hosts can use.
type Route struct {
	top    step
	queues []*queue // innermost first
	errs   []error  // of layers that lack another

	// Settings of one layer that bear on others.
	observe   Observe
	userAgent string
	scope     Scope
	groupKey  string
	robots    bool
	retries   bool
	baseDelay time.Duration
	total     time.Duration // zero without a Timeouts layer
	maxWait   time.Duration
	maxPause  time.Duration
	paced     *queue // the outermost so far with a RateLimit layer
}

// NewRoute stacks layers, outermost first, for a [Router].
func NewRoute(layers ...Layer) (*Route, error) {
	r := &Route{top: new(sender), baseDelay: setting.BaseDelay, maxWait: setting.MaxWait, maxPause: setting.MaxPause}
	var errs []error
	for _, l := range slices.Backward(layers) {
		t := reflect.TypeOf(l)
		if t == nil || t.Kind() == reflect.Pointer {
			return nil, errors.New("polite: a layer is nil or a pointer: pass a value, such as transport.Retry{}")
		}
		errs = append(errs, setting.Check(t.Name(), l)...)
		r.top = l.over(r.top, r)
	}
	errs = append(errs, r.errs...)
	if len(errs) > 0 {
		return nil, setting.Join("polite", errs)
	}
	return r, nil
}

// Chain stacks layers, outermost first, over base, or over
// [http.DefaultTransport] if base is nil. All requests through the result share
// one state, as if they went to one host.
//
// Where [Breaker], [Concurrency] and [RateLimit] are neighbours they share one
// queue, which a call leaves when all of them agree.
func Chain(base http.RoundTripper, layers ...Layer) (http.RoundTripper, error) {
	route, err := NewRoute(layers...)
	if err != nil {
		return nil, err
	}
	c := &chain{base: orDefault(base), route: route}
	c.spares.timers.Describe = describeTimeout
	c.state.configureLocked(visit{route: route})
	return c, nil
}

type chain struct {
	base   http.RoundTripper
	route  *Route
	state  state
	spares spares
}

func (ch *chain) RoundTrip(req *http.Request) (*http.Response, error) {
	host, err := hostOf(req)
	if err != nil {
		return nil, err
	}
	c := ch.spares.call()
	defer c.recycle()
	c.req, c.host, c.entry, c.base, c.route, c.state, c.lanes = req, host, ch, ch.base, ch.route, &ch.state, ch.state.lanes
	return c.run()
}

func (ch *chain) Unwrap() http.RoundTripper { return ch.base }

func (ch *chain) CloseIdleConnections() { closeIdle(ch.base) }

func orDefault(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		return http.DefaultTransport
	}
	return base
}

func closeIdle(base http.RoundTripper) {
	(&http.Client{Transport: base}).CloseIdleConnections()
}
