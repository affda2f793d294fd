package polite_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
)

// These are whole scenarios. The files beside this one take one promise each.

func TestDeadHostGetsFiveHitsAndItsLastAnswerIsReturned(t *testing.T) {
	down := func(h hit) reply { return status(503).With(fmt.Sprint("down ", h.N)).After(rtt) }
	play(t, polite.Policy{}, down, func(r *rig) {
		a := r.get(site)
		r.wantStatus(a, 503)
		r.wantHits(5)
		if a.body != "down 5" {
			r.Fatalf("body %q, want the last one", a.body)
		}
	})
}

// outage answers 503 from one time to another.
func outage(from, to time.Duration) testserver.Handler {
	return func(h hit) reply {
		if from <= h.At && h.At < to {
			return status(503).After(rtt)
		}
		return ok.After(rtt)
	}
}

func TestLongOutageCostsFewHitsAndEndsPromptly(t *testing.T) {
	const end = 10 * time.Minute
	play(t, polite.Policy{Concurrency: 3}, outage(0, end), func(r *rig) {
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				for r.get(site).status != 200 && r.Now() < 2*end {
					time.Sleep(sec)
				}
			})
		}
		wg.Wait()
		r.Logf("%d hits in the outage; all served %v after it", r.count(503), r.Now()-end)
		if r.count(503) > 35 || r.count(200) != 100 {
			r.Errorf("%d hits in the outage and %d after it, want at most 35 and 100", r.count(503), r.count(200))
		}
		r.wantBetween("last served after the outage", r.Now()-end, 0, 70*sec)
	})
}

func TestShortOutageLosesFewCalls(t *testing.T) {
	for _, length := range []time.Duration{15 * sec, 55 * sec} {
		play(t, polite.Policy{}, outage(11*sec, 11*sec+length), func(r *rig) {
			lost := r.job(10, 10_000)
			r.Logf("outage of %v: %d lost, %d hits in it", length, lost, r.count(503))
			if lost > 10 || r.count(503) == 0 {
				r.Errorf("outage of %v: %d calls lost, want at most 10", length, lost)
			}
		})
	}
}

func TestShortOutageOfAPacedHostLosesNoCall(t *testing.T) {
	for _, rate := range []polite.Rate{0.5, 2, 10} {
		play(t, polite.Policy{Rate: rate}, outage(11*sec, 31*sec), func(r *rig) {
			if lost := r.job(20, 400); lost > 0 || r.count(503) == 0 {
				r.Errorf("rate %v: %d calls lost and %d hits in the outage, want none lost", rate, lost, r.count(503))
			}
		})
	}
}

func TestFailingCallYieldsOnlySoLong(t *testing.T) {
	for _, tt := range []struct{ deadline, thirdAttempt time.Duration }{{time.Hour, 7 * sec}, {4500 * time.Millisecond, 4 * sec}} {
		handler := func(h hit) reply {
			if h.Path != "/first" {
				return status(408) // which says nothing of the host's health
			}
			return status(503)
		}
		play(t, polite.Policy{Rate: 1, Retry: polite.Retry{Attempts: 3}}, handler, func(r *rig) {
			ctx, cancel := context.WithTimeout(r.Context(), tt.deadline)
			defer cancel()
			first := r.start(ctx, site+"/first")
			for range 20 {
				defer r.start(r.Context(), site)()
			}
			r.wantStatus(first(), 503)
			r.wantBetween("the third attempt", r.Now(), tt.thirdAttempt, tt.thirdAttempt)
		})
	}
}

func TestFailingCallWithADeadlineKeepsTheLastSlot(t *testing.T) {
	p := polite.Policy{Concurrency: 1, Retry: polite.Retry{BaseDelay: time.Millisecond}}
	neutral := status(408).After(sec)
	play(t, p, script(status(502).After(sec), neutral, status(502), neutral, ok.After(sec), ok.After(time.Minute/2)), func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*sec)
		defer cancel()
		first := r.start(ctx, site)
		for range 4 {
			defer r.start(polite.WithOverride(r.Context(), polite.Override{Attempts: 1}), site)()
		}
		r.wantStatus(first(), 200)
	})
}

func TestFlakyHostServesNearlyAllCalls(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	flaky := func(hit) reply {
		if dice.Float64() < 0.2 {
			return status(502).After(rtt)
		}
		return ok.After(rtt)
	}
	play(t, polite.Policy{}, flaky, func(r *rig) {
		lost := r.job(10, 10_000)
		r.Logf("%d of 10000 lost", lost)
		if lost > 100 {
			r.Errorf("%d of 10000 calls lost, want at most 1%%", lost)
		}
	})
}

func TestPaceHoldsThroughStallPauseAndCancellations(t *testing.T) {
	handler := func(h hit) reply {
		switch {
		case h.At >= 2*sec && h.At < 12*sec: // all who come now are answered together
			return ok.With("late").After(12*sec - h.At)
		case h.N == 40:
			return status(429, "Retry-After", "5").With("slow down")
		}
		return ok.With("fine").After(rtt)
	}
	play(t, polite.Policy{Rate: 5, Concurrency: 3}, handler, func(r *rig) {
		var wg sync.WaitGroup
		ctx, cancel := context.WithCancel(r.Context())
		for i := range 600 {
			if i%6 == 0 || i < 80 {
				wg.Go(func() { r.wantStatus(r.get(site), 200) })
			} else {
				wg.Go(func() { r.getCtx(ctx, site) })
			}
			synctest.Wait()
		}
		for range 66 { // which makes 500 that cancel
			wg.Go(func() { r.getCtx(ctx, site) })
		}
		time.Sleep(25*sec + 50*ms)
		cancel()
		wg.Wait()

		r.wantHits(167)
		r.wantGapsOf(200 * ms)
		if _, peak := r.Open(); peak != 3 {
			r.Errorf("%d bodies were open at once, want 3", peak)
		}
		at := r.arrivals()
		r.wantBetween("the last 100 requests took", at[166]-at[66], 20*sec, 20*sec)
	})
}

func TestThousandGoroutinesGetThroughAHundredAMinute(t *testing.T) {
	var window, used int
	limited := func(h hit) reply {
		if w := int(h.At / time.Minute); w != window {
			window, used = w, 0
		}
		if used++; used > 100 {
			wait := math.Ceil((time.Minute - h.At%time.Minute).Seconds())
			return status(429, "Retry-After", fmt.Sprint(wait)).After(rtt)
		}
		return ok.After(rtt)
	}
	play(t, polite.Policy{}, limited, func(r *rig) {
		lost := r.job(1000, 1000)
		r.Logf("%d refused, done in %v", r.count(429), r.Now())
		if lost != 0 {
			r.Errorf("%d calls lost", lost)
		}
		hits := r.Hits()
		for _, told := range hits {
			seconds, _ := strconv.Atoi(told.Reply.Header.Get("Retry-After"))
			for _, h := range hits {
				if heard := told.At + rtt; h.At > heard && h.At < heard+time.Duration(seconds)*sec {
					r.Fatalf("a request at %v, inside the %d s asked for at %v", h.At, seconds, heard)
				}
			}
		}
	})
}

func TestDayLongRetryAfterReturnsAtOnceAndPausesTheHost(t *testing.T) {
	play(t, polite.Policy{}, script(status(429, "Retry-After", "86400").With("tomorrow"), ok), func(r *rig) {
		a := r.get(site)
		r.wantStatus(a, 429)
		if a.elapsed != 0 || a.body != "tomorrow" {
			r.Fatalf("got %q after %v, want the server's body at once", a.body, a.elapsed)
		}
		e := r.wantRefusal(r.get(site), polite.ErrPaused)
		r.wantHits(1)
		r.wantBetween("RetryAt, which MaxPause caps", time.Until(e.RetryAt), time.Hour, time.Hour)

		time.Sleep(time.Until(e.RetryAt))
		r.wantStatus(r.get(site), 200)
	})
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestMillionHostsKeepMemoryBoundedAndForgetNoPause(t *testing.T) {
	const maxHosts, pausedEvery = 10_000, 5_000
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // collecting a small heap often is most of the time
	hosts := 1_000_000
	if testprog.IsRace() {
		hosts = 100_000 // a million take it minutes
	}
	synctest.Test(t, func(t *testing.T) {
		var refuse bool
		var hits int
		base := baseFunc(func(*http.Request) (*http.Response, error) {
			if hits++; refuse {
				return &http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {"3000"}}}, nil
			}
			return &http.Response{StatusCode: 200}, nil
		})
		before := heapInUse()
		transport := polite.Must(polite.NewTransport(base, polite.Config{MaxHosts: maxHosts, Default: polite.Policy{Rate: 1}}))
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, site, nil)
		call := func(n int) error {
			req.URL.Host = "host-" + strconv.Itoa(n) + ".example.com"
			_, err := transport.RoundTrip(req)
			return err
		}
		for n := range hosts {
			refuse = n%pausedEvery == 0
			if err := call(n); err != nil {
				t.Fatal(err)
			}
		}
		time.Sleep(time.Minute) // under -race, pools drop timers at random, which stay until they have run out
		perHost := (heapInUse() - before) / maxHosts
		t.Logf("%d bytes a retained host", perHost)
		if perHost > 2048 {
			t.Errorf("%d bytes a retained host, want at most 2 KiB", perHost)
		}
		for n := 0; n < hosts; n += pausedEvery {
			if err := call(n); !errors.Is(err, polite.ErrPaused) {
				t.Fatalf("host %d: %v, want ErrPaused", n, err)
			}
		}
		if hits != hosts {
			t.Errorf("%d hits, want %d", hits, hosts)
		}
	})
}
