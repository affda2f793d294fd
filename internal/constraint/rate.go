package constraint

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// roundingSlack is the part of a nanosecond that is taken off a wait, so that rounding does not lengthen an exact gap.
const roundingSlack = 1e-3

// A Rate is a token bucket: in any span T, attempts that cost at most
// burst + rate*T start. A pause banks no burst: at its end, one token is left at most.
// The zero value limits nothing.
type Rate struct {
	perSecond float64
	tokens    *rate.Limiter // nil without a limit
	resume    time.Time     // the end of a pause whose tokens are yet to be dropped
}

// Set changes the rate and the burst, and adds no tokens. A rate of zero is none.
// A bucket that begins to limit starts full, unless its gate has been used.
func (r *Rate) Set(now time.Time, perSecond float64, burst int, used bool) {
	r.dropBanked(now)
	r.perSecond, burst = perSecond, max(burst, 1)
	switch {
	case perSecond == 0:
		r.tokens = nil
	case r.tokens != nil:
		r.tokens.SetLimitAt(now, rate.Limit(perSecond))
		r.tokens.SetBurstAt(now, burst)
	default:
		r.tokens = rate.NewLimiter(rate.Limit(perSecond), burst)
		if used {
			r.Drain(now)
		}
	}
}

// Check implements [Constraint].
func (r *Rate) Check(_ time.Time, d *Demand) (h Hold) {
	if due := r.Due(d.From, d.Ahead+d.Cost); due.After(d.From) {
		h = until(ByRate, due)
	}
	if d.NoWait && r.tokens != nil {
		h.Gap = Seconds(1/r.perSecond) + 1
	}
	return h
}

// Due returns the earliest time, from t on, by which the bucket has given n tokens.
func (r *Rate) Due(t time.Time, n int64) time.Time {
	if r.tokens == nil {
		return t
	}
	have := r.tokens.TokensAt(t)
	if !r.resume.IsZero() {
		have = min(have, 1+t.Sub(r.resume).Seconds()*r.perSecond)
	}
	if have >= float64(n) {
		return t
	}
	wait := math.Ceil((float64(n)-have)/r.perSecond*float64(time.Second) - roundingSlack)
	return t.Add(time.Duration(min(wait, float64(Forever))))
}

// Charge implements [Constraint].
func (r *Rate) Charge(now time.Time, a *Attempt) {
	if r.tokens != nil {
		r.dropBanked(now)
		r.tokens.AllowN(now, int(a.Cost))
		a.paced = true
	}
}

// Report implements [Constraint].
func (r *Rate) Report(now time.Time, _ *Attempt, o *Outcome) {
	if !o.Resume.IsZero() {
		r.dropBanked(now)
		r.resume = o.Resume
	}
}

// dropBanked leaves one token at most as of the end of a pause that is over.
func (r *Rate) dropBanked(now time.Time) {
	if r.resume.IsZero() || now.Before(r.resume) {
		return
	}
	if r.tokens != nil {
		burst := r.tokens.Burst()
		r.tokens.SetBurstAt(r.resume, 1)
		r.tokens.SetBurstAt(r.resume, burst)
	}
	r.resume = time.Time{}
}

// Drain takes all whole tokens.
func (r *Rate) Drain(now time.Time) {
	if r.tokens != nil {
		r.dropBanked(now)
		r.tokens.AllowN(now, int(min(r.tokens.TokensAt(now), math.MaxInt32)))
	}
}

// Fill gives the bucket its whole burst.
func (r *Rate) Fill() {
	if r.tokens != nil {
		r.tokens = rate.NewLimiter(r.tokens.Limit(), r.tokens.Burst())
	}
}

// FullAt returns when the bucket will be full, or zero if it is.
func (r *Rate) FullAt(now time.Time) time.Time {
	if r.tokens == nil {
		return time.Time{}
	}
	if lacking := float64(r.tokens.Burst()) - r.tokens.TokensAt(now); lacking > 0 {
		return now.Add(Seconds(lacking / r.perSecond))
	}
	return time.Time{}
}

// Owe takes from a new bucket the tokens that it earns until fullAt. It returns
// when the first of them is back, which may be later than an empty bucket would take.
func (r *Rate) Owe(now, fullAt time.Time) time.Time {
	if r.tokens == nil {
		return fullAt
	}
	burst := r.tokens.Burst()
	emptyAt := fullAt.Add(-Seconds(float64(burst) / r.perSecond))
	r.tokens.AllowN(Earlier(emptyAt, now), burst)
	return emptyAt.Add(Seconds(1 / r.perSecond))
}

// Lower returns the lower limit, where zero stands for none.
func Lower[N int | float64](a, b N) N {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// LimitOrZero returns a rate, or zero if it limits nothing.
func LimitOrZero(perSecond float64) float64 {
	if perSecond > 0 && !math.IsInf(perSecond, 1) {
		return perSecond
	}
	return 0
}
