package compare

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/didip/tollbooth/v8"
	"github.com/go-chi/httprate"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testrig"
)

// A quotaMiddleware returns a server that allows limit requests in a window, and sends quota headers.
type quotaMiddleware func(limit int, window time.Duration) http.Handler

var served = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

// chiHTTPRate weighs the last window's count into this one's, and rounds its reset down.
func chiHTTPRate(limit int, window time.Duration) http.Handler {
	return httprate.NewRateLimiter(limit, window).Handler(served)
}

// didipTollbooth is a token bucket whose reset is always one second.
func didipTollbooth(limit int, window time.Duration) http.Handler {
	return tollbooth.HTTPMiddleware(tollbooth.NewLimiter(float64(limit)/window.Seconds(), nil))(served)
}

// ululeLimiter starts a window at the first request after the last one ended, and rounds its reset down.
func ululeLimiter(limit int, window time.Duration) http.Handler {
	store := memory.NewStoreWithOptions(ulule.StoreOptions{})
	return stdlib.NewMiddleware(ulule.New(store, ulule.Rate{Period: window, Limit: int64(limit)})).Handler(served)
}

// throttledGCRA is a bucket whose limit is its burst, and whose reset is when it is full again.
func throttledGCRA(burst int) quotaMiddleware {
	return func(limit int, window time.Duration) http.Handler {
		quota := throttled.RateQuota{MaxRate: throttled.PerDuration(limit, window), MaxBurst: burst - 1}
		limiter := polite.Must(throttled.NewGCRARateLimiterCtx(polite.Must(memstore.NewCtx(0)), quota))
		return (&throttled.HTTPRateLimiterCtx{RateLimiter: limiter}).RateLimit(served)
	}
}

func serveOnce(h http.Handler) *http.Response {
	w := httptest.NewRecorder()
	w.Header().Set("Date", time.Now().UTC().Format(http.TimeFormat)) // as net/http does
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w.Result()
}

// A quotaRun is one job against a middleware. Its seed decides the workers, the round trips and when the server starts.
type quotaRun struct {
	server quotaMiddleware
	limit  int
	window time.Duration
	calls  int
}

// idealTime is how long the job takes at exactly the limit, after what a new server accepts at once.
func (q quotaRun) idealTime() time.Duration {
	h, left := q.server(q.limit, q.window), q.calls
	for serveOnce(h).StatusCode == http.StatusOK {
		left--
	}
	return q.window * time.Duration(left) / time.Duration(q.limit)
}

func (q quotaRun) measure(t *testing.T, seed uint64) (pace, refusedShare float64, lost int) {
	dice := rand.New(rand.NewPCG(seed, 1))
	workers, oneWay := []int{8, 20, 40}[seed%3], time.Duration(5+dice.IntN(25))*time.Millisecond
	time.Sleep(time.Duration(dice.Int64N(int64(q.window))))
	ideal, h := q.idealTime(), q.server(q.limit, q.window)
	var mu sync.Mutex
	travel := func() {
		mu.Lock()
		d := oneWay + time.Duration(dice.Int64N(int64(oneWay/2)))
		mu.Unlock()
		time.Sleep(d)
	}
	var refused atomic.Int64
	network := testrig.BaseFunc(func(*http.Request) (*http.Response, error) {
		travel()
		resp := serveOnce(h)
		travel()
		if resp.StatusCode != http.StatusOK {
			refused.Add(1)
		}
		return resp, nil
	})
	began := time.Now()
	lost = q.calls - work(t.Context(), polite.Must(polite.NewTransport(network, polite.Config{})).Client(), workers, q.calls)
	return ideal.Seconds() / time.Since(began).Seconds(), float64(refused.Load()) / float64(q.calls), lost
}

func TestQuotaMiddleware(t *testing.T) {
	const seeds = 9
	for _, c := range []struct {
		name string
		quotaRun
		pace, refused float64 // the least and the most
	}{
		{"httprate", quotaRun{chiHTTPRate, 100, time.Minute, 1000}, 0.9, 0.05},
		{"httprate", quotaRun{chiHTTPRate, 50, time.Second, 2000}, 0.9, 0.05},
		{"httprate", quotaRun{chiHTTPRate, 30, 10 * time.Second, 1000}, 0.9, 0.05},
		{"httprate", quotaRun{chiHTTPRate, 5, time.Second, 1000}, 0.85, 0.05},
		{"httprate", quotaRun{chiHTTPRate, 10, time.Minute, 500}, 0.9, 0.1},
		{"tollbooth", quotaRun{didipTollbooth, 12, time.Minute, 1000}, 0.85, 0.03},
		{"tollbooth", quotaRun{didipTollbooth, 1, time.Second, 1000}, 0.85, 0.1},
		{"tollbooth", quotaRun{didipTollbooth, 150, time.Minute, 1000}, 0.85, 0.1},
		{"tollbooth", quotaRun{didipTollbooth, 20, time.Second, 2000}, 0.85, 0.1},
		{"ulule", quotaRun{ululeLimiter, 100, time.Minute, 1000}, 0.85, 0.1},
		{"ulule", quotaRun{ululeLimiter, 1, time.Second, 500}, 0.85, 0.1},
		{"ulule", quotaRun{ululeLimiter, 5, time.Second, 1000}, 0.85, 0.1},
		{"ulule", quotaRun{ululeLimiter, 50, time.Second, 2000}, 0.85, 0.1},
		{"ulule", quotaRun{ululeLimiter, 20, 5 * time.Second, 1000}, 0.85, 0.1},
		{"throttled, burst 1", quotaRun{throttledGCRA(1), 5, time.Second, 1000}, 0.85, 0.1},
		{"throttled, burst 2", quotaRun{throttledGCRA(2), 3, time.Second, 1000}, 0.85, 0.1},
		{"throttled, burst 5", quotaRun{throttledGCRA(5), 4, time.Second, 1000}, 0.85, 0.1},
		{"throttled, burst 6", quotaRun{throttledGCRA(6), 20, time.Minute, 1000}, 0.85, 0.1},
		{"throttled, burst 10", quotaRun{throttledGCRA(10), 50, time.Second, 2000}, 0.85, 0.1},
		{"throttled, burst 100", quotaRun{throttledGCRA(100), 100, time.Minute, 1000}, 0.85, 0.1},
	} {
		t.Run(fmt.Sprintf("%s, %d in %v", c.name, c.limit, c.window), func(t *testing.T) {
			var paces, refusals [seeds]float64
			for seed := range uint64(seeds) {
				var lost int
				synctest.Test(t, func(t *testing.T) { paces[seed], refusals[seed], lost = c.measure(t, seed) })
				if lost > 0 {
					t.Errorf("seed %d: %d calls are lost", seed, lost)
				}
			}
			slices.Sort(paces[:])
			slices.Sort(refusals[:])
			t.Logf("pace %.2f, at worst %.2f; refused %.1f%%, at worst %.1f%%", paces[seeds/2], paces[0], 100*refusals[seeds/2], 100*refusals[seeds-1])
			if paces[0] < c.pace || refusals[seeds-1] > c.refused {
				t.Errorf("want a pace of %.2f or more, and at most %.0f%% refused", c.pace, 100*c.refused)
			}
		})
	}
}
