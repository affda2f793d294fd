package transport_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// paceOf returns the share of a limit that a backlog of calls with the given costs uses, after its first burst.
func paceOf(t *testing.T, l polite.Limit, windows int64, latency time.Duration, cost func(n int) int64) (pace float64) {
	p := limitedTo(l, polite.Limit{Max: 1e9, Window: 30 * Day}, polite.Limit{Max: 5000, Scope: polite.PerClient})
	p.Concurrency, p.MaxWait = polite.Off, polite.Off
	costOf := func(path string) int64 { return cost(polite.Must(strconv.Atoi(path[1:]))) }
	p.Cost = func(req *http.Request) polite.Cost { return tokens(costOf(req.URL.Path)) }
	Play(t, p, Always(OK.After(latency)), func(r *Rig) {
		first := max(l.Burst, map[bool]int64{true: l.Max}[l.Burst == 0])
		calls, total := 0, int64(0)
		for ; total <= first+(windows-1)*l.Max; calls++ { // so that the last one opens a window
			total += cost(calls)
		}
		r.JobOver(min(calls, 600), calls, func(n int) string { return fmt.Sprint(Site, "/", n) })
		r.WantHits(calls)
		ideal := float64(windows) * l.Window.Seconds()
		if l.Burst > 0 || l.Unit != "" {
			ideal = float64(total-first) / float64(l.Max) * l.Window.Seconds()
		}
		pace = ideal / r.Arrivals()[calls-1].Seconds()
	})
	return pace
}

func TestBacklogUsesTheTightestLimit(t *testing.T) {
	for _, l := range []polite.Limit{
		{Max: 1, Window: Sec}, {Max: 50, Window: Sec}, {Max: 300, Window: Sec}, {Max: 20, Window: 10 * Sec},
		{Max: 200, Window: time.Minute}, {Max: 200, Window: Day}, {Max: 50, Window: Sec, Burst: 10},
	} {
		for _, latency := range []time.Duration{RTT, 500 * Ms, 1500 * Ms} {
			pace := paceOf(t, l, 10, latency, func(int) int64 { return 1 })
			least := 0.95
			if latency > l.Window && l.Burst == 0 { // no answer comes in time to shorten the margin of 65ms
				least = 0.93
			}
			if t.Logf("%v, burst %d, answers in %v: %.3f", l, l.Burst, latency, pace); pace < least || pace > 1.001 {
				t.Errorf("want %v to 1", least)
			}
		}
	}
}

func TestBacklogOfMixedCostsUsesTheTightestLimit(t *testing.T) {
	rnd, costs := rand.New(rand.NewPCG(1, 1)), make([]int64, 3000)
	for i := range costs {
		costs[i] = 50 + rnd.Int64N(400)
		if rnd.IntN(5) == 0 {
			costs[i] = 1000 + rnd.Int64N(3000)
		}
	}
	for _, l := range []polite.Limit{
		{Max: 30_000, Window: time.Minute}, {Max: 30_000, Window: Sec}, {Max: 30_000, Window: time.Minute, Burst: 30_000},
	} {
		l.Unit = "tokens"
		pace := paceOf(t, l, 40, 500*Ms, func(n int) int64 { return costs[n] })
		if t.Logf("%v, burst %d: %.3f", l, l.Burst, pace); pace < 0.9 || pace > 1.001 {
			t.Error("want 0.9 to 1")
		}
	}
}

var windowKinds = map[string]func(int, time.Duration) testserver.Limit{"fixed": testserver.FixedWindow, "sliding": testserver.SlidingWindow}

func upTo50ms(seed uint64) func() time.Duration {
	var mu sync.Mutex
	rnd := rand.New(rand.NewPCG(seed, 1))
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Duration(rnd.Int64N(int64(50 * Ms)))
	}
}

func TestWindowHoldsWhereRequestsArrive(t *testing.T) {
	for kind, window := range windowKinds {
		for _, n := range []int{5, 50, 300} {
			for _, handshake := range []time.Duration{0, 300 * Ms} {
				synctest.Test(t, func(t *testing.T) {
					server, delay := testserver.New(window(n, Sec).Handler(0, false)), upTo50ms(uint64(n))
					var sent atomic.Int64
					network := BaseFunc(func(req *http.Request) (*http.Response, error) {
						trace := httptrace.ContextClientTrace(req.Context())
						trace.GetConn(req.URL.Host)
						reused := sent.Add(1) > int64(n)
						if !reused {
							time.Sleep(handshake)
						}
						trace.GotConn(httptrace.GotConnInfo{Reused: reused})
						time.Sleep(delay())
						defer time.Sleep(delay()) // the way back
						return server.RoundTrip(req)
					})
					p := limitedTo(polite.Limit{Max: int64(n), Window: Sec})
					p.Retry, p.Concurrency = Once, polite.Off
					r := &Rig{T: t, Server: server, Client: polite.Must(polite.NewTransport(network, polite.Config{Default: p})).Client()}
					if lost := r.Job(n, 12*n); lost > 0 {
						t.Errorf("a %s window of %d, with handshakes of %v, refused %d calls", kind, n, handshake, lost)
					}
				})
			}
		}
	}
}

// A busy machine adds delays of its own. So a refusal is excused if it comes within two windows of one above 60ms.
func TestWindowHoldsOverRealSockets(t *testing.T) {
	const n = 20
	windows := 3
	if testprog.IsLong() {
		windows = 20
	}
	story := func(t *testing.T, protocol Protocol, limit testserver.Limit) {
		var mu sync.Mutex
		var connected sync.Map // by path
		var stalled time.Time
		delay, began, excused := upTo50ms(1), time.Now(), 0
		w := OverSocket(t, protocol, func(_ http.ResponseWriter, req *http.Request) {
			time.Sleep(delay())
			mu.Lock()
			defer mu.Unlock()
			if at, _ := connected.Load(req.URL.Path); time.Since(at.(time.Time)) > 60*Ms {
				stalled = time.Now()
			}
			switch {
			case limit(time.Since(began)) == 0:
			case time.Since(stalled) < 2*Sec:
				excused++
			default:
				t.Errorf("refused after %v", time.Since(began))
			}
		})
		client := w.Client(limitedTo(polite.Limit{Max: n, Window: Sec}))
		var wg sync.WaitGroup
		for i := range windows*n + 1 {
			req := w.Get(fmt.Sprint("/", i))
			trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(req.URL.Path, time.Now()) }}
			wg.Go(func() {
				if _, err := FetchAll(client, req.WithContext(httptrace.WithClientTrace(req.Context(), trace))); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		t.Logf("pace %.3f, %d refusals excused", float64(windows)/time.Since(began).Seconds(), excused)
	}
	var wg sync.WaitGroup
	for kind, window := range windowKinds {
		wg.Go(func() {
			t.Run(kind, func(t *testing.T) { OnBothProtocols(t, func(t *testing.T, p Protocol) { story(t, p, window(n, Sec)) }) })
		})
	}
	wg.Wait()
}

func TestMillionADayTakesUnderFourKiB(t *testing.T) {
	const hosts, steps = 100, 400
	heapWith := func(limits ...polite.Limit) (used int64) {
		synctest.Test(t, func(t *testing.T) {
			before := HeapInUse()
			base := BaseFunc(func(req *http.Request) (*http.Response, error) { return ownAnswer(req, 200) })
			rt := polite.Must(polite.NewTransport(base, polite.Config{Default: limitedTo(limits...)}))
			r := &Rig{T: t, Client: rt.Client()}
			for range steps { // each call stands for 5,000, over two days
				for n := range hosts {
					r.GetCtx(costing(r.Context(), 4900), fmt.Sprintf("http://host-%d.test", n))
				}
				time.Sleep(2 * Day / steps)
			}
			used = (HeapInUse() - before) / hosts
			if total := rt.Stats().Total; total.Attempts != hosts*steps {
				t.Fatalf("%d attempts were made", total.Attempts)
			}
		})
		return used
	}
	added := heapWith(polite.Limit{Max: 1e6, Window: Day, Unit: "tokens"}) - heapWith()
	if t.Logf("%d bytes a limit", added); added >= 4096 {
		t.Error("want under 4 KiB")
	}
}
