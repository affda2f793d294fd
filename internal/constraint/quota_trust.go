package constraint

import "time"

const (
	// shortWindow is the longest window of which a reset in whole seconds wastes too much.
	shortWindow = 10 * time.Second
	// maxResetMargin is the most that is added to a reset which is not yet trusted.
	maxResetMargin = 10 * time.Second
	// A quota is ignored for ignoredFor once its doubt reaches maxDoubt.
	maxDoubt   = 2
	ignoredFor = time.Hour
	// measuredSpan is the attempts in which the learned rate climbs to an estimate that rests on one wait.
	measuredSpan = 60
)

// trust is how far the resets of a quota are believed. docs/quotas.md has the method.
//
// At first a spent quota is waited out. Where that wastes pace, because the reset is rounded or the
// window slides, attempts are then spread evenly over the window, which suits every kind of limiter.
// A quota that keeps refusing after its reset is ignored, and the learned rate takes over.
type trust struct {
	resetAt      time.Time // of a spent quota, until the first answer from after it
	acceptedAt   time.Time // when the latest attempt that was accepted left
	doubt        float32   // gains 1 for each reset that proves wrong, and loses a quarter for each that holds
	ignoredUntil time.Time
	early        bool // resets have been too early, as they are if rounded down
	sliding      bool // a new window began nearly spent
	held         bool // a reset has been borne out
	failing      bool // one has proved wrong, and nothing has been accepted since
	uneven       bool // the even pace has been refused, however it was slowed

	pace pace
}

// pacing reports whether the even pace is in force. t may be nil.
func (t *trust) pacing(now time.Time) bool {
	return t != nil && t.pace.inForce(now)
}

// margin returns what to add to the reset of a spent window. A sliding window has room again only
// a turn later, and a reset may be rounded down. Until one has held, a refusal would cost more than the wait.
func (t *trust) margin(window time.Duration, limit int64) time.Duration {
	turn := window / time.Duration(limit)
	if t != nil && (!t.held || t.sliding) {
		return min(turn/2+time.Second, window/10, maxResetMargin)
	}
	return min(turn, window/50, maxPauseJitter)
}

// weigh takes in an answer that shows a window of the given limit. longest is the longest reset before it.
func (t *trust) weigh(now time.Time, a *Attempt, o *Outcome, limit int64, longest time.Duration) {
	r := &o.Quota
	if o.Accepted {
		t.accepted(now, a, o)
	}
	switch {
	case now.Before(t.ignoredUntil):
	case t.pacing(now) && r.Reset > longest+sameReset: // the window is longer than it seemed
		t.pace = pace{}
	case t.pacing(now) && a.SentAt.Before(t.pace.from):
	case t.pacing(now) && o.Throttled:
		t.paceRefused(now)
	case t.pacing(now):
		t.pace.review(now, r.Remaining)
	case !t.resetAt.IsZero() && !a.SentAt.Before(t.resetAt):
		t.afterReset(now, a, o, limit, longest)
	}
	if t.doubt >= maxDoubt {
		t.doubt, t.ignoredUntil, t.resetAt = 0, now.Add(ignoredFor), time.Time{}
	}
	if now.Before(t.ignoredUntil) {
		if o.HasQuota = false; o.Reset <= time.Second {
			o.Step, o.Reset = max(o.Step, o.Reset), 0
		}
		return
	}
	if r.Remaining == 0 && !t.pacing(now) {
		if t.early {
			r.Reset, o.Reset = r.Reset+time.Second, o.Reset+time.Second
		}
		t.resetAt = now.Add(r.Reset)
	}
}

// accepted ends a run of wrong resets. If they have cost the quota its trust, the time
// that the host took to have room again is the learned rate's first estimate.
func (t *trust) accepted(now time.Time, a *Attempt, o *Outcome) {
	if took := a.SentAt.Sub(t.acceptedAt); t.failing && now.Before(t.ignoredUntil) && took > 0 && took <= quotaLife {
		room := float64(o.Quota.Remaining + 1)
		o.Measured = &Lesson{Rate: room / took.Seconds(), Span: measuredSpan, Burst: room}
	}
	t.failing, t.acceptedAt = false, Later(t.acceptedAt, a.SentAt)
}

// afterReset judges a reset by the first answer from after it, and may begin the even pace.
func (t *trust) afterReset(now time.Time, a *Attempt, o *Outcome, limit int64, longest time.Duration) {
	r, late := o.Quota, a.SentAt.Sub(t.resetAt)
	t.resetAt = time.Time{}
	prompt := late < max(longest/4, sameReset)
	if prompt && r.Remaining < limit/2-1 && r.Reset+late >= longest-sameReset {
		t.sliding = true
	}
	if o.Throttled {
		if o.Spent() {
			t.doubt, t.failing = t.doubt+1, true
			t.early = t.early || longest > 2*time.Second && r.Reset <= time.Second
		}
		return
	}
	t.doubt, t.held = max(t.doubt-0.25, 0), true
	window := max(longest, r.Reset)
	rounded := window <= shortWindow && r.Reset%time.Second == 0
	if (prompt && rounded || t.sliding) && !t.uneven {
		t.pace.begin(now, a.SentAt, limit, window, t.sliding)
	}
}

// paceRefused slows an even pace that the host has refused, or gives it up.
func (t *trust) paceRefused(now time.Time) {
	if !t.pace.slow(now) {
		t.pace, t.uneven = pace{}, true
		t.doubt++
	}
}
