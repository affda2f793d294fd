package constraint

import "time"

const (
	// shortWindow is the longest window of which a reset in whole seconds wastes too much.
	shortWindow = 10 * time.Second
	// paceMargin is added to a window that is paced, for the varying delay on the way to the host.
	paceMargin = 25 * time.Millisecond
	// A quota is ignored for ignoredFor once its doubt reaches maxDoubt.
	maxDoubt   = 2
	ignoredFor = time.Hour
)

// trust is how far the resets of a quota are believed. docs/quotas.md has the method.
//
// At first a spent quota is waited out. Where that wastes pace, because the reset is rounded or the
// window slides, attempts are then spread evenly over the window, which suits every kind of limiter.
// A quota that keeps refusing after its reset is ignored, and the learned rate takes over.
type trust struct {
	resetAt      time.Time // of a spent quota, until the first answer from after it
	doubt        float32   // gains 1 for each reset that proves wrong, and loses a quarter for each that holds
	ignoredUntil time.Time
	early        bool // resets have been too early, as they are if rounded down
	sliding      bool // a new window began nearly spent
	uneven       bool // the even pace has been refused
	settled      bool // a faster one has

	pace pace
}

// A pace spreads a quota evenly over its window, for as long as callers keep up with it.
type pace struct {
	window, first time.Duration // the latter before any speeding up; zero: no pace
	limit         int64
	from          time.Time // when it began
	next          time.Time // the turn of the next attempt
	pressedAt     time.Time // when an attempt last took its turn in time
	answers       int64     // since the pace was last reviewed
	least         int64     // that remained in those
}

func (p *pace) gap() time.Duration { return p.window / time.Duration(p.limit) }

// pacing reports whether the even pace is in force. t may be nil.
func (t *trust) pacing(now time.Time) bool {
	return t != nil && t.pace.window > 0 && now.Sub(t.pace.pressedAt) < 2*t.pace.first
}

func (t *trust) hold(now time.Time) (h Hold) {
	if now.Before(t.pace.next) {
		h = until(ByQuota, t.pace.next)
	}
	h.Gap = t.pace.gap()
	return h
}

func (t *trust) charge(now time.Time, processes int) {
	p := &t.pace
	if now.Sub(p.next) < p.gap()/2+timerSlack {
		p.pressedAt = now
	} else {
		p.answers = 0
	}
	p.next = Later(p.next, now.Add(-timerSlack)).Add(p.gap() * time.Duration(max(processes, 1)))
}

// weigh takes in an answer that shows a window of the given limit. longest is the longest reset before it.
func (t *trust) weigh(now time.Time, a *Attempt, o *Outcome, limit int64, longest time.Duration) {
	r := &o.Quota
	switch {
	case now.Before(t.ignoredUntil):
	case t.pacing(now) && r.Reset > longest+sameReset: // the window is longer than it seemed
		t.pace = pace{}
	case t.pacing(now) && a.SentAt.Before(t.pace.from):
	case t.pacing(now) && o.Throttled:
		t.paceRefused(now)
	case t.pacing(now):
		t.review(r.Remaining)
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

// afterReset judges a reset by the first answer from after it, and may begin the even pace.
func (t *trust) afterReset(now time.Time, a *Attempt, o *Outcome, limit int64, longest time.Duration) {
	r, late := o.Quota, a.SentAt.Sub(t.resetAt)
	t.resetAt = time.Time{}
	prompt := late < max(longest/4, sameReset)
	if prompt && r.Remaining < limit/2-1 && r.Reset >= longest-sameReset {
		t.sliding = true
	}
	if o.Throttled {
		if o.Spent() {
			t.doubt++
			t.early = t.early || longest > 2*time.Second && r.Reset <= time.Second
		}
		return
	}
	t.doubt = max(t.doubt-0.25, 0)
	window := max(longest, r.Reset)
	rounded := window <= shortWindow && r.Reset%time.Second == 0
	if (prompt && rounded || t.sliding) && !t.uneven {
		window = max((window+time.Second-1).Truncate(time.Second), time.Second) + paceMargin
		t.pace = pace{window: window, first: window, limit: limit, from: now, pressedAt: now}
		t.pace.next = a.SentAt.Add(t.pace.gap())
	}
}

// review speeds the pace up if a whole window of it has left the quota partly unused.
func (t *trust) review(remaining int64) {
	p := &t.pace
	if p.answers++; p.answers == 1 || remaining < p.least {
		p.least = remaining
	}
	if p.answers <= p.limit {
		return
	}
	p.answers = 0
	if used := float64(p.limit-p.least+1) / float64(p.limit); used < 0.85 && !t.settled {
		p.window = max(time.Duration(float64(p.window)*max(used, 0.5)), time.Duration(p.limit))
	}
}

// paceRefused steps back from an even pace that the host has refused.
func (t *trust) paceRefused(now time.Time) {
	switch p := &t.pace; {
	case p.window < p.first/2: // the resets are much too long, and tell nothing of the limit
		t.pace, t.doubt = pace{}, maxDoubt
	case p.window < p.first:
		p.window, p.from, t.settled = p.first, now, true
	default:
		t.pace, t.uneven = pace{}, true
		t.doubt++
	}
}
