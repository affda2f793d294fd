package transport_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// counted is a reply with the commonest quota headers.
func counted(accepted bool, limit, left int, resetSeconds float64) Reply {
	reply := Status(200, "X-RateLimit-Limit", fmt.Sprint(limit), "X-RateLimit-Remaining", fmt.Sprint(left), "X-RateLimit-Reset", fmt.Sprint(resetSeconds))
	if !accepted {
		reply.Status = 429
	}
	return reply.After(RTT)
}

// fixedWindows counts in fixed windows that begin at no whole second, and rounds the reset.
func fixedWindows(limit int, window time.Duration, round func(float64) float64) testserver.Handler {
	used, end := 0, time.Duration(0)
	return func(h Hit) Reply {
		if at := h.At + 300*Ms; at >= end {
			used, end = 0, at.Truncate(window)+window
		}
		used++
		return counted(used <= limit, limit, max(limit-used, 0), round((end - h.At - 300*Ms).Seconds()))
	}
}

// weighed adds to a window's count the share of the last one's that has yet to slide out. A refusal costs a whole window.
func weighed(limit int, window time.Duration) testserver.Handler {
	used := map[time.Duration]float64{}
	return func(h Hit) Reply {
		start := h.At.Truncate(window)
		rest := start + window - h.At
		left := limit - int(math.Round(used[start]+used[start-window]*rest.Seconds()/window.Seconds()))
		reply := counted(left > 0, limit, max(left-1, 0), math.Floor(rest.Seconds()))
		if left > 0 {
			used[start]++
		} else {
			reply.Header.Set("Retry-After", fmt.Sprint(window.Seconds()))
		}
		return reply
	}
}

// refilled is a token bucket that states the given limit. reset is given the seconds until it is full.
func refilled(rate float64, burst, limit int, reset func(float64) float64) testserver.Handler {
	level, last := float64(burst), time.Duration(0)
	return func(h Hit) Reply {
		level, last = min(level+(h.At-last).Seconds()*rate, float64(burst)), h.At
		accepted := level >= 1
		if accepted {
			level--
		}
		return counted(accepted, limit, int(level), reset((float64(burst)-level)/rate))
	}
}

func oneSecond(float64) float64 { return 1 }

func TestRoughResetsCostLittlePace(t *testing.T) {
	const workers, calls = 8, 2000
	for name, c := range map[string]struct {
		server testserver.Handler
		rate   float64
	}{
		"short windows, rounded up":             {fixedWindows(50, Sec, math.Ceil), 50},
		"short windows, rounded down":           {fixedWindows(20, 2*Sec, math.Floor), 10},
		"long windows, rounded down":            {fixedWindows(50, time.Minute, math.Floor), 50.0 / 60},
		"a short sliding window":                {weighed(50, Sec), 50},
		"a long sliding window":                 {weighed(100, time.Minute), 100.0 / 60},
		"a long sliding window of few requests": {weighed(10, time.Minute), 10.0 / 60},
		"a bucket that is soon full":            {refilled(25, 10, 10, math.Ceil), 25},
		"a bucket of one":                       {refilled(4, 1, 1, math.Ceil), 4},
		"a limit that is rounded up":            {refilled(2.5, 2, 3, oneSecond), 2.5},
		"a reset that is always too soon":       {refilled(0.2, 1, 0, oneSecond), 0.2},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, polite.Policy{}, c.server, func(r *Rig) {
				lost := r.Job(workers, calls)
				got := score{calls / c.rate / r.Now().Seconds(), 100 * float64(r.Count(429)) / calls, lost}
				if r.Logf("%+v", got); !got.meets(score{0.85, 2, 0}) {
					r.Error("want a pace of 0.85, under 2% refused and none lost")
				}
			})
		})
	}
}

func TestLearnedRateTakesOverFromAWrongReset(t *testing.T) {
	Play(t, polite.Policy{}, refilled(0.2, 1, 0, oneSecond), func(r *Rig) {
		lost := r.Job(4, 5)
		if rate := r.StatsOf("site.test").LearnedRate; lost > 0 || rate < 0.15 || rate > 0.21 {
			r.Errorf("%d lost, and a learned rate of %v; want none, and about 0.2", lost, rate)
		}
	})
}

func TestTrueResetOfOneRequestIsTestedOnce(t *testing.T) {
	Play(t, polite.Policy{}, refilled(1, 1, 1, math.Ceil), func(r *Rig) {
		r.Job(1, 300)
		time.Sleep(time.Minute)
		if r.Job(1, 300); r.Count(429) > 1 {
			r.Errorf("%d refused, want one at most", r.Count(429))
		}
	})
}

func TestBurstIsAllowedAgainAfterARest(t *testing.T) {
	Play(t, polite.Policy{}, fixedWindows(50, Sec, math.Ceil), func(r *Rig) {
		r.Job(8, 500)
		time.Sleep(10*Sec - (r.Now()+300*Ms)%Sec)
		began := r.Now()
		r.Job(8, 40)
		r.WantBetween("a burst took", r.Now()-began, 0, 6*RTT)
	})
}
