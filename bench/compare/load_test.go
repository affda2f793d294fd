package compare

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite/bench/rivals"
	"github.com/polite/polite/internal/testserver"
)

func dead() *testserver.Server {
	return testserver.New(testserver.Always(testserver.Status(503).After(rtt)))
}

func deadHost(t *testing.T, c contender) []cell {
	server := dead()
	work(t.Context(), c.client(server, rivals.Settings{}), 100, 1000)
	return []cell{
		// All 100 are on their way before the first fails. After those, only probes should arrive.
		atMost("Dead host, 100 workers, 1,000 calls: requests", len(server.Hits()), 130),
		shown("... time until all have failed", seconds(server.Now())),
	}
}

func deadHostWithLimits(t *testing.T, c contender) []cell {
	server := dead()
	work(t.Context(), c.client(server, rivals.Settings{Rate: 10, Concurrency: 10}), 100, 1000)
	return []cell{atMost("... requests when set to 10 a second and 10 slots", len(server.Hits()), 20)}
}

// tenASecond answers what is beyond its limit with 429 and Retry-After: 1.
func tenASecond() testserver.Handler { return testserver.TokenBucket(10, 10).Handler(rtt, true) }

func unknownLimit(t *testing.T, c contender) []cell {
	server := testserver.New(tenASecond())
	succeeded := work(t.Context(), c.client(server, rivals.Settings{}), 50, 500)
	hits := server.Hits()
	return []cell{
		atMost("Unknown limit of 10 a second, 50 workers, 500 calls: 429s", count(hits, 429), 100),
		{"... calls that succeed", fmt.Sprintf("%.0f%%", float64(succeeded)/5), succeeded == 500},
		atMost("... requests sent inside a `Retry-After`", insideWaits(hits), 0),
		{"... time taken (serving all needs 49 s)", seconds(server.Now()), server.Now() < time.Minute},
	}
}

func unknownLimitWithOneSlot(t *testing.T, c contender) []cell {
	server := testserver.New(tenASecond())
	succeeded := work(t.Context(), c.client(server, rivals.Settings{Concurrency: 1, SharedPause: true}), 50, 500)
	return []cell{
		atMost("The same with one slot, and a shared pause built for the last two: 429s", count(server.Hits(), 429), 55),
		{"... calls that succeed", fmt.Sprintf("%.0f%%", float64(succeeded)/5), succeeded == 500},
		{"... time taken", seconds(server.Now()), server.Now() < time.Minute},
	}
}

// insideWaits counts the requests sent less than a second after a 429 had reached the client.
func insideWaits(hits []testserver.Hit) (n int) {
	for i, h := range hits {
		if slices.ContainsFunc(hits[:i], func(told testserver.Hit) bool {
			since := h.At - told.At - rtt
			return told.Reply.Status == http.StatusTooManyRequests && since > 0 && since < time.Second
		}) {
			n++
		}
	}
	return n
}

func knownLimit(t *testing.T, c contender) []cell {
	server := testserver.New(tenASecond())
	work(t.Context(), c.client(server, rivals.Settings{Rate: 10, Burst: 10}), 50, 500)
	return []cell{
		atMost("The same limit, set in the client: 429s", count(server.Hits(), 429), 0),
		{"... time taken", seconds(server.Now()), server.Now() < 50*time.Second},
	}
}

func stall(t *testing.T, c contender) []cell {
	server := testserver.New(func(h testserver.Hit) testserver.Reply {
		return testserver.Reply{Delay: max(10*time.Second-h.At, rtt)}
	})
	work(t.Context(), c.client(server, rivals.Settings{Rate: 5, Concurrency: 3}), 100, 200)
	hits, peak, first := server.Hits(), 0, 0
	for last, h := range hits {
		for h.At-hits[first].At >= time.Second {
			first++
		}
		peak = max(peak, last-first+1)
	}
	return []cell{atMost("Set to 5 a second and 3 slots, a 10 s stall: most requests in a second", peak, 5)}
}
