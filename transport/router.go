package transport

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/polite/polite/internal/setting"
)

// A Router is a RoundTripper that gives each host its own queue, limits, pause,
// breaker and retry budget. Spellings of a name are one host, over http or
// https; another port is another host.
//
// Set the fields before first use, and do not copy it afterwards.
type Router struct {
	// Base makes the attempts. Nil means [http.DefaultTransport].
	Base http.RoundTripper
	// Route picks the layers for a request, given its host in canonical form.
	// A host takes its limits from the route of its first request.
	Route func(host string, req *http.Request) *Route
	// MaxHosts is the number of hosts from which idle ones are dropped, those
	// with least to remember first. Busy and paused ones stay, so the limit is
	// soft. The default is 100,000. Whatever it is, a host that has been idle
	// for 10 minutes with nothing to remember is dropped.
	MaxHosts int

	table table
}

// RoundTrip implements [http.RoundTripper].
func (r *Router) RoundTrip(req *http.Request) (*http.Response, error) {
	host, err := hostOf(req)
	if err != nil {
		return nil, err
	}
	var route *Route
	if r.Route != nil {
		route = r.Route(host, req)
	}
	if route == nil || route.top == nil {
		closeBody(req.Body)
		return nil, fmt.Errorf("polite: %s: no route: have Router.Route return one from NewRoute", host)
	}
	state, lanes := r.table.enter(host, route, cmp.Or(r.MaxHosts, setting.MaxHosts))
	defer state.leave()
	c := call{req: req, host: host, entry: r, base: r.Unwrap(), route: route, state: state, lanes: lanes}
	return c.run()
}

// Unwrap returns the base.
func (r *Router) Unwrap() http.RoundTripper { return orDefault(r.Base) }

// CloseIdleConnections closes the base's idle connections, if it can.
func (r *Router) CloseIdleConnections() { closeIdle(r.Unwrap()) }
