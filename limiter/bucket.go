package limiter

import (
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"
)

// Without a rate, traffic comes back from a pause in gaps that start at
// rampStart and lose a fifth each time. The ramp is over when they fall below
// rampEnd, after about half a second, or rampLife after the pause.
const (
	rampStart = 100 * time.Millisecond
	rampEnd   = time.Millisecond
	rampLife  = 5 * time.Second
)

// forever is longer than any real wait, yet safe to add to a time or to itself.
const forever = 100 * 365 * 24 * time.Hour

// A bucket spaces attempts. Its owner serializes calls and never passes a
// time earlier than the last, which would mint tokens.
type bucket struct {
	rate    float64 // tokens a second; zero: no limit, and tokens is nil
	tokens  *rate.Limiter
	spacing time.Duration // the least gap, whatever the burst

	last    time.Time     // the latest attempt
	gapEnd  time.Time     // of the gap that spacing, jitter or the ramp put after it
	resumed time.Time     // end of the latest pause
	steady  bool          // the rate is a known one, so no ramp is needed
	banked  bool          // tokens earned before resumed are yet to be dropped
	ramp    time.Duration // the next gap of the ramp, or zero
}

// set changes the rate and burst without adding tokens. Only a bucket that
// has never been used starts full.
func (b *bucket) set(now time.Time, r float64, burst int, used bool) {
	b.settle(now)
	burst = max(burst, 1)
	switch {
	case r == 0:
		b.rate, b.tokens = 0, nil
		return
	case b.tokens != nil:
		b.tokens.SetLimitAt(now, rate.Limit(r))
		b.tokens.SetBurstAt(now, burst)
	default:
		b.tokens = rate.NewLimiter(rate.Limit(r), burst)
		if used {
			b.drain(now)
		}
	}
	b.rate = r
}

func (b *bucket) drain(now time.Time) {
	if b.tokens != nil {
		b.tokens.AllowN(now, int(min(b.tokens.TokensAt(now), math.MaxInt32)))
	}
}

// space sets the least gap, which also holds after the attempt just made.
func (b *bucket) space(gap time.Duration) {
	b.gapEnd = later(b.gapEnd.Add(min(gap-b.spacing, 0)), b.last.Add(gap))
	b.spacing = gap
}

// resumeAt notes a pause that ends at t.
func (b *bucket) resumeAt(t time.Time) {
	b.resumed, b.banked, b.ramp = t, true, rampStart
}

// settle leaves the bucket with at most one token as of the end of a past pause.
func (b *bucket) settle(now time.Time) {
	if !b.banked || now.Before(b.resumed) {
		return
	}
	b.banked = false
	if b.tokens != nil {
		burst := b.tokens.Burst()
		b.tokens.SetBurstAt(b.resumed, 1)
		b.tokens.SetBurstAt(b.resumed, burst)
	}
}

// due returns the earliest time, from t on, at which an attempt could start
// if ahead others went first. Jitter that is yet to be drawn is left out.
func (b *bucket) due(t time.Time, ahead int) time.Time {
	t = later(t, b.gapEnd)
	spaced := t.Add(seconds(float64(ahead) * b.spacing.Seconds()))
	if b.tokens == nil {
		return spaced
	}
	have := b.tokens.TokensAt(t)
	if b.banked {
		have = min(have, 1+t.Sub(b.resumed).Seconds()*b.rate)
	}
	const slack = 1e-3 // of a nanosecond, so that rounding does not lengthen an exact gap
	wait := math.Ceil((float64(ahead+1)-have)/b.rate*float64(time.Second) - slack)
	return later(spaced, t.Add(time.Duration(min(max(wait, 0), float64(forever)))))
}

// take spends a token if an attempt may start now.
func (b *bucket) take(now time.Time, jitter time.Duration) bool {
	b.settle(now)
	if now.Before(b.gapEnd) || b.tokens != nil && !b.tokens.AllowN(now, 1) {
		return false
	}
	if b.ramp > 0 && (b.steady || b.ramp < rampEnd || now.Sub(b.resumed) > rampLife) {
		b.ramp = 0
	}
	b.last, b.gapEnd = now, now.Add(max(b.ramp, b.spacing))
	b.ramp -= b.ramp / 5
	if jitter > 0 {
		b.gapEnd = b.due(now, 0).Add(rand.N(jitter))
	}
	return true
}

// restedAt returns from when a new bucket would behave the same, or zero if it would by now.
func (b *bucket) restedAt(now time.Time) (at time.Time) {
	if now.Before(b.gapEnd) {
		at = b.gapEnd
	}
	if b.tokens != nil {
		if lacking := float64(b.tokens.Burst()) - b.tokens.TokensAt(now); lacking > 0 {
			at = later(at, now.Add(seconds(lacking/b.rate)))
		}
	}
	return at
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earlier returns the earlier time, where zero stands for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
