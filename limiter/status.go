package limiter

import "time"

// Status is a Gate's state at one moment. A rate of zero is none.
type Status struct {
	InFlight, Queued int
	PausedUntil      time.Time // zero if it is not paused
	PauseCause       Cause     // ByPause, ByQuota or ByBan

	Rate, SetRate, LearnedRate float64 // the first is the one in force
	QuotaLeft                  int64   // -1 if unknown
	QuotaReset                 time.Time

	RestedAt  time.Time     // when the bucket will be as a new one; zero if it is
	Learned   bool          // it holds a learned rate, a quota or a ban
	Spacing   time.Duration // see [Gate.Space]
	SpacedFor string        // for whom Spacing was set

	last, gapEnd time.Time // for [Gate.Inherit]
	throttleEnd  int64     // likewise
}

// Status returns the gate's present state.
func (g *Gate) Status() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.forgetLocked(now)
	s := Status{
		InFlight: g.inFlight, Queued: g.queue.len, QuotaLeft: -1,
		Rate: g.ceilingLocked(), SetRate: g.limits.Rate, LearnedRate: g.learnedLocked(),
		RestedAt: g.bucket.restedAt(now), Learned: g.learner != nil || g.ban.read().rate > 0,
		Spacing: g.bucket.spacing, SpacedFor: g.spacedFor,
		last: g.bucket.last, gapEnd: g.bucket.gapEnd, throttleEnd: g.pause.throttleEnd,
	}
	if g.pause.holds(now) {
		s.PausedUntil, s.PauseCause = g.pause.until(), g.pauseCauseLocked(now)
	}
	if l := g.ledger; l != nil && now.Before(l.resetAt) && !l.heard.IsZero() {
		s.Learned, s.QuotaLeft = true, l.left(now)
		if l.windowed {
			s.QuotaReset = l.resetAt
		}
	}
	return s
}
