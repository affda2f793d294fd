// Package speed holds the benchmarks of the request path. Whatever is compared
// runs in short interleaved rounds, since a machine's speed drifts by more than the differences.
package speed

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/bench/rivals"
)

// unreachable turns every layer on, with limits that never bind.
var unreachable = rivals.Settings{Rate: 1e9, Burst: 1e6, Concurrency: 100}

// noop is a base that answers at once.
type noop struct {
	body   string
	header http.Header
}

var (
	empty = noop{}
	small = noop{body: "ok"}
	// typical has the headers of an ordinary API, which polite searches for a quota.
	typical = noop{"ok", http.Header{
		"Cache-Control": {"no-cache"}, "Content-Length": {"2"}, "Content-Type": {"application/json"}, "Etag": {`"1"`},
		"Date": {"Mon, 02 Jan 2006 15:04:05 GMT"}, "Referrer-Policy": {"origin"}, "Server": {"nginx"}, "Vary": {"Accept"},
		"Strict-Transport-Security": {"max-age=1"}, "X-Content-Type-Options": {"nosniff"}, "X-Frame-Options": {"deny"}, "X-Request-Id": {"1"},
	}}
)

func (n noop) RoundTrip(req *http.Request) (*http.Response, error) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: n.header, Body: http.NoBody, ContentLength: int64(len(n.body)), Request: req}
	if n.body != "" {
		resp.Body = io.NopCloser(strings.NewReader(n.body))
	}
	return resp, nil
}

func request(ctx context.Context, url string) *http.Request {
	return polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
}

func call(rt http.RoundTripper, req *http.Request) { drain(rt.RoundTrip(req)) }

func drain(resp *http.Response, err error) {
	polite.Must(io.Copy(io.Discard, polite.Must(resp, err).Body))
	resp.Body.Close()
}

// share has workers make n calls between them.
func share(workers, n int, do func(i int)) {
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := w; i < n; i += workers {
				do(i)
			}
		})
	}
	wg.Wait()
}

// A runner does a round of so many calls.
type runner struct {
	name  string
	calls int
	round func()
}

// race reports each runner's time a call, and the first one's over each other's, as medians of the rounds.
func race(b *testing.B, runners ...runner) {
	start := time.Now()
	raceBy(b, func() time.Duration { return time.Since(start) }, runners...)
}

// raceBy is race on the given clock.
func raceBy(b *testing.B, clock func() time.Duration, runners ...runner) {
	times := make([][]float64, len(runners))
	for b.Loop() {
		for i, r := range runners {
			began := clock()
			r.round()
			times[i] = append(times[i], float64(clock()-began)/float64(r.calls))
		}
	}
	median := func(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
	b.ReportMetric(0, "ns/op")
	for i, r := range runners {
		b.ReportMetric(median(times[i]), "ns/"+r.name)
		if i > 0 {
			ratios := make([]float64, len(times[i]))
			for n := range ratios {
				ratios[n] = times[0][n] / times[i][n]
			}
			b.ReportMetric(median(ratios), runners[0].name+"/"+r.name)
		}
	}
}

func BenchmarkSuccess(b *testing.B) {
	const calls = 10_000 // enough for each round to pay for its own garbage
	for _, base := range []noop{empty, small, typical} {
		for _, ctx := range []context.Context{context.Background(), b.Context()} {
			b.Run(fmt.Sprintf("body=%t/headers=%d/cancellable=%t", base.body != "", len(base.header), ctx.Done() != nil), func(b *testing.B) {
				req := request(ctx, "http://api.example.test/v1/items")
				over := func(name string, rt http.RoundTripper) runner {
					return runner{name, calls, func() { share(1, calls, func(int) { call(rt, req) }) }}
				}
				race(b, over("polite", rivals.Polite(base, unreachable)),
					over("byhand", rivals.ByHand(base, unreachable)), over("failsafe", rivals.Failsafe(base, unreachable)))
			})
		}
	}
}

// The ratio of times, bare over polite, is polite's share of the bare throughput.
func BenchmarkLoopback(b *testing.B) {
	const workers, calls = 8, 500
	for _, tt := range []struct {
		name  string
		start func(http.Handler) *httptest.Server
		size  int
	}{
		{"http-2B", httptest.NewServer, 2},
		{"http-16KiB", httptest.NewServer, 16 << 10},
		{"https-2B", httptest.NewTLSServer, 2},
		{"https-16KiB", httptest.NewTLSServer, 16 << 10},
	} {
		b.Run(tt.name, func(b *testing.B) {
			body := make([]byte, tt.size)
			server := tt.start(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
			defer server.Close()
			base := server.Client().Transport.(*http.Transport)
			base.MaxIdleConnsPerHost = workers
			over := func(name string, rt http.RoundTripper) runner {
				client := &http.Client{Transport: rt}
				return runner{name, calls, func() { share(workers, calls, func(int) { drain(client.Get(server.URL)) }) }}
			}
			race(b, over("bare", base), over("polite", rivals.Polite(base, unreachable)), over("byhand", rivals.ByHand(base, unreachable)))
		})
	}
}

// overHosts returns a runner whose workers go round so many hosts, all of them known already.
func overHosts(hosts, workers int) runner {
	const calls = 100_000
	rt, reqs := rivals.Polite(empty, unreachable), make([]*http.Request, hosts)
	for i := range reqs {
		reqs[i] = request(context.Background(), fmt.Sprintf("http://host-%d.test/", i))
		call(rt, reqs[i])
	}
	return runner{fmt.Sprintf("%dhosts-%dcores", hosts, workers), calls, func() {
		share(workers, calls, func(i int) { call(rt, reqs[i%hosts]) })
	}}
}

func BenchmarkCores(b *testing.B) {
	race(b, overHosts(1, 2), overHosts(1000, 2), overHosts(1, 1))
}

func BenchmarkHosts(b *testing.B) { race(b, overHosts(100_000, 1), overHosts(10_000, 1)) }

// overWaiters returns a runner that queues so many calls behind one slot, and then lets them through.
func overWaiters(n int) runner {
	t := polite.Must(polite.NewTransport(small, polite.Config{Default: polite.Policy{Concurrency: 1}}))
	req := request(context.Background(), "http://site.test/")
	return runner{fmt.Sprintf("%dwaiters", n), n, func() {
		holder := polite.Must(t.RoundTrip(req))
		var wg sync.WaitGroup
		for range n {
			wg.Go(func() { call(t, req) })
		}
		for t.Stats().Total.Queued < n {
			time.Sleep(time.Millisecond)
		}
		holder.Body.Close()
		wg.Wait()
	}}
}

func BenchmarkWaiters(b *testing.B) { race(b, overWaiters(100_000), overWaiters(10_000)) }
