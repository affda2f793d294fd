package constraint

import "time"

const (
	// quotaLife is how long a count that names no reset is believed, and a limit after its reset.
	quotaLife = time.Minute
	// sameReset is how far apart two responses may put one reset, since servers round to seconds.
	sameReset = 1500 * time.Millisecond
)

// A QuotaReading is what one response says that the caller has left.
type QuotaReading struct {
	Remaining int64         // negative: unknown
	Limit     int64         // zero or less: unknown
	Reset     time.Duration // negative: unknown
	Refills   bool          // Reset is when a bucket is full again, not the end of a window
	Requests  bool          // it counts requests, not tokens or bytes
}

// A Quota keeps attempts within what the host's headers say is left, counting those
// that are yet to be answered. One attempt at a time may always go, since only an
// answer can bring news. A quota that is spent is a wait, which it passes to the
// pause that follows it in the gate's list.
type Quota struct {
	Pause     *Pause
	Strays    *Strays // may be nil
	Processes int     // that draw on it; zero: one

	count   quotaCount
	longest time.Duration // of the resets so far
	trust   *trust        // nil until the quota has been spent
	fleet   *fleetCount   // nil without a store
}

// Check implements [Constraint].
func (q *Quota) Check(now time.Time, d *Demand) Hold {
	if q.trust.pacing(now) {
		return q.trust.pace.hold(now)
	}
	c, unanswered := q.count.at(now), d.Load.Unanswered+q.Strays.at(now)
	if c.resetAt.IsZero() || unanswered == 0 || unanswered+d.Cost <= c.left(now) || now.Before(q.Pause.Until()) {
		return Hold{Trial: q.trust != nil && q.trust.failing} // so that no one call uses up its attempts on wrong resets
	}
	h := Hold{Cause: ByQuota, Until: c.resetAt}
	if c.refill > 0 {
		h.Until = Earlier(now.Add(c.refill-now.Sub(c.heard)%c.refill), c.resetAt)
	}
	h.Until = q.Strays.reviewBy(now, h.Until)
	return h
}

// Charge implements [Constraint].
func (q *Quota) Charge(now time.Time, a *Attempt) {
	if q.trust.pacing(now) {
		q.trust.pace.charge(now, q.Processes)
		a.paced = true
	}
}

// Weigh holds an answer against what earlier ones promised, before the gate's constraints
// take it in. If the host's resets have proved wrong, it takes the quota out of o.
func (q *Quota) Weigh(now time.Time, a *Attempt, o *Outcome) {
	r := &o.Quota
	if !o.HasQuota || !r.Requests || r.Refills || r.Reset < 0 {
		return
	}
	longest := q.longest
	q.longest = max(longest, r.Reset)
	if q.trust == nil {
		if r.Remaining > 0 {
			return
		}
		q.trust = new(trust)
	}
	q.trust.weigh(now, a, o, max(r.Limit, q.count.limit, r.Remaining+1), longest)
}

// Report implements [Constraint].
func (q *Quota) Report(now time.Time, a *Attempt, o *Outcome) {
	if a == nil {
		return
	}
	q.count = q.count.at(now)
	if o.Throttled && o.Reset > o.Wait && (o.namesOnlyAReset() || q.Pause.provedTooShort(a)) {
		o.Wait, o.quotaWait = o.Reset, o.HasQuota && o.Quota.Remaining == 0
	}
	if !o.HasQuota {
		if o.Accepted && q.count.heard.IsZero() { // the new window's first answer names no quota
			q.Forget()
		}
		return
	}
	r := o.Quota
	if o.Throttled && o.Wait > 0 { // it wins over the quota's own reset
		r.Reset, r.Refills = o.Wait, false
	}
	if r.Reset > 0 && !r.Refills {
		r.Reset = min(r.Reset, OrForever(q.Pause.MaxPause))
		if a.Receipt > 0 {
			q.fleet = q.fleet.note(now, r, a)
		}
	}
	if processes := int64(q.Processes); r.Refills && processes > 1 && r.Limit >= 2*processes {
		r.Remaining, r.Limit = (r.Remaining+processes-1)/processes, r.Limit/processes
	}
	untilReset := q.count.note(now, r, a, o.Load.Started)
	if q.trust.pacing(now) && !o.Throttled {
		o.Loosened = true
		return
	}
	if o.Accepted && r.Limit > 1 && q.count.windowed && untilReset > 0 {
		untilReset += q.trust.margin(q.longest, r.Limit)
	}
	if untilReset > o.Wait && (!o.Throttled || o.Wait <= 0) {
		o.Wait, o.quotaWait = untilReset, true
	}
}

// FleetGap returns how far apart all processes must keep their attempts, once the store
// has admitted so many. It is zero while the quota has room for more. q may be nil.
func (q *Quota) FleetGap(now time.Time, admissions int64) time.Duration {
	if q == nil || q.Processes < 2 || q.trust.pacing(now) {
		return 0
	}
	return q.fleet.gap(now, admissions)
}

// Forget drops the count.
func (q *Quota) Forget() { q.count, q.fleet = quotaCount{}, nil }

// Limit returns the size of the quota, or zero if that is unknown. q may be nil.
func (q *Quota) Limit() int64 {
	if q == nil {
		return 0
	}
	return q.count.limit
}

// Left returns what is left, or -1 if that is unknown, and the reset if it is known. q may be nil.
func (q *Quota) Left(now time.Time) (left int64, reset time.Time) {
	if q == nil {
		return -1, reset
	}
	c := q.count.at(now)
	if c.heard.IsZero() {
		return -1, reset
	}
	if c.windowed {
		reset = c.resetAt
	}
	return c.left(now), reset
}

// namesOnlyAReset reports whether a throttle gives no better time to come back than Reset. A spent
// bucket of requests does give one: its size tells how long one request takes to refill.
func (a *Answer) namesOnlyAReset() bool {
	q := a.Quota
	spentBucket := a.HasQuota && q.Refills && q.Requests && q.Remaining == 0 && q.Limit > 0 && q.Reset == a.Reset
	return a.Wait <= 0 && !spentBucket
}

// A quotaCount is the latest reading of a quota that is believed.
type quotaCount struct {
	remaining int64
	limit     int64         // as stated, or the most that has been seen; zero: unknown
	refill    time.Duration // for one request; zero for a window
	heard     time.Time
	trip      time.Duration // of that answer, by which its reset may be late
	started   uint64        // attempts that had started by then
	resetAt   time.Time     // zero if there is no count
	windowed  bool          // resetAt is the host's, not just the end of our belief
}

// at returns the count as of now. A new window has room for one attempt: a
// sliding window gives back no more, and the answer tells the rest.
func (c quotaCount) at(now time.Time) quotaCount {
	if c.windowed && !now.Before(c.resetAt) {
		c = quotaCount{remaining: 1, limit: c.limit, resetAt: c.resetAt.Add(quotaLife)}
	}
	if !now.Before(c.resetAt) {
		return quotaCount{}
	}
	return c
}

func (c *quotaCount) left(now time.Time) int64 {
	if c.refill > 0 {
		return min(c.remaining+int64(now.Sub(c.heard)/c.refill), c.limit)
	}
	return c.remaining
}

// note takes in the answer to a, one of the attempts started so far. It returns how
// long the host must be left alone, if the quota is spent.
func (c *quotaCount) note(now time.Time, r QuotaReading, a *Attempt, started uint64) (wait time.Duration) {
	next := quotaCount{remaining: r.Remaining, limit: r.Limit, heard: now, trip: now.Sub(a.SentAt), started: started}
	if r.Limit <= 0 || !r.Requests {
		next.limit = c.limit
		if r.Remaining > 0 {
			next.limit = max(c.limit, r.Remaining+1)
		}
	}
	switch {
	case r.Reset < 0:
	case !r.Refills:
		wait, next.windowed = r.Reset, true
	case r.Requests && next.limit > max(r.Remaining, 1):
		next.refill = r.Reset / time.Duration(next.limit-r.Remaining)
		wait = next.refill
	default: // what one request takes of this bucket is unknown
		wait, next.windowed = min(r.Reset, max(r.Reset/20, time.Second)), r.Remaining == 0
	}
	next.resetAt = now.Add(wait)
	if !next.windowed {
		next.resetAt = next.resetAt.Add(quotaLife)
	}

	if r.Remaining <= 0 {
		*c = next
		return wait
	}
	if a.Number > c.started || !c.outdates(now, &next) {
		*c = next
	}
	return 0
}

// outdates reports whether the host counted c after next, whose attempt overlapped with it.
func (c *quotaCount) outdates(now time.Time, next *quotaCount) bool {
	shift := next.resetAt.Sub(c.resetAt)
	if c.windowed && next.windowed && (shift > sameReset+next.trip || -shift > sameReset+c.trip) {
		return shift < 0 // they are of different windows
	}
	return next.remaining >= c.left(now)
}

// Spent reports whether the answer shows a quota with nothing left.
func (a *Answer) Spent() bool { return a.HasQuota && a.Quota.Remaining == 0 }

// Explained reports whether a spent quota accounts for a throttle, so that there is no limit to learn
// from it. A bucket that gives no reset does not: its rate is just what must be learned.
func (a *Answer) Explained() bool { return a.Spent() && (!a.Quota.Refills || a.Quota.Reset >= 0) }
