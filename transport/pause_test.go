package transport_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestPauseHoldsQueuedCalls(t *testing.T) {
	for _, code := range []int{429, 503, 403} {
		Play(t, polite.Policy{Concurrency: 1}, Script(Status(code, "Retry-After", "10").After(Sec), OK), func(r *Rig) {
			r.Start(r.Context(), Site+"/a")
			r.WantStatus(r.Start(r.Context(), Site+"/b")(), 200)
			r.WantPaths("/a", "/a", "/b")
			r.WantBetween("the retry came at", r.Arrivals()[1], 11*Sec, 11500*Ms)
		})
	}
}

func TestWaitIsMeasuredOnTheServersClock(t *testing.T) {
	behind := func(h Hit) Reply {
		if h.N > 1 {
			return OK
		}
		now := time.Now().UTC().Add(-10 * time.Minute)
		return Status(429, "Date", now.Format(http.TimeFormat), "Retry-After", now.Add(120*Sec).Format(http.TimeFormat))
	}
	Play(t, polite.Policy{}, behind, func(r *Rig) {
		r.WantStatus(r.Get(Site), 200)
		r.WantBetween("the retry came at", r.Arrivals()[1], 120*Sec, 120500*Ms)
	})
}

func TestGarbageWaitFallsBackToBackoff(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(429, "Retry-After", "soon"), Status(503, "Retry-After", "-1"), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site), 200)
		r.WantBetween("done at", r.Now(), 200*Ms, Sec)
	})
}

func TestPauseIsOnlyEverExtended(t *testing.T) {
	h := Script(Status(429, "Retry-After", "20").After(Sec), Status(429, "Retry-After", "60").After(2*Sec), Status(429, "Retry-After", "1").After(3*Sec), OK)
	Play(t, polite.Policy{}, h, func(r *Rig) {
		r.Job(3, 3)
		r.WantBetween("traffic resumed at", r.Arrivals()[3], 62*Sec, 62500*Ms)
	})
}

func TestPauseBanksNoBurst(t *testing.T) {
	Play(t, polite.Policy{Rate: 1, Burst: 10}, Script(Status(429, "Retry-After", "30"), OK), func(r *Rig) {
		r.Start(r.Context(), Site)
		r.Job(5, 5)
		r.WantGapsOf(Sec)
	})
}

func TestWithoutARateTrafficResumesInShrinkingGaps(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(429, "Retry-After", "30"), OK), func(r *Rig) {
		r.Start(r.Context(), Site)
		r.Job(50, 50)
		at := r.Arrivals()
		r.WantBetween("first gap", at[2]-at[1], 100*Ms, 100*Ms)
		r.WantBetween("all gaps", at[51]-at[1], 300*Ms, Sec)
	})
}

func TestBareThrottlesStepUpOnlyAcrossCalls(t *testing.T) {
	Play(t, polite.Policy{Retry: Once}, Always(Status(429).After(Sec)), func(r *Rig) {
		r.Job(10, 10) // one wave, one step
		r.Job(1, 3)
		at := r.Arrivals()
		r.WantBetween("pause after the wave", at[10]-at[9]-Sec, 200*Ms, 210*Ms)
		r.WantBetween("second pause", at[11]-at[10]-Sec, 400*Ms, 420*Ms)
		r.WantBetween("third pause", at[12]-at[11]-Sec, 800*Ms, 840*Ms)
	})
}

func TestCallThrottledAgainWhileOthersSucceedBacksOffAlone(t *testing.T) {
	handler := func(h Hit) Reply {
		if h.Path == "/bad" {
			return Status(429)
		}
		return OK
	}
	pauses := 0
	cfg := polite.Config{OnEvent: func(_ context.Context, e polite.Event) {
		if e.Kind == polite.EventPause {
			pauses++
		}
	}}
	cfg.Default.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 2 * Sec }
	PlayConfig(t, cfg, handler, func(r *Rig) {
		bad := r.Start(r.Context(), Site+"/bad")
		time.Sleep(Sec + 250*Ms)
		for range 20 {
			r.WantBetween("a good call took", r.Get(Site).Elapsed, 0, 0)
			time.Sleep(500 * Ms)
		}
		r.WantStatus(bad(), 429)
		if pauses != 1 {
			r.Fatalf("%d pauses, want 1", pauses)
		}
	})
}

func TestMaxWaitCountsPausesSinceTheLastSuccess(t *testing.T) {
	Play(t, polite.Policy{MaxWait: time.Minute}, Always(Status(429, "Retry-After", "30")), func(r *Rig) {
		a := r.Get(Site)
		r.WantStatus(a, 429)
		r.WantHits(3) // two pauses are exactly MaxWait, jitter aside
		r.WantBetween("the call took", a.Elapsed, 60*Sec, 61*Sec)
	})
}

func TestMaxWaitOffLeavesItToTheContext(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(429, "Retry-After", "1800"), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site), 429)
		r.WantRefusal(r.GetWithin(time.Minute), polite.ErrPaused, context.DeadlineExceeded)
		r.WantStatus(r.GetCtx(polite.WithOverride(r.Context(), polite.Override{MaxWait: polite.Off}), Site), 200)
	})
}

func TestLongPauseTurnsOutCallsThatWaitAlready(t *testing.T) {
	Play(t, polite.Policy{Concurrency: 1}, Always(Status(429, "Retry-After", "600").After(Sec)), func(r *Rig) {
		first, queued := r.Start(r.Context(), Site), r.Start(r.Context(), Site)
		r.WantStatus(first(), 429)
		a := queued()
		if e := r.WantError(a, polite.ErrPaused); a.Elapsed != Sec || e.Timeout() || e.Host != "site.test" {
			r.Fatalf("%#v after %v, want a refusal at 1s that is no timeout", e, a.Elapsed)
		}
	})
}

func TestMaxPauseCapsTheWait(t *testing.T) {
	for _, code := range []int{429, 500} {
		Play(t, polite.Policy{MaxPause: 10 * Sec}, Script(Status(code, "Retry-After", "86400"), OK), func(r *Rig) {
			r.WantStatus(r.Get(Site), 200)
			r.WantArrivals(0, 10*Sec)
		})
	}
}

func TestWaitPastTheDeadlineReturnsTheResponse(t *testing.T) {
	for _, code := range []int{429, 500} {
		Play(t, polite.Policy{}, Always(Status(code, "Retry-After", "60")), func(r *Rig) {
			r.WantStatus(r.GetWithin(30*Sec), code)
			r.WantBetween("returned at", r.Now(), 0, 0)
		})
	}
}

func TestCancellationEndsAPauseWithTheContextsError(t *testing.T) {
	Play(t, polite.Policy{}, Always(Status(429, "Retry-After", "60").With("later")), func(r *Rig) {
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(Sec, cancel)
		if a := r.GetCtx(ctx, Site); !errors.Is(a.Err, context.Canceled) || a.Elapsed != Sec {
			r.Fatalf("got %v after %v", a.Err, a.Elapsed)
		}
	})
}

func TestRedirectWaitsAsLongAsItAsks(t *testing.T) {
	h := Script(Status(301, "Location", "/new", "Retry-After", "5"), OK, Status(301, "Location", "/new", "Retry-After", "500"))
	Play(t, polite.Policy{}, h, func(r *Rig) {
		r.WantStatus(r.Get(Site), 200)
		r.WantRefusal(r.Get(Site), polite.ErrPaused)
		r.WantArrivals(0, 5*Sec, 5*Sec)
	})
}
