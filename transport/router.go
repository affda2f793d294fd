package transport

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/polite/polite/internal/cookies"
	"github.com/polite/polite/internal/setting"
)

// A Routing picks the layers for a request, given its host in canonical form.
// Routes that lead to one state should agree on its limits.
type Routing func(host string, req *http.Request) *Route

// A Router is a RoundTripper that gives each host its own state: queue, limits,
// pause, breaker and retry budget. Spellings of a name are one host, over http
// or https; another port is another host. A [Scope] layer changes what shares a state.
type Router struct {
	base   http.RoundTripper
	client *http.Client // whose jar gets the cookies of retried responses; may be nil
	seed   maphash.Seed
	table  table
	spares spares

	updating sync.Mutex
	epoch    atomic.Pointer[epoch]
}

// NewRouter returns a router over base, or over [http.DefaultTransport] if base is nil.
//
// From maxHosts states on (zero means 100,000), idle ones are dropped, those
// with least to remember first. Busy and paused ones stay, so the limit is soft.
// A state that has been idle for 10 minutes with nothing to remember always goes.
func NewRouter(base http.RoundTripper, maxHosts int, routing Routing) *Router {
	r := &Router{base: orDefault(base), seed: maphash.MakeSeed()}
	r.table.setUp(cmp.Or(maxHosts, setting.MaxHosts))
	r.epoch.Store(&epoch{routing: routing, number: 1})
	r.spares.timers.Describe = describeTimeout
	r.base, r.client = cookies.Split(r.base)
	return r
}

// RoundTrip implements [http.RoundTripper].
func (r *Router) RoundTrip(req *http.Request) (*http.Response, error) {
	host, err := hostOf(req)
	if err != nil {
		return nil, err
	}
	e := r.epoch.Load()
	route := e.routing.route(host, req)
	if route == nil {
		closeBody(req.Body)
		return nil, fmt.Errorf("polite: %s: no route: have the Routing return one from NewRoute", host)
	}
	c := r.spares.call()
	c.req, c.host, c.entry, c.base, c.route = req, host, r, r.base, route
	c.client = r.client
	r.settle(c, e, route)
	defer func() {
		r.table.Release(c.held, c.answered)
		c.recycle()
	}()
	return c.run()
}

func (routing Routing) route(host string, req *http.Request) *Route {
	if routing != nil {
		if route := routing(host, req); route != nil && route.top != nil {
			return route
		}
	}
	return nil
}

// settle counts c into its state.
func (r *Router) settle(c *call, e *epoch, route *Route) {
	key := route.key(c.host, c.req)
	c.held = r.table.Acquire(key)
	c.state = &c.held.Value
	c.lanes = c.state.enter(visit{route, e.number, c.host, c.req.URL.Path})
	c.layout = e.layout
	for _, old := range e.past {
		old.bequeath(c, key)
	}
}

// Unwrap returns the base.
func (r *Router) Unwrap() http.RoundTripper { return r.base }

// CloseIdleConnections closes the base's idle connections, if it can.
func (r *Router) CloseIdleConnections() { closeIdle(r.base) }
