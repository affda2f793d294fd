package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

// limited sends requests through failsafe-go's adaptive limiter, and waits for a permit.
type limited struct {
	limiter adaptivelimiter.AdaptiveLimiter[any]
	base    http.RoundTripper
}

func (l limited) RoundTrip(req *http.Request) (*http.Response, error) {
	permit, err := l.limiter.AcquirePermit(req.Context())
	if err != nil {
		return nil, err
	}
	defer permit.Record()
	return l.base.RoundTrip(req)
}

// TestQueueingServer sets AutoConcurrency beside failsafe-go's adaptive limiter, both with their defaults.
func TestQueueingServer(t *testing.T) {
	const callers, span = 100, 2 * time.Minute
	clients := []func(http.RoundTripper) http.RoundTripper{
		func(base http.RoundTripper) http.RoundTripper { return base },
		func(base http.RoundTripper) http.RoundTripper {
			return limited{adaptivelimiter.NewWithDefaults[any](), base}
		},
		func(base http.RoundTripper) http.RoundTripper {
			transport, err := polite.NewTransport(base, polite.Config{Default: polite.Policy{AutoConcurrency: polite.On}})
			if err != nil {
				t.Error(err)
			}
			return transport
		},
	}
	even := func(r *rand.Rand) float64 { return 0.25 + r.Float64()/2 }
	table := "\n| Server | No limiter | failsafe-go | polite |\n|---|---|---|---|\n"
	for _, s := range []struct {
		name    string
		workers int
		seconds func(*rand.Rand) float64
	}{
		{"1 worker", 1, even},
		{"5 workers", 5, even},
		{"32 workers", 32, even},
		{"5 workers, exponential", 5, func(r *rand.Rand) float64 { return r.ExpFloat64() / 2 }},
		{"No queue, a heavy tail", callers, func(r *rand.Rand) float64 { return math.Exp(r.NormFloat64()) / 2 }},
	} {
		table += "| " + s.name + " |"
		for _, wrap := range clients {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, 2))
				server := testserver.New(testserver.Pool(s.workers, func() time.Duration {
					return time.Duration(s.seconds(random) * float64(time.Second))
				}))
				client := &http.Client{Transport: wrap(server)}
				var served atomic.Int64
				var wg sync.WaitGroup
				for range callers {
					wg.Go(func() {
						for server.Now() < 2*span {
							if get(t.Context(), client, target) == http.StatusOK && server.Now() > span && server.Now() <= 2*span {
								served.Add(1)
							}
						}
					})
				}
				wg.Wait()
				var latencies []time.Duration
				for _, h := range server.Hits() {
					if h.At > span && h.At <= 2*span {
						latencies = append(latencies, h.Reply.Delay)
					}
				}
				slices.Sort(latencies)
				table += fmt.Sprintf(" %.1f/s, %.2f s |", float64(served.Load())/span.Seconds(), latencies[len(latencies)/2].Seconds())
			})
		}
		table += "\n"
	}
	t.Log(table)
}
