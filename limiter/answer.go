package limiter

import "time"

// An Answer is what came of an attempt. The zero value is one that says nothing of the pace.
type Answer struct {
	Accepted  bool          // the host served it
	Throttled bool          // the host said to slow down,
	Wait      time.Duration // for this long; zero if it did not say
	Step      time.Duration // where the gate's own guesses at Wait start

	// MinWait is the least pause for a throttle. Unlike Wait, it never replaces a longer reset.
	MinWait time.Duration
	// Reset is the time until the last reset of the quotas that a throttle shows as spent
	// or gives no count for. It is the pause if Wait is zero or proves too short.
	Reset time.Duration

	Quota    Quota
	HasQuota bool
}

// namesOnlyAReset reports whether a throttle gives no better time to come back than Reset. A spent
// bucket of requests does give one: its size tells how long one request takes to refill.
func (a Answer) namesOnlyAReset() bool {
	q := a.Quota
	spentBucket := a.HasQuota && q.Refills && q.Requests && q.Remaining == 0 && q.Limit > 0 && q.Reset == a.Reset
	return a.Wait <= 0 && !spentBucket
}

// News is what an Answer changed.
type News struct {
	Pause time.Duration // a new pause, or one that has grown by more than a second
	Cause Cause         // of that pause: ByPause, or ByQuota if an exhausted quota set its length
	Rate  float64       // a newly learned rate
}

// Answered tells the gate what came of c's attempt. Where pauses, learning or
// quotas are wanted, it must follow every successful Enter, before Leave.
func (g *Gate) Answered(c *Call, a Answer) News {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unanswered--
	if a.Accepted {
		g.pause.succeeded()
	}
	if !a.Throttled && !a.HasQuota && g.learner == nil && g.ledger == nil {
		return News{} // a healthy host needs no clock
	}
	return g.heedLocked(c, a)
}

// heedLocked takes in an answer that may bear on the pace.
func (g *Gate) heedLocked(c *Call, a Answer) (news News) {
	now, fresh := time.Now(), c.wave == g.pause.waves

	if g.limits.IgnoreQuota { // the call may have begun under other limits
		a.HasQuota, a.Reset = false, 0
	}
	wait := a.Wait
	news.Cause = ByPause
	if a.Throttled && a.Reset > wait && (a.namesOnlyAReset() || fresh && g.pause.provedTooShort(c)) {
		wait = a.Reset
		if a.HasQuota && a.Quota.Remaining == 0 {
			news.Cause = ByQuota
		}
	}
	if a.HasQuota {
		if wait > 0 { // it wins over the quota's own reset
			a.Quota.Reset, a.Quota.Refills = wait, false
		}
		if a.Quota.Reset > 0 && !a.Quota.Refills {
			a.Quota.Reset = min(a.Quota.Reset, orForever(g.limits.MaxPause))
		}
		if g.ledger == nil {
			g.ledger = new(ledger)
		}
		if untilReset := g.ledger.note(now, a.Quota, c, g.attempts); wait <= 0 && untilReset > 0 {
			wait, news.Cause = untilReset, ByQuota
		}
	} else if a.Accepted && g.ledger != nil && g.ledger.heard.IsZero() {
		g.ledger = nil // the new window's first answer names no quota
	}
	g.queue.wakeHead()

	own := false // the throttle is put down to the call rather than the pace
	if a.Throttled {
		if a.MinWait > wait {
			wait, news.Cause = a.MinWait, ByPause
		}
		if own = wait <= 0 && g.pause.blames(c, g.limits.Adaptive); !own && wait <= 0 && fresh {
			wait = g.pause.guess(c, max(a.Step, g.learner.step()))
		}
		g.pause.throttles++
		c.refusedAt, g.pause.refusedAt = g.pause.tally, g.pause.tally
	}
	news.Pause = g.pauseLocked(now, wait, g.limits.MaxPause, news.Cause)

	switch {
	case !g.limits.Adaptive:
	case a.Throttled && !own && news.Cause != ByQuota:
		if g.learner == nil {
			g.learner = newLearner(now)
		}
		g.learner.throttled(now, g.pause.until())
		g.retuneLocked(now)
	case a.Accepted && g.learner != nil:
		before := g.learner.estimate
		if g.learner.accepted(now, fresh, g.queue.len > 0) {
			g.noteLessonLocked()
		}
		g.retuneLocked(now)
		if g.learner.estimate != before {
			news.Rate = g.learnedLocked()
		}
	}
	g.publishLocked(now)
	return news
}
