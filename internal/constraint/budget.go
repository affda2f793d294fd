package constraint

import "time"

const (
	// together is how close in time two attempts must leave for either to arrive first.
	together = 20 * time.Millisecond
	// caution is the factor by which estimated draws are taken to be too low.
	caution = 1.25
	// fade is what each new reading leaves of the weight of those before.
	fade = 0.95
)

// A Budget keeps attempts within a quota that counts something other than requests, such as tokens.
//
// An attempt's cost is only a measure of its size. How much of the quota a unit of cost draws is
// learned from how the host's count falls. What is left is then the latest count, plus the refill
// since, less the estimated draws of the attempts that the count may not include. A reserve
// absorbs the error. It costs no pace, since a bucket refills as fast when low as when empty.
type Budget struct {
	Strays *Strays // may be nil

	count   budgetCount
	charged int64     // the cost of all attempts so far
	void    int64     // the part of it since the count that drew nothing
	wave    int64     // what had been charged before the attempts that left together with the latest
	waveAt  time.Time // when those began

	gain, span           float64 // fading sums, whose ratio is the refill a second
	drawn, cost, answers float64 // fading sums over the attempts that were served
	extra                float64 // of reserve, for refusals
}

// A budgetCount is the latest reading of a budget, which holds as of when its attempt left.
type budgetCount struct {
	remaining, limit float64
	at               time.Time
	resetAt          time.Time // of a window; zero for a bucket that refills
	charged, counted int64     // the cost up to that attempt, and the part of it that the reading must include
}

// refill returns what the quota gains in a second, or zero.
func (b *Budget) refill() float64 {
	if b.span == 0 || !b.count.resetAt.IsZero() {
		return 0
	}
	return b.gain / b.span
}

// level returns what would be left at t if nothing had been drawn since the count.
func (b *Budget) level(t time.Time) float64 {
	c := &b.count
	if !c.resetAt.IsZero() && !t.Before(c.resetAt) {
		return c.limit
	}
	return min(c.remaining+b.refill()*t.Sub(c.at).Seconds(), c.limit)
}

// mean returns what the average attempt draws.
func (b *Budget) mean() float64 { return min(max(b.drawn, 0)/max(b.answers, 1), b.count.limit/4) }

// estimate returns what attempts of the given cost will draw.
func (b *Budget) estimate(cost int64) float64 {
	if b.cost == 0 {
		return float64(cost)
	}
	return float64(cost) * b.mean() * max(b.answers, 1) / b.cost
}

// need returns how much must be left for an attempt with the given draw to go.
func (b *Budget) need(draw float64) float64 {
	if b.refill() == 0 { // a reserve would be lost at the reset
		return min(draw, b.count.limit)
	}
	return min(caution*draw+min(2*b.mean()+b.extra+b.count.limit/50, b.count.limit/4), b.count.limit)
}

// Check implements [Constraint].
func (b *Budget) Check(now time.Time, d *Demand) Hold {
	c := &b.count
	if c.limit == 0 {
		return Hold{}
	}
	want, refill := b.need(b.estimate(d.Cost)), b.refill()
	idle := d.Load.Unanswered == 0 && b.Strays.at(now) == 0 // then only another answer can tell more
	if !idle {
		want += caution * (b.estimate(max(b.charged-c.counted-b.void, 0)) + float64(b.Strays.at(now))*b.mean())
	}
	var due time.Time
	switch {
	case b.level(now) >= want:
		return Hold{}
	case refill > 0:
		due = c.at.Add(Seconds((min(want, c.limit)-c.remaining)/refill) + time.Millisecond)
		if want > c.limit { // answers take so long that the count is of no use, so keep to the refill
			due = Later(due, d.Load.LastStart.Add(Seconds(b.estimate(d.Cost)/refill)))
		}
	case now.Before(c.resetAt):
		due = c.resetAt
	case !idle:
		due = Later(c.at, c.resetAt).Add(quotaLife)
	}
	if !due.After(now) {
		return Hold{}
	}
	// Size is too poor a measure to fail a call by, so with room for the average attempt the host decides.
	if idle && (due.Sub(now) > d.MaxWait || d.Misses(due)) && b.level(now) >= b.need(b.mean()) {
		return Hold{}
	}
	h := Hold{Cause: ByQuota, Until: b.Strays.reviewBy(now, due)}
	if idle || d.NoWait {
		h.Bound, h.Refused = due, due.Sub(now) > d.MaxWait
	}
	if refill > 0 {
		h.Gap = Seconds(b.estimate(d.Cost) / refill)
	}
	return h
}

// Charge implements [Constraint].
func (b *Budget) Charge(now time.Time, a *Attempt) {
	if now.Sub(b.waveAt) > together {
		b.wave, b.waveAt = b.charged, now
	}
	b.charged += a.Cost
	a.stamp, a.ahead, a.paced = b.charged, b.wave, true
}

// Report implements [Constraint]. A throttle that names no wait gets one, for the pause that follows in the gate's list.
func (b *Budget) Report(now time.Time, a *Attempt, o *Outcome) {
	if a == nil {
		return
	}
	o.Loosened = true
	served := o.Correction == 0
	if !served && a.stamp > b.count.charged {
		b.void += a.Cost
	}
	if !o.HasQuota {
		return
	}
	b.note(now, o.Quota, a, served)
	if !o.Throttled {
		b.extra *= 0.99
		return
	}
	b.extra = min(b.extra+b.mean()/4, 4*b.mean())
	if o.Wait <= 0 {
		o.Wait, o.quotaWait = max(o.Quota.Reset, 0), true
		if refill := b.refill(); refill > 0 { // the request may be dearer than any before it
			o.Wait = min(o.Wait, Seconds(max(2*float64(o.Quota.Remaining), b.need(b.estimate(a.Cost)))/refill))
		}
	}
}

// note takes in a reading that answered a.
func (b *Budget) note(now time.Time, r QuotaReading, a *Attempt, served bool) {
	old, expected := b.count, b.level(a.SentAt)
	next := budgetCount{remaining: float64(r.Remaining), limit: float64(r.Limit), at: a.SentAt, charged: a.stamp}
	if !a.stray {
		next.counted = a.ahead + a.Cost
	}
	switch seconds := r.Reset.Seconds(); {
	case r.Reset <= 0:
	case r.Refills: // long resets count for most, since rounding spoils them least
		b.gain, b.span = b.gain*fade+max(next.limit-next.remaining, 0)*seconds, b.span*fade+seconds*seconds
	default:
		next.resetAt = now.Add(r.Reset)
	}
	if served {
		b.answers++
		b.cost += float64(a.Cost)
	}
	switch since := a.SentAt.Sub(old.at); {
	case old.limit == 0:
		b.count, b.drawn = next, next.limit-next.remaining
	case since > together:
		b.drawn, b.cost, b.answers = (b.drawn+expected-next.remaining)*fade, b.cost*fade, b.answers*fade
		b.count, b.void = next, 0
	case since >= -together:
		b.drawn += max(old.remaining-next.remaining, 0)
		b.count.remaining, b.count.charged = min(old.remaining, next.remaining), max(old.charged, next.charged)
		if !a.stray {
			b.count.counted = min(max(old.counted, a.ahead)+a.Cost, b.count.charged)
		}
	}
}

// Forget drops the count, and keeps what has been learned of the draws.
func (b *Budget) Forget() { b.count.remaining = b.count.limit }

// Left returns what is left, the limit, and the reset if it is known. Without a count, the first is -1.
func (b *Budget) Left(now time.Time) (left, limit int64, reset time.Time) {
	if b.count.limit == 0 {
		return -1, 0, reset
	}
	if now.Before(b.count.resetAt) {
		reset = b.count.resetAt
	}
	return int64(b.level(now)), int64(b.count.limit), reset
}
