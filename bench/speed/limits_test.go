package speed

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
)

func BenchmarkLimits(b *testing.B) {
	const calls = 10_000
	cost := polite.Cost{"tokens": 100}
	three := []polite.Limit{
		{Max: 1e12, Window: time.Minute},
		{Max: 1e12, Window: time.Minute, Burst: 1e12, Unit: "tokens"},
		{Max: 1000, Scope: polite.PerClient},
	}
	for _, base := range []noop{empty, small, typical} {
		b.Run(fmt.Sprintf("body=%t/headers=%d", base.body != "", len(base.header)), func(b *testing.B) {
			req := request(context.Background(), "http://api.example.test/v1/items")
			over := func(name string, limits []polite.Limit) runner {
				p := polite.Policy{Limits: limits, Cost: func(*http.Request) polite.Cost { return cost }}
				rt := polite.Must(polite.NewTransport(base, polite.Config{Default: p}))
				return runner{name, calls, func() { share(1, calls, func(int) { call(rt, req) }) }}
			}
			race(b, over("three", three), over("none", nil))
		})
	}
}

// overTenants returns a runner whose tenants each keep a call waiting for the one slot that they share.
func overTenants(n int) runner {
	const calls = 100_000
	p := polite.Policy{SplitBy: []string{"Authorization"}, Limits: []polite.Limit{{Max: 1, Scope: polite.PerHost}}}
	t, reqs := polite.Must(polite.NewTransport(small, polite.Config{Default: p})), make([]*http.Request, n)
	for i := range reqs {
		reqs[i] = request(context.Background(), "http://site.test/")
		reqs[i].Header.Set("Authorization", strconv.Itoa(i))
		call(t, reqs[i])
	}
	return runner{fmt.Sprintf("%dtenants", n), calls, func() {
		holder := polite.Must(t.RoundTrip(reqs[0]))
		var begun, ended sync.WaitGroup
		begun.Add(n)
		for _, req := range reqs {
			ended.Go(func() {
				begun.Done()
				for range calls / n {
					call(t, req)
				}
			})
		}
		begun.Wait()
		holder.Body.Close()
		ended.Wait()
	}}
}

func BenchmarkTenants(b *testing.B) { race(b, overTenants(10_000), overTenants(100)) }
