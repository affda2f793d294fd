package transport_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestZeroConfigLeavesAHealthyHostAlone(t *testing.T) {
	Play(t, polite.Policy{}, Always(OK.After(Sec)), func(r *Rig) {
		r.Job(150, 150)
		if _, peak := r.Open(); peak != 100 || r.Now() != 2*Sec {
			r.Fatalf("peak %d, done at %v; want 100 at once and 2s", peak, r.Now())
		}
	})
}

func TestBurstIsSpentAndEarnedBack(t *testing.T) {
	Play(t, polite.Policy{Rate: 2, Burst: 3}, Always(OK), func(r *Rig) {
		r.Job(1, 4)
		time.Sleep(time.Minute - r.Now())
		r.Job(4, 4)
		r.WantArrivals(0, 0, 0, 500*Ms, 60*Sec, 60*Sec, 60*Sec, 60500*Ms)
	})
}

func TestJitterOnlyLengthensGaps(t *testing.T) {
	Play(t, polite.Policy{Rate: 1, Jitter: Sec}, Always(OK), func(r *Rig) {
		r.Job(5, 200)
		at := r.Arrivals()
		var gaps []time.Duration
		for i := range at[1:] {
			gaps = append(gaps, at[i+1]-at[i])
		}
		r.WantBetween("shortest gap", slices.Min(gaps), Sec, 1200*Ms)
		r.WantBetween("longest gap", slices.Max(gaps), 1800*Ms, 2*Sec)
	})
}

func TestRetriesAndRedirectHopsPayTokens(t *testing.T) {
	Play(t, polite.Policy{Rate: 1}, Script(Status(500), Status(302, "Location", "/next"), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site), 200)
		r.WantArrivals(0, Sec, 2*Sec)
	})
}

func TestRetryKeepsItsPlace(t *testing.T) {
	Play(t, polite.Policy{Rate: 1, Concurrency: 1}, Script(Status(500).After(RTT), OK), func(r *Rig) {
		r.Start(r.Context(), Site+"/a")
		r.Start(r.Context(), Site+"/b")
		r.Start(r.Context(), Site+"/c")()
		r.WantPaths("/a", "/a", "/b", "/c")
	})
}

func TestCallThatLeavesCostsOthersNothing(t *testing.T) {
	Play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		r.Get(Site)
		ctx, cancel := context.WithCancelCause(r.Context())
		leaver := r.Start(ctx, Site)
		stayer := r.Start(r.Context(), Site)
		time.Sleep(900 * Ms)
		cancel(ErrReset)
		a := leaver()
		r.WantError(a, context.Canceled, ErrReset)
		r.WantBetween("the cancelled call took", a.Elapsed, 900*Ms, 900*Ms)
		stayer()
		r.WantArrivals(0, Sec)
	})
}

func TestOneHostsQueueDelaysNoOther(t *testing.T) {
	Play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		r.Get(Site)
		waiting := r.Start(r.Context(), Site)
		r.Get("http://other.test")
		r.Get("http://site.test:8080")
		waiting()
		r.WantArrivals(0, 0, 0, Sec)
	})
}

func TestSpellingsOfAHostShareItsLimit(t *testing.T) {
	for _, spellings := range [][]string{
		{"http://bücher.test", "https://BÜCHER.test.", "http://xn--bcher-kva.test:80", "https://XN--BCHER-KVA.TEST:443", "http://u:p@bücher.test:"},
		{"http://[::1]:81", "http://[0:0::1]:081"},
	} {
		Play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
			for _, url := range spellings {
				r.WantStatus(r.Get(url), 200)
			}
			r.WantGapsOf(Sec)
		})
	}
}

func TestTurnAfterTheDeadlineIsRefusedAtOnce(t *testing.T) {
	Play(t, polite.Policy{Rate: 1, Concurrency: 1}, Always(OK), func(r *Rig) {
		for range 10 {
			defer r.Start(r.Context(), Site)()
		}
		e := r.WantRefusal(r.GetWithin(9*Sec), polite.ErrRateLimited, context.DeadlineExceeded)
		r.WantBetween("RetryAt", time.Until(e.RetryAt), 10*Sec, 10*Sec)
		r.WantStatus(r.GetWithin(10*Sec+Ms), 200)
	})
}

func TestFullQueueRefusesAtOnce(t *testing.T) {
	Play(t, polite.Policy{Concurrency: 1, MaxQueue: 2}, Always(OK.After(Sec)), func(r *Rig) {
		for range 3 {
			call := r.Start(r.Context(), Site)
			defer func() { r.WantStatus(call(), 200) }()
		}
		r.WantRefusal(r.Get(Site), polite.ErrQueueFull)
	})
}

func TestSlotIsFreedExactlyOnce(t *testing.T) {
	tests := []struct {
		name   string
		method string
		reply  Reply
		handle func(resp *http.Response, cancel func())
		freed  time.Duration
	}{
		{"close", "GET", OK.With("x"), func(resp *http.Response, _ func()) { _, _ = resp.Body.Close(), resp.Body.Close() }, 5 * Sec},
		{"EOF", "GET", OK.With("x"), func(resp *http.Response, _ func()) { _, _ = fmt.Fscan(resp.Body, new(string)) }, 5 * Sec},
		{"context", "GET", OK.With("x"), func(_ *http.Response, cancel func()) { cancel() }, 5 * Sec},
		{"untouched", "GET", OK.With("x"), func(*http.Response, func()) {}, 30 * Sec},
		{"touched once", "GET", OK.With("xy"), func(resp *http.Response, _ func()) { _, _ = resp.Body.Read(make([]byte, 1)) }, 35 * Sec},
		{"empty", "GET", OK, func(*http.Response, func()) {}, 0},
		{"HEAD", "HEAD", OK.With("x"), func(*http.Response, func()) {}, 0},
		{"101", "GET", Status(101).With("x"), func(*http.Response, func()) {}, 0},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			Play(t, polite.Policy{Concurrency: 1}, Script(tt.reply, OK.After(50*Sec)), func(r *Rig) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				resp, err := r.Client.Do(r.Request(ctx, tt.method, Site, nil))
				if err != nil {
					r.Fatal(err)
				}
				r.Start(r.Context(), Site)
				last := r.Start(r.Context(), Site)
				time.Sleep(5 * Sec)
				tt.handle(resp, cancel)
				time.Sleep(35 * Sec)
				_ = resp.Body.Close() // must not free a second slot
				last()
				r.WantArrivals(0, tt.freed, tt.freed+50*Sec)
			})
		})
	}
}

func TestBodyStaysReadableAfterLosingItsSlot(t *testing.T) {
	Play(t, polite.Policy{}, Always(OK.With("patient")), func(r *Rig) {
		resp, err := r.Client.Get(Site)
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
	Play(t, polite.Policy{Concurrency: 1}, Script(Status(500, "Retry-After", "10").With("oops"), OK), func(r *Rig) {
		first := r.Start(r.Context(), Site)
		r.Get(Site)
		first()
		r.WantArrivals(0, 0, 10*Sec)
	})
}
