package transport_test

import (
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

// A numberer gives each request that passes through it a number of its own.
type numberer struct {
	next http.RoundTripper
	last atomic.Int64
}

func (n *numberer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context()) // a RoundTripper must not change the request that it is given
	req.Header.Set("X-Request-Id", strconv.FormatInt(n.last.Add(1), 10))
	return n.next.RoundTrip(req)
}

// Beneath Retry, a middleware runs for each attempt. Above it, it would run once for each call.
func ExampleMiddleware() {
	server := testserver.New(testserver.Script(testserver.Status(503), testserver.Status(200)))
	rt, _ := transport.Chain(server,
		transport.Retry{BaseDelay: time.Millisecond},
		transport.Middleware(func(next http.RoundTripper) http.RoundTripper { return &numberer{next: next} }),
		transport.RateLimit{Rate: 100},
	)

	_, _ = get(rt, site)
	for _, hit := range server.Hits() {
		fmt.Println("request", hit.Header.Get("X-Request-Id"), "got", hit.Reply.Status)
	}
	// Output:
	// request 1 got 503
	// request 2 got 200
}
