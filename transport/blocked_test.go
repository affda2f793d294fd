package transport_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

func TestBanPausesHalvesDoublesAndIsForgiven(t *testing.T) {
	var log bytes.Buffer
	code := 403
	p := polite.Policy{Rate: 4, Burst: 5, Adaptive: polite.Off, MaxPause: 3 * time.Hour, Blocked: polite.Blocked{After: 3}}
	PlayConfig(t, polite.Config{Default: p, Logger: textLogger(&log)}, func(Hit) Reply { return Status(code) }, func(r *Rig) {
		r.Job(1, 3)
		r.SitOutBan(time.Hour)
		r.WantGap(500*Ms, 500*Ms)
		r.SitOutBan(2 * time.Hour)
		r.WantGap(Sec, Sec)
		r.SitOutBan(3 * time.Hour)
		code = 200
		r.Job(1, 90)
		r.WantGap(2*Sec, 2*Sec)
		r.Job(1, 20)
		r.WantGap(250*Ms, 250*Ms)
		code = 403
		r.Job(1, 3)
		r.SitOutBan(time.Hour)
	})
	if !strings.Contains(log.String(), `level=WARN msg="polite: host seems to block us: check the User-Agent and the rate"`) {
		t.Error("no warning says what to check")
	}
}

func TestBanWithoutARateComesBackAtOneASecondAndTurnsOutTheQueue(t *testing.T) {
	Play(t, polite.Policy{Concurrency: 1, Blocked: polite.Blocked{After: 3}}, Always(Status(403).After(RTT)), func(r *Rig) {
		r.Job(20, 20)
		r.WantHits(3)
		r.SitOutBan(time.Hour)
		r.WantGap(Sec, Sec)
	})
}

func TestBanHalvesALearnedRate(t *testing.T) {
	banned := false
	limited := testserver.TokenBucket(10, 10).Handler(0, true)
	handler := func(h Hit) Reply {
		if banned {
			return Status(403)
		}
		return limited(h)
	}
	Play(t, polite.Policy{Blocked: polite.Blocked{After: 3}}, handler, func(r *Rig) {
		r.Job(16, 2000)
		banned = true
		r.Job(1, 3)
		r.SitOutBan(time.Hour)
		r.WantGap(150*Ms, 250*Ms)
	})
}

func TestBanCountsCallsInARowAndNotAttempts(t *testing.T) {
	h := Script(Status(403), OK, Status(429), Status(429), Status(429), Status(429), Status(429), OK, Status(403), Status(429))
	Play(t, polite.Policy{Blocked: polite.Blocked{After: 2}}, h, func(r *Rig) {
		for _, want := range []int{403, 200, 429, 200, 403, 429} {
			r.WantStatus(r.Get(Site), want)
		}
		r.SitOutBan(time.Hour)
	})
}

func TestBanHalvesTheRateThatCrawlDelaySet(t *testing.T) {
	h := Script(OK.With("User-agent: *\nCrawl-delay: 10\n"), Status(403), OK)
	Play(t, polite.Policy{Robots: polite.On, UserAgent: "bot", Blocked: polite.Blocked{After: 1}}, h, func(r *Rig) {
		r.Get(Site)
		r.SitOutBan(time.Hour)
		r.WantGap(20*Sec, 20*Sec)
	})
}

func TestFurtherBansStopHalvingAtOneAMinute(t *testing.T) {
	for rate, want := range map[polite.Rate]time.Duration{1: time.Minute, polite.Per(1, 64*Sec): 128 * Sec} {
		code := 403
		Play(t, polite.Policy{Rate: rate, Blocked: polite.Blocked{After: 1}}, func(Hit) Reply { return Status(code) }, func(r *Rig) {
			for range 12 {
				r.Get(Site)
				r.SitOutBan(time.Hour)
			}
			code = 200
			r.WantGap(want-Ms, want+Ms)
		})
	}
}
