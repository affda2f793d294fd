package polite_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
)

func TestPauseHoldsQueuedCalls(t *testing.T) {
	for _, code := range []int{429, 503, 403} {
		play(t, polite.Policy{Concurrency: 1}, script(status(code, "Retry-After", "10").After(sec), ok), func(r *rig) {
			r.start(r.Context(), site+"/a")
			r.wantStatus(r.start(r.Context(), site+"/b")(), 200)
			r.wantPaths("/a", "/a", "/b")
			r.wantBetween("the retry came at", r.arrivals()[1], 11*sec, 11500*ms)
		})
	}
}

func TestWaitIsMeasuredOnTheServersClock(t *testing.T) {
	behind := func(h hit) reply {
		if h.N > 1 {
			return ok
		}
		now := time.Now().UTC().Add(-10 * time.Minute)
		return status(429, "Date", now.Format(http.TimeFormat), "Retry-After", now.Add(120*sec).Format(http.TimeFormat))
	}
	play(t, polite.Policy{}, behind, func(r *rig) {
		r.wantStatus(r.get(site), 200)
		r.wantBetween("the retry came at", r.arrivals()[1], 120*sec, 120500*ms)
	})
}

func TestGarbageWaitFallsBackToBackoff(t *testing.T) {
	play(t, polite.Policy{}, script(status(429, "Retry-After", "soon"), status(503, "Retry-After", "-1"), ok), func(r *rig) {
		r.wantStatus(r.get(site), 200)
		r.wantBetween("done at", r.Now(), 200*ms, sec)
	})
}

func TestPauseIsOnlyEverExtended(t *testing.T) {
	h := script(status(429, "Retry-After", "20").After(sec), status(429, "Retry-After", "60").After(2*sec), status(429, "Retry-After", "1").After(3*sec), ok)
	play(t, polite.Policy{}, h, func(r *rig) {
		r.job(3, 3)
		r.wantBetween("traffic resumed at", r.arrivals()[3], 62*sec, 62500*ms)
	})
}

func TestPauseBanksNoBurst(t *testing.T) {
	play(t, polite.Policy{Rate: 1, Burst: 10}, script(status(429, "Retry-After", "30"), ok), func(r *rig) {
		r.start(r.Context(), site)
		r.job(5, 5)
		r.wantGapsOf(sec)
	})
}

func TestWithoutARateTrafficResumesInShrinkingGaps(t *testing.T) {
	play(t, polite.Policy{}, script(status(429, "Retry-After", "30"), ok), func(r *rig) {
		r.start(r.Context(), site)
		r.job(50, 50)
		at := r.arrivals()
		r.wantBetween("first gap", at[2]-at[1], 100*ms, 100*ms)
		r.wantBetween("all gaps", at[51]-at[1], 300*ms, sec)
	})
}

func TestBareThrottlesStepUpOnlyAcrossCalls(t *testing.T) {
	play(t, polite.Policy{Retry: once}, always(status(429).After(sec)), func(r *rig) {
		r.job(10, 10) // one wave, one step
		r.job(1, 3)
		at := r.arrivals()
		r.wantBetween("pause after the wave", at[10]-at[9]-sec, 200*ms, 210*ms)
		r.wantBetween("second pause", at[11]-at[10]-sec, 400*ms, 420*ms)
		r.wantBetween("third pause", at[12]-at[11]-sec, 800*ms, 840*ms)
	})
}

func TestCallThrottledAgainWhileOthersSucceedBacksOffAlone(t *testing.T) {
	handler := func(h hit) reply {
		if h.Path == "/bad" {
			return status(429)
		}
		return ok
	}
	pauses := 0
	cfg := polite.Config{OnEvent: func(_ context.Context, e polite.Event) {
		if e.Kind == polite.EventPause {
			pauses++
		}
	}}
	cfg.Default.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 2 * sec }
	playConfig(t, cfg, handler, func(r *rig) {
		bad := r.start(r.Context(), site+"/bad")
		time.Sleep(sec + 250*ms)
		for range 20 {
			r.wantBetween("a good call took", r.get(site).elapsed, 0, 0)
			time.Sleep(500 * ms)
		}
		r.wantStatus(bad(), 429)
		if pauses != 1 {
			r.Fatalf("%d pauses, want 1", pauses)
		}
	})
}

func TestMaxWaitCountsPausesSinceTheLastSuccess(t *testing.T) {
	play(t, polite.Policy{MaxWait: time.Minute}, always(status(429, "Retry-After", "30")), func(r *rig) {
		a := r.get(site)
		r.wantStatus(a, 429)
		r.wantHits(3) // two pauses are exactly MaxWait, jitter aside
		r.wantBetween("the call took", a.elapsed, 60*sec, 61*sec)
	})
}

func TestMaxWaitOffLeavesItToTheContext(t *testing.T) {
	play(t, polite.Policy{}, script(status(429, "Retry-After", "1800"), ok), func(r *rig) {
		r.wantStatus(r.get(site), 429)
		r.wantRefusal(r.getWithin(time.Minute), polite.ErrPaused, context.DeadlineExceeded)
		r.wantStatus(r.getCtx(polite.WithOverride(r.Context(), polite.Override{MaxWait: polite.Off}), site), 200)
	})
}

func TestLongPauseTurnsOutCallsThatWaitAlready(t *testing.T) {
	play(t, polite.Policy{Concurrency: 1}, always(status(429, "Retry-After", "600").After(sec)), func(r *rig) {
		first, queued := r.start(r.Context(), site), r.start(r.Context(), site)
		r.wantStatus(first(), 429)
		a := queued()
		if e := r.wantError(a, polite.ErrPaused); a.elapsed != sec || e.Timeout() || e.Host != "site.test" {
			r.Fatalf("%#v after %v, want a refusal at 1s that is no timeout", e, a.elapsed)
		}
	})
}

func TestMaxPauseCapsTheWait(t *testing.T) {
	for _, code := range []int{429, 500} {
		play(t, polite.Policy{MaxPause: 10 * sec}, script(status(code, "Retry-After", "86400"), ok), func(r *rig) {
			r.wantStatus(r.get(site), 200)
			r.wantArrivals(0, 10*sec)
		})
	}
}

func TestWaitPastTheDeadlineReturnsTheResponse(t *testing.T) {
	for _, code := range []int{429, 500} {
		play(t, polite.Policy{}, always(status(code, "Retry-After", "60")), func(r *rig) {
			r.wantStatus(r.getWithin(30*sec), code)
			r.wantBetween("returned at", r.Now(), 0, 0)
		})
	}
}

func TestCancellationEndsAPauseWithTheContextsError(t *testing.T) {
	play(t, polite.Policy{}, always(status(429, "Retry-After", "60").With("later")), func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		time.AfterFunc(sec, cancel)
		if a := r.getCtx(ctx, site); !errors.Is(a.err, context.Canceled) || a.elapsed != sec {
			r.Fatalf("got %v after %v", a.err, a.elapsed)
		}
	})
}

func TestRedirectWaitsAsLongAsItAsks(t *testing.T) {
	h := script(status(301, "Location", "/new", "Retry-After", "5"), ok, status(301, "Location", "/new", "Retry-After", "500"))
	play(t, polite.Policy{}, h, func(r *rig) {
		r.wantStatus(r.get(site), 200)
		r.wantRefusal(r.get(site), polite.ErrPaused)
		r.wantArrivals(0, 5*sec, 5*sec)
	})
}
