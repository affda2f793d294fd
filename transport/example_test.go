package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

// get makes one call and returns its status or its error.
func get(rt http.RoundTripper, url string) (int, error) {
	resp, err := (&http.Client{Transport: rt}).Get(url)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

const site = "http://site.test"

func ExampleRetry() {
	server := testserver.New(testserver.Always(testserver.Status(503)))
	rt, _ := transport.Chain(server, transport.Retry{Attempts: 3, BaseDelay: time.Millisecond})

	status, _ := get(rt, site)
	fmt.Println(status, "after", len(server.Hits()), "attempts")
	// Output: 503 after 3 attempts
}

func ExampleBreaker() {
	server := testserver.New(testserver.Always(testserver.Status(503)))
	rt, _ := transport.Chain(server, transport.Breaker{Failures: 2, Cooldown: time.Minute})

	for range 3 {
		status, err := get(rt, site)
		fmt.Println(status, errors.Is(err, transport.ErrCircuitOpen))
	}
	// Output:
	// 503 false
	// 503 false
	// 0 true
}

func ExampleConcurrency() {
	server := testserver.New(testserver.Always(testserver.Status(200).After(time.Millisecond)))
	rt, _ := transport.Chain(server, transport.Concurrency{Limit: 1})

	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() { _, _ = get(rt, site) })
	}
	wg.Wait()
	_, peak := server.Open()
	fmt.Println(len(server.Hits()), "requests,", peak, "at a time")
	// Output: 10 requests, 1 at a time
}

func ExampleRateLimit() {
	server := testserver.New(testserver.Always(testserver.Status(200)))
	rt, _ := transport.Chain(server, transport.RateLimit{Rate: 100})

	for range 4 {
		_, _ = get(rt, site)
	}
	fmt.Println("spread over at least 30ms:", server.Now() >= 30*time.Millisecond)
	// Output: spread over at least 30ms: true
}

func ExampleTimeouts() {
	server := testserver.New(testserver.Always(testserver.Status(200).After(time.Hour)))
	rt, _ := transport.Chain(server, transport.Timeouts{Header: 10 * time.Millisecond})

	_, err := get(rt, site)
	fmt.Println(errors.Unwrap(err))
	// Output: polite: site.test: timeout: no response headers within 10ms: raise Timeout.Header to wait longer
}

func ExampleChain() {
	server := testserver.New(testserver.Script(testserver.Status(502), testserver.Status(200)))
	rt, _ := transport.Chain(server,
		transport.Observe{OnEvent: func(_ context.Context, e transport.Event) {
			if e.Kind != transport.EventWait {
				fmt.Println(e.Kind, e.Status)
			}
		}},
		transport.Retry{BaseDelay: time.Millisecond},
		transport.Breaker{},
		transport.Concurrency{Limit: 3},
		transport.RateLimit{Rate: 100},
		transport.Timeouts{},
	)

	_, _ = get(rt, site)
	// Output:
	// attempt 502
	// retry 502
	// attempt 200
	// done 200
}

func ExampleRouter() {
	route, _ := transport.NewRoute(transport.Breaker{Failures: 1, Cooldown: time.Minute})
	server := testserver.New(testserver.Script(testserver.Status(503), testserver.Status(200)))
	router := transport.NewRouter(server, 0, func(string, *http.Request) *transport.Route { return route })

	for _, url := range []string{"http://a.test", "https://A.test", "http://b.test"} {
		status, err := get(router, url)
		fmt.Println(url, status, errors.Is(err, transport.ErrCircuitOpen))
	}
	// Output:
	// http://a.test 503 false
	// https://A.test 0 true
	// http://b.test 200 false
}
