package polite_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

// wantGap makes three calls and checks the gap between the last two.
func (r *rig) wantGap(least, most time.Duration) {
	r.Helper()
	r.job(1, 3)
	at := r.arrivals()
	r.wantBetween("the gap", at[len(at)-1]-at[len(at)-2], least, most)
}

// sitOutBan checks that the host is blocked for d, and sleeps until it is not.
func (r *rig) sitOutBan(d time.Duration) {
	r.Helper()
	e := r.wantRefusal(r.get(site), polite.ErrBlocked)
	r.wantBetween("RetryAt", time.Until(e.RetryAt), d, d+sec)
	time.Sleep(time.Until(e.RetryAt))
}

func TestBanPausesHalvesDoublesAndIsForgiven(t *testing.T) {
	var log bytes.Buffer
	code := 403
	p := polite.Policy{Rate: 4, Burst: 5, Adaptive: polite.Off, MaxPause: 3 * time.Hour, Blocked: polite.Blocked{After: 3}}
	playConfig(t, polite.Config{Default: p, Logger: textLogger(&log)}, func(hit) reply { return status(code) }, func(r *rig) {
		r.job(1, 3)
		r.sitOutBan(time.Hour)
		r.wantGap(500*ms, 500*ms)
		r.sitOutBan(2 * time.Hour)
		r.wantGap(sec, sec)
		r.sitOutBan(3 * time.Hour)
		code = 200
		r.job(1, 90)
		r.wantGap(2*sec, 2*sec)
		r.job(1, 20)
		r.wantGap(250*ms, 250*ms)
		code = 403
		r.job(1, 3)
		r.sitOutBan(time.Hour)
	})
	if !strings.Contains(log.String(), `level=WARN msg="polite: host seems to block us: check the User-Agent and the rate"`) {
		t.Error("no warning says what to check")
	}
}

func TestBanWithoutARateComesBackAtOneASecondAndTurnsOutTheQueue(t *testing.T) {
	play(t, polite.Policy{Concurrency: 1, Blocked: polite.Blocked{After: 3}}, always(status(403).After(rtt)), func(r *rig) {
		r.job(20, 20)
		r.wantHits(3)
		r.sitOutBan(time.Hour)
		r.wantGap(sec, sec)
	})
}

func TestBanHalvesALearnedRate(t *testing.T) {
	banned := false
	limited := testserver.TokenBucket(10, 10).Handler(0, true)
	handler := func(h hit) reply {
		if banned {
			return status(403)
		}
		return limited(h)
	}
	play(t, polite.Policy{Blocked: polite.Blocked{After: 3}}, handler, func(r *rig) {
		r.job(16, 2000)
		banned = true
		r.job(1, 3)
		r.sitOutBan(time.Hour)
		r.wantGap(150*ms, 250*ms)
	})
}

func TestBanCountsCallsInARowAndNotAttempts(t *testing.T) {
	h := script(status(403), ok, status(429), status(429), status(429), status(429), status(429), ok, status(403), status(429))
	play(t, polite.Policy{Blocked: polite.Blocked{After: 2}}, h, func(r *rig) {
		for _, want := range []int{403, 200, 429, 200, 403, 429} {
			r.wantStatus(r.get(site), want)
		}
		r.sitOutBan(time.Hour)
	})
}

func TestBanHalvesTheRateThatCrawlDelaySet(t *testing.T) {
	h := script(ok.With("User-agent: *\nCrawl-delay: 10\n"), status(403), ok)
	play(t, polite.Policy{Robots: polite.On, UserAgent: "bot", Blocked: polite.Blocked{After: 1}}, h, func(r *rig) {
		r.get(site)
		r.sitOutBan(time.Hour)
		r.wantGap(20*sec, 20*sec)
	})
}

func TestFurtherBansStopHalvingAtOneAMinute(t *testing.T) {
	for rate, want := range map[polite.Rate]time.Duration{1: time.Minute, polite.Per(1, 64*sec): 128 * sec} {
		code := 403
		play(t, polite.Policy{Rate: rate, Blocked: polite.Blocked{After: 1}}, func(hit) reply { return status(code) }, func(r *rig) {
			for range 12 {
				r.get(site)
				r.sitOutBan(time.Hour)
			}
			code = 200
			r.wantGap(want-ms, want+ms)
		})
	}
}
