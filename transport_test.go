package polite_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
)

// These are whole scenarios. The files beside this one take one promise each.

func TestDeadHostGetsFiveHitsAndItsLastAnswerIsReturned(t *testing.T) {
	down := func(h Hit) Reply { return Status(503).With(fmt.Sprint("down ", h.N)).After(RTT) }
	Play(t, polite.Policy{}, down, func(r *Rig) {
		a := r.Get(Site)
		r.WantStatus(a, 503)
		r.WantHits(5)
		if a.Body != "down 5" {
			r.Fatalf("body %q, want the last one", a.Body)
		}
	})
}

func TestHostWithNothingBut503sGetsNoMoreRequestsForAdaptive(t *testing.T) {
	down := func(h Hit) Reply { return Status(503).After(RTT + time.Duration(h.N)*time.Microsecond) } // no two at one instant
	hits := func(p polite.Policy, workers int) (n int) {
		p.Retry.Backoff = func(base, _ time.Duration, _ int, _ *http.Response) time.Duration { return base } // no jitter, so counts compare
		Play(t, p, down, func(r *Rig) {
			r.Job(workers, 1000)
			n = len(r.Hits())
		})
		return n
	}
	for _, slots := range []int{3, 100} {
		for _, workers := range []int{1, 16, 100} {
			on, off := hits(polite.Policy{Concurrency: slots}, workers), hits(polite.Policy{Concurrency: slots, Adaptive: polite.Off}, workers)
			if on > off {
				t.Errorf("%d workers and %d slots: %d requests, want at most the %d of Adaptive Off", workers, slots, on, off)
			}
		}
	}
}

func TestLongOutageCostsFewHitsAndEndsPromptly(t *testing.T) {
	const end = 10 * time.Minute
	Play(t, polite.Policy{Concurrency: 3}, Outage(0, end), func(r *Rig) {
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				for r.Get(Site).Status != 200 && r.Now() < 2*end {
					time.Sleep(Sec)
				}
			})
		}
		wg.Wait()
		r.Logf("%d hits in the outage; all served %v after it", r.Count(503), r.Now()-end)
		if r.Count(503) > 35 || r.Count(200) != 100 {
			r.Errorf("%d hits in the outage and %d after it, want at most 35 and 100", r.Count(503), r.Count(200))
		}
		r.WantBetween("last served after the outage", r.Now()-end, 0, 70*Sec)
	})
}

func TestShortOutageLosesFewCalls(t *testing.T) {
	for _, length := range []time.Duration{15 * Sec, 55 * Sec} {
		Play(t, polite.Policy{}, Outage(11*Sec, 11*Sec+length), func(r *Rig) {
			lost := r.Job(10, 10_000)
			r.Logf("outage of %v: %d lost, %d hits in it", length, lost, r.Count(503))
			if lost > 10 || r.Count(503) == 0 {
				r.Errorf("outage of %v: %d calls lost, want at most 10", length, lost)
			}
		})
	}
}

func TestShortOutageOfAPacedHostLosesNoCall(t *testing.T) {
	for _, rate := range []polite.Rate{0.5, 2, 10} {
		Play(t, polite.Policy{Rate: rate}, Outage(11*Sec, 31*Sec), func(r *Rig) {
			if lost := r.Job(20, 400); lost > 0 || r.Count(503) == 0 {
				r.Errorf("rate %v: %d calls lost and %d hits in the outage, want none lost", rate, lost, r.Count(503))
			}
		})
	}
}

func TestFailingCallYieldsOnlySoLong(t *testing.T) {
	for _, tt := range []struct{ deadline, thirdAttempt time.Duration }{{time.Hour, 7 * Sec}, {4500 * time.Millisecond, 4 * Sec}} {
		handler := func(h Hit) Reply {
			if h.Path != "/first" {
				return Status(408) // which says nothing of the host's health
			}
			return Status(503)
		}
		Play(t, polite.Policy{Rate: 1, Retry: polite.Retry{Attempts: 3}}, handler, func(r *Rig) {
			ctx, cancel := context.WithTimeout(r.Context(), tt.deadline)
			defer cancel()
			first := r.Start(ctx, Site+"/first")
			for range 20 {
				defer r.Start(r.Context(), Site)()
			}
			r.WantStatus(first(), 503)
			r.WantBetween("the third attempt", r.Now(), tt.thirdAttempt, tt.thirdAttempt)
		})
	}
}

func TestFailingCallWithADeadlineKeepsTheLastSlot(t *testing.T) {
	p := polite.Policy{Concurrency: 1, Retry: polite.Retry{BaseDelay: time.Millisecond}}
	neutral := Status(408).After(Sec)
	Play(t, p, Script(Status(502).After(Sec), neutral, Status(502), neutral, OK.After(Sec), OK.After(time.Minute/2)), func(r *Rig) {
		ctx, cancel := context.WithTimeout(r.Context(), 5*Sec)
		defer cancel()
		first := r.Start(ctx, Site)
		for range 4 {
			defer r.Start(polite.WithOverride(r.Context(), polite.Override{Attempts: 1}), Site)()
		}
		r.WantStatus(first(), 200)
	})
}

func TestFlakyHostServesNearlyAllCalls(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	flaky := func(Hit) Reply {
		if dice.Float64() < 0.2 {
			return Status(502).After(RTT)
		}
		return OK.After(RTT)
	}
	Play(t, polite.Policy{}, flaky, func(r *Rig) {
		lost := r.Job(10, 10_000)
		r.Logf("%d of 10000 lost", lost)
		if lost > 100 {
			r.Errorf("%d of 10000 calls lost, want at most 1%%", lost)
		}
	})
}

func TestPaceHoldsThroughStallPauseAndCancellations(t *testing.T) {
	handler := func(h Hit) Reply {
		switch {
		case h.At >= 2*Sec && h.At < 12*Sec: // all who come now are answered together
			return OK.With("late").After(12*Sec - h.At)
		case h.N == 40:
			return Status(429, "Retry-After", "5").With("slow down")
		}
		return OK.With("fine").After(RTT)
	}
	Play(t, polite.Policy{Rate: 5, Concurrency: 3}, handler, func(r *Rig) {
		var wg sync.WaitGroup
		ctx, cancel := context.WithCancel(r.Context())
		for i := range 600 {
			if i%6 == 0 || i < 80 {
				wg.Go(func() { r.WantStatus(r.Get(Site), 200) })
			} else {
				wg.Go(func() { r.GetCtx(ctx, Site) })
			}
			synctest.Wait()
		}
		for range 66 { // which makes 500 that cancel
			wg.Go(func() { r.GetCtx(ctx, Site) })
		}
		time.Sleep(25*Sec + 50*Ms)
		cancel()
		wg.Wait()

		r.WantHits(167)
		r.WantGapsOf(200 * Ms)
		if _, peak := r.Open(); peak != 3 {
			r.Errorf("%d bodies were open at once, want 3", peak)
		}
		at := r.Arrivals()
		r.WantBetween("the last 100 requests took", at[166]-at[66], 20*Sec, 20*Sec)
	})
}

func TestThousandGoroutinesGetThroughAHundredAMinute(t *testing.T) {
	var window, used int
	limited := func(h Hit) Reply {
		if w := int(h.At / time.Minute); w != window {
			window, used = w, 0
		}
		if used++; used > 100 {
			wait := math.Ceil((time.Minute - h.At%time.Minute).Seconds())
			return Status(429, "Retry-After", fmt.Sprint(wait)).After(RTT)
		}
		return OK.After(RTT)
	}
	Play(t, polite.Policy{}, limited, func(r *Rig) {
		lost := r.Job(1000, 1000)
		r.Logf("%d refused, done in %v", r.Count(429), r.Now())
		if lost != 0 {
			r.Errorf("%d calls lost", lost)
		}
		hits := r.Hits()
		for _, told := range hits {
			seconds, _ := strconv.Atoi(told.Reply.Header.Get("Retry-After"))
			for _, h := range hits {
				if heard := told.At + RTT; h.At > heard && h.At < heard+time.Duration(seconds)*Sec {
					r.Fatalf("a request at %v, inside the %d s asked for at %v", h.At, seconds, heard)
				}
			}
		}
	})
}

func TestDayLongRetryAfterReturnsAtOnceAndPausesTheHost(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(429, "Retry-After", "86400").With("tomorrow"), OK), func(r *Rig) {
		a := r.Get(Site)
		r.WantStatus(a, 429)
		if a.Elapsed != 0 || a.Body != "tomorrow" {
			r.Fatalf("got %q after %v, want the server's body at once", a.Body, a.Elapsed)
		}
		e := r.WantRefusal(r.Get(Site), polite.ErrPaused)
		r.WantHits(1)
		r.WantBetween("RetryAt, which MaxPause caps", time.Until(e.RetryAt), time.Hour, time.Hour)

		time.Sleep(time.Until(e.RetryAt))
		r.WantStatus(r.Get(Site), 200)
	})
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
		base := BaseFunc(func(*http.Request) (*http.Response, error) {
			if hits++; refuse {
				return &http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {"3000"}}}, nil
			}
			return &http.Response{StatusCode: 200}, nil
		})
		before := HeapInUse()
		transport := polite.Must(polite.NewTransport(base, polite.Config{MaxHosts: maxHosts, Default: polite.Policy{Rate: 1}}))
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, Site, nil)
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
		perHost := (HeapInUse() - before) / maxHosts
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
