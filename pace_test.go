package polite_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
)

func TestZeroConfigLeavesAHealthyHostAlone(t *testing.T) {
	play(t, polite.Policy{}, always(ok.After(sec)), func(r *rig) {
		r.job(150, 150)
		if _, peak := r.Open(); peak != 100 || r.Now() != 2*sec {
			r.Fatalf("peak %d, done at %v; want 100 at once and 2s", peak, r.Now())
		}
	})
}

func TestBurstIsSpentAndEarnedBack(t *testing.T) {
	play(t, polite.Policy{Rate: 2, Burst: 3}, always(ok), func(r *rig) {
		r.job(1, 4)
		time.Sleep(time.Minute - r.Now())
		r.job(4, 4)
		r.wantArrivals(0, 0, 0, 500*ms, 60*sec, 60*sec, 60*sec, 60500*ms)
	})
}

func TestJitterOnlyLengthensGaps(t *testing.T) {
	play(t, polite.Policy{Rate: 1, Jitter: sec}, always(ok), func(r *rig) {
		r.job(5, 200)
		at := r.arrivals()
		var gaps []time.Duration
		for i := range at[1:] {
			gaps = append(gaps, at[i+1]-at[i])
		}
		r.wantBetween("shortest gap", slices.Min(gaps), sec, 1200*ms)
		r.wantBetween("longest gap", slices.Max(gaps), 1800*ms, 2*sec)
	})
}

func TestRetriesAndRedirectHopsPayTokens(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, script(status(500), status(302, "Location", "/next"), ok), func(r *rig) {
		r.wantStatus(r.get(site), 200)
		r.wantArrivals(0, sec, 2*sec)
	})
}

func TestRetryKeepsItsPlace(t *testing.T) {
	play(t, polite.Policy{Rate: 1, Concurrency: 1}, script(status(500).After(rtt), ok), func(r *rig) {
		r.start(r.Context(), site+"/a")
		r.start(r.Context(), site+"/b")
		r.start(r.Context(), site+"/c")()
		r.wantPaths("/a", "/a", "/b", "/c")
	})
}

func TestCallThatLeavesCostsOthersNothing(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, always(ok), func(r *rig) {
		r.get(site)
		ctx, cancel := context.WithCancelCause(r.Context())
		leaver := r.start(ctx, site)
		stayer := r.start(r.Context(), site)
		time.Sleep(900 * ms)
		cancel(errReset)
		a := leaver()
		r.wantError(a, context.Canceled, errReset)
		r.wantBetween("the cancelled call took", a.elapsed, 900*ms, 900*ms)
		stayer()
		r.wantArrivals(0, sec)
	})
}

func TestOneHostsQueueDelaysNoOther(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, always(ok), func(r *rig) {
		r.get(site)
		waiting := r.start(r.Context(), site)
		r.get("http://other.test")
		r.get("http://site.test:8080")
		waiting()
		r.wantArrivals(0, 0, 0, sec)
	})
}

func TestSpellingsOfAHostShareItsLimit(t *testing.T) {
	for _, spellings := range [][]string{
		{"http://bücher.test", "https://BÜCHER.test.", "http://xn--bcher-kva.test:80", "https://XN--BCHER-KVA.TEST:443", "http://u:p@bücher.test:"},
		{"http://[::1]:81", "http://[0:0::1]:081"},
	} {
		play(t, polite.Policy{Rate: 1}, always(ok), func(r *rig) {
			for _, url := range spellings {
				r.wantStatus(r.get(url), 200)
			}
			r.wantGapsOf(sec)
		})
	}
}

func TestTurnAfterTheDeadlineIsRefusedAtOnce(t *testing.T) {
	play(t, polite.Policy{Rate: 1, Concurrency: 1}, always(ok), func(r *rig) {
		for range 10 {
			defer r.start(r.Context(), site)()
		}
		e := r.wantRefusal(r.getWithin(9*sec), polite.ErrRateLimited, context.DeadlineExceeded)
		r.wantBetween("RetryAt", time.Until(e.RetryAt), 10*sec, 10*sec)
		r.wantStatus(r.getWithin(10*sec+ms), 200)
	})
}

func TestFullQueueRefusesAtOnce(t *testing.T) {
	play(t, polite.Policy{Concurrency: 1, MaxQueue: 2}, always(ok.After(sec)), func(r *rig) {
		for range 3 {
			call := r.start(r.Context(), site)
			defer func() { r.wantStatus(call(), 200) }()
		}
		r.wantRefusal(r.get(site), polite.ErrQueueFull)
	})
}

func TestSlotIsFreedExactlyOnce(t *testing.T) {
	tests := []struct {
		name   string
		method string
		reply  reply
		handle func(resp *http.Response, cancel func())
		freed  time.Duration
	}{
		{"close", "GET", ok.With("x"), func(resp *http.Response, _ func()) { _, _ = resp.Body.Close(), resp.Body.Close() }, 5 * sec},
		{"EOF", "GET", ok.With("x"), func(resp *http.Response, _ func()) { _, _ = fmt.Fscan(resp.Body, new(string)) }, 5 * sec},
		{"context", "GET", ok.With("x"), func(_ *http.Response, cancel func()) { cancel() }, 5 * sec},
		{"untouched", "GET", ok.With("x"), func(*http.Response, func()) {}, 30 * sec},
		{"touched once", "GET", ok.With("xy"), func(resp *http.Response, _ func()) { _, _ = resp.Body.Read(make([]byte, 1)) }, 35 * sec},
		{"empty", "GET", ok, func(*http.Response, func()) {}, 0},
		{"HEAD", "HEAD", ok.With("x"), func(*http.Response, func()) {}, 0},
		{"101", "GET", status(101).With("x"), func(*http.Response, func()) {}, 0},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			play(t, polite.Policy{Concurrency: 1}, script(tt.reply, ok.After(50*sec)), func(r *rig) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				resp, err := r.client.Do(r.request(ctx, tt.method, site, nil))
				if err != nil {
					r.Fatal(err)
				}
				r.start(r.Context(), site)
				last := r.start(r.Context(), site)
				time.Sleep(5 * sec)
				tt.handle(resp, cancel)
				time.Sleep(35 * sec)
				_ = resp.Body.Close() // must not free a second slot
				last()
				r.wantArrivals(0, tt.freed, tt.freed+50*sec)
			})
		})
	}
}

func TestBodyStaysReadableAfterLosingItsSlot(t *testing.T) {
	play(t, polite.Policy{}, always(ok.With("patient")), func(r *rig) {
		resp, err := r.client.Get(site)
		if err != nil {
			r.Fatal(err)
		}
		defer resp.Body.Close()
		time.Sleep(time.Hour)
		var got string
		if _, err := fmt.Fscan(resp.Body, &got); err != nil || got != "patient" {
			r.Fatalf("read %q, %v", got, err)
		}
	})
}

func TestNoSlotIsHeldDuringBackoff(t *testing.T) {
	play(t, polite.Policy{Concurrency: 1}, script(status(500, "Retry-After", "10").With("oops"), ok), func(r *rig) {
		first := r.start(r.Context(), site)
		r.get(site)
		first()
		r.wantArrivals(0, 0, 10*sec)
	})
}
