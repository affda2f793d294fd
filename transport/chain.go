package transport

import "net/http"

// Chain stacks layers, outermost first, over base, or over
// [http.DefaultTransport] if base is nil. All requests through the result share
// one state, as if they went to one host.
//
// Where [Breaker], [Concurrency], [Limits] and [RateLimit] are neighbours they share one
// queue, which a call leaves when all of them agree.
func Chain(base http.RoundTripper, layers ...Layer) (http.RoundTripper, error) {
	route, err := NewRoute(layers...)
	if err != nil {
		return nil, err
	}
	r := NewRouter(base, Off, func(string, *http.Request) *Route { return route })
	r.only = r.table.Acquire("")
	return &chain{r}, nil
}

// A chain is a Router with one route and one state, and without the methods that manage many.
type chain struct{ router *Router }

func (c *chain) RoundTrip(req *http.Request) (*http.Response, error) { return c.router.RoundTrip(req) }

func (c *chain) Unwrap() http.RoundTripper { return c.router.Unwrap() }

func (c *chain) CloseIdleConnections() { c.router.CloseIdleConnections() }
