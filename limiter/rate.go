package limiter

import (
	"math"
	"time"
)

// timerSlack is how late a timer may be. A learned rate gets the burst to make up for it.
const timerSlack = 5 * time.Millisecond

// wantedLocked returns the lowest of the set rate, the learned one and a ban's, and the burst that goes with it.
func (g *Gate) wantedLocked() (rate float64, burst int) {
	rate, burst = g.limits.Rate, max(g.limits.Burst, 1)
	if g.ban.read().rate > 0 {
		rate, burst = lower(rate, g.ban.read().rate), 1
	}
	if g.learner != nil {
		if learned := g.learner.rate(); lower(rate, learned) != rate {
			slack := 1 + int(learned*timerSlack.Seconds())
			if rate == 0 || slack < burst {
				burst = slack
			}
			rate = learned
		}
	}
	return rate, burst
}

// retuneLocked gives the bucket this process's share of that.
func (g *Gate) retuneLocked(now time.Time) {
	rate, burst := g.wantedLocked()
	split := g.splitLocked()
	g.bucket.set(now, rate/float64(split), burst/split, g.attempts > 0)
	g.bucket.steady = g.steadyRateLocked() > 0
	g.queue.wakeHead()
}

// steadyRateLocked is the rate in force, leaving out the search for a first estimate.
func (g *Gate) steadyRateLocked() float64 {
	return lower(lower(g.limits.Rate, g.ban.read().rate), g.learnedLocked())
}

// ceilingLocked is steadyRateLocked with the spacing taken into account.
func (g *Gate) ceilingLocked() float64 {
	return lower(g.steadyRateLocked(), limitOrZero(1/g.bucket.spacing.Seconds()))
}

// learnedLocked returns the learned rate, or zero if there is none below the set one.
func (g *Gate) learnedLocked() float64 {
	if g.learner == nil || g.learner.estimate == 0 {
		return 0
	}
	if r := g.learner.rate(); lower(g.limits.Rate, r) != g.limits.Rate {
		return r
	}
	return 0
}

// forgetLocked drops what has expired for lack of traffic.
func (g *Gate) forgetLocked(now time.Time) {
	if g.learner != nil && g.learner.stale(now) {
		if g.learner = nil; g.link != nil {
			g.link.notes.Lesson = "" // if others have kept it alive, it is taken up again
		}
		g.retuneLocked(now)
	}
	if g.ban.read().rate > 0 && now.Sub(g.ban.read().end) >= banLife {
		g.ban = nil
		g.retuneLocked(now)
	}
}

// Space keeps attempts at least gap apart, or MaxPause if that is less. Anyone can
// lengthen the gap; only the one that it was set for can shorten it.
func (g *Gate) Space(gap time.Duration, forWhom string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if gap = min(gap, orForever(g.limits.MaxPause)); gap > g.bucket.spacing || gap < g.bucket.spacing && forWhom == g.spacedFor {
		g.spacedFor = forWhom
		g.bucket.space(gap)
		g.sweepLocked(time.Now())
	}
}

// lower returns the lower rate, where zero stands for no limit.
func lower(a, b float64) float64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// limitOrZero returns r, or zero if r limits nothing.
func limitOrZero(r float64) float64 {
	if r > 0 && !math.IsInf(r, 1) {
		return r
	}
	return 0
}
