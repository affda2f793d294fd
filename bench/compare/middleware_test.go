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
	"github.com/sethvargo/go-limiter/httplimit"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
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

// goLimiter has fixed windows, and gives their ends as dates.
func goLimiter(limit int, window time.Duration) http.Handler {
	store := polite.Must(memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: window, DisablePurge: true}))
	return polite.Must(httplimit.NewMiddleware(store, httplimit.IPKeyFunc())).Handle(served)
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

// idealTime is how long the job takes at exactly the limit, but for what a new server gives away at once.
func (q quotaRun) idealTime() time.Duration {
	h := q.server(q.limit, q.window)
	burst := func() (n int) {
		for serveOnce(h).StatusCode == http.StatusOK {
			n++
		}
		return n
	}
	left := q.calls - burst()
	if time.Sleep(q.window + time.Millisecond); burst() == 0 { // the window slides, so the burst is paid for
		left = q.calls
	}
	return q.window * time.Duration(left) / time.Duration(q.limit)
}

type quotaScore struct {
	pace                float64 // as a share of the ideal
	refused, allRefused float64 // percent of the calls; only the latter has those sent before the first answer
	lost                int
}

func (q quotaRun) measure(t *testing.T, seed uint64) (got quotaScore) {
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
	var refused, blind atomic.Int64
	var answered atomic.Bool
	network := testrig.BaseFunc(func(*http.Request) (*http.Response, error) {
		informed := answered.Load()
		travel()
		resp := serveOnce(h)
		travel()
		answered.Store(true)
		switch {
		case resp.StatusCode == http.StatusOK:
		case informed:
			refused.Add(1)
		default:
			blind.Add(1)
		}
		return resp, nil
	})
	began := time.Now()
	got.lost = q.calls - work(t.Context(), polite.Must(polite.NewTransport(network, polite.Config{})).Client(), workers, q.calls)
	got.pace = ideal.Seconds() / time.Since(began).Seconds()
	got.refused, got.allRefused = 100*float64(refused.Load())/float64(q.calls), 100*float64(refused.Load()+blind.Load())/float64(q.calls)
	return got
}

// go-limiter reads the runtime's clock, which synctest does not replace.
func TestGoLimiterInRealTime(t *testing.T) {
	if !testprog.IsLong() {
		t.Skip("it takes real time: set POLITE_LONG=1")
	}
	var wg sync.WaitGroup
	for seed := range uint64(3) {
		for _, run := range []quotaRun{{goLimiter, 50, time.Second, 2000}, {goLimiter, 40, 4 * time.Second, 600}} {
			wg.Go(func() {
				got := run.measure(t, seed)
				if t.Logf("%d in %v: %+v", run.limit, run.window, got); got.lost > 0 || got.pace < 0.85 {
					t.Error("want none lost, and a pace of 0.85 or more")
				}
			})
		}
	}
	wg.Wait()
}

func TestQuotaMiddleware(t *testing.T) {
	const seeds = 9
	for _, c := range []struct {
		name string
		quotaRun
		pace float64 // the least
	}{
		{"httprate", quotaRun{chiHTTPRate, 100, time.Minute, 1000}, 0.9},
		{"httprate", quotaRun{chiHTTPRate, 50, time.Second, 2000}, 0.9},
		{"httprate", quotaRun{chiHTTPRate, 30, 10 * time.Second, 1000}, 0.9},
		{"httprate", quotaRun{chiHTTPRate, 5, time.Second, 1000}, 0.85},
		{"httprate", quotaRun{chiHTTPRate, 10, time.Minute, 500}, 0.9},
		{"tollbooth", quotaRun{didipTollbooth, 12, time.Minute, 1000}, 0.85},
		{"tollbooth", quotaRun{didipTollbooth, 1, time.Second, 1000}, 0.85},
		{"tollbooth", quotaRun{didipTollbooth, 150, time.Minute, 1000}, 0.85},
		{"tollbooth", quotaRun{didipTollbooth, 20, time.Second, 2000}, 0.85},
		{"ulule", quotaRun{ululeLimiter, 100, time.Minute, 1000}, 0.85},
		{"ulule", quotaRun{ululeLimiter, 1, time.Second, 500}, 0.85},
		{"ulule", quotaRun{ululeLimiter, 5, time.Second, 1000}, 0.85},
		{"ulule", quotaRun{ululeLimiter, 50, time.Second, 2000}, 0.85},
		{"ulule", quotaRun{ululeLimiter, 20, 5 * time.Second, 1000}, 0.85},
		{"throttled, burst 1", quotaRun{throttledGCRA(1), 5, time.Second, 1000}, 0.85},
		{"throttled, burst 2", quotaRun{throttledGCRA(2), 3, time.Second, 1000}, 0.85},
		{"throttled, burst 5", quotaRun{throttledGCRA(5), 4, time.Second, 1000}, 0.85},
		{"throttled, burst 6", quotaRun{throttledGCRA(6), 20, time.Minute, 1000}, 0.85},
		{"throttled, burst 10", quotaRun{throttledGCRA(10), 50, time.Second, 2000}, 0.85},
		{"throttled, burst 100", quotaRun{throttledGCRA(100), 100, time.Minute, 1000}, 0.85},
	} {
		t.Run(fmt.Sprintf("%s, %d in %v", c.name, c.limit, c.window), func(t *testing.T) {
			var paces, refused, all []float64
			for seed := range uint64(seeds) {
				var got quotaScore
				synctest.Test(t, func(t *testing.T) { got = c.measure(t, seed) })
				if got.lost > 0 || got.pace < c.pace || got.refused >= 3 {
					t.Errorf("seed %d: %+v; want none lost, a pace of %.2f or more and under 3%% refused", seed, got, c.pace)
				}
				paces, refused, all = append(paces, got.pace), append(refused, got.refused), append(all, got.allRefused)
			}
			slices.Sort(paces)
			slices.Sort(all)
			t.Logf("pace %.2f, at worst %.2f; refused %.1f%%, at worst %.1f%%; after the first answer, at worst %.1f%%",
				paces[seeds/2], paces[0], all[seeds/2], all[seeds-1], slices.Max(refused))
		})
	}
}
