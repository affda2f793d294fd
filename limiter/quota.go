package limiter

import "time"

const (
	// quotaLife is how long a count that names no reset is believed, and a limit after its reset.
	quotaLife = time.Minute
	// sameReset is how far apart two responses may put one reset, since servers round to seconds.
	sameReset = 1500 * time.Millisecond
)

// A Quota is what one response says that the caller has left.
type Quota struct {
	Remaining int64         // negative: unknown
	Limit     int64         // zero or less: unknown
	Reset     time.Duration // negative: unknown
	Refills   bool          // Reset is when a bucket is full again, not the end of a window
	Requests  bool          // it counts requests, not tokens or bytes
}

// A ledger keeps attempts within the quota.
type ledger struct {
	remaining int64
	limit     int64         // as stated, or the most that has been seen; zero: unknown
	refill    time.Duration // for one request; zero for a window
	heard     time.Time
	trip      time.Duration // of that answer, by which its reset may be late
	sent      uint64        // attempts that had started by then
	resetAt   time.Time
	windowed  bool // resetAt is the host's, not just the end of our belief
}

// note takes in the answer to the attempt of c, one of sent so far. It returns how
// long the host must be left alone, if the quota is exhausted.
func (l *ledger) note(now time.Time, q Quota, c *Call, sent uint64) (wait time.Duration) {
	l.roll(now)
	trip := now.Sub(c.SentAt)
	next := ledger{remaining: q.Remaining, limit: q.Limit, heard: now, trip: trip, sent: sent, resetAt: now.Add(quotaLife)}
	if q.Limit <= 0 || !q.Requests {
		if next.limit = l.limit; q.Remaining > 0 {
			next.limit = max(l.limit, q.Remaining+1)
		}
	}
	switch {
	case q.Reset < 0:
	case !q.Refills:
		wait, next.windowed = q.Reset, true
	case q.Requests && next.limit > max(q.Remaining, 1):
		next.refill = q.Reset / time.Duration(next.limit-q.Remaining)
		wait = next.refill
	default: // what one request takes of this bucket is unknown
		wait, next.windowed = min(q.Reset, max(q.Reset/20, time.Second)), q.Remaining == 0
	}
	if next.windowed {
		next.resetAt = now.Add(wait)
	} else {
		next.resetAt = next.resetAt.Add(wait)
	}

	// An attempt that overlapped with the last report may have been counted before it.
	if c.number <= l.sent && now.Before(l.resetAt) {
		shift := next.resetAt.Sub(l.resetAt)
		if l.windowed && next.windowed && (shift > sameReset+trip || -shift > sameReset+l.trip) {
			if shift < 0 && q.Remaining > 0 {
				return 0 // of an earlier window
			}
		} else if q.Remaining > 0 && q.Remaining >= l.left(now) {
			return 0
		}
	}
	*l = next
	if q.Remaining > 0 {
		return 0
	}
	return wait
}

// roll starts a new window once the old one is over, with room for one attempt:
// a sliding window gives back no more, and the answer tells the rest.
func (l *ledger) roll(now time.Time) {
	if l.windowed && !now.Before(l.resetAt) {
		*l = ledger{remaining: 1, limit: l.limit, resetAt: l.resetAt.Add(quotaLife)}
	}
}

func (l *ledger) left(now time.Time) int64 {
	if l.refill > 0 {
		return min(l.remaining+int64(now.Sub(l.heard)/l.refill), l.limit)
	}
	return l.remaining
}

// hold returns the time before which no further attempt fits in the quota, if
// the unanswered ones are yet to be counted. One at a time may always go: an
// exhausted quota is a pause, and past that only an answer can bring news.
func (l *ledger) hold(now time.Time, unanswered int) time.Time {
	if l == nil || l.resetAt.IsZero() {
		return time.Time{}
	}
	l.roll(now)
	switch short := int64(unanswered) + 1 - l.left(now); {
	case !now.Before(l.resetAt):
		*l = ledger{}
	case unanswered == 0 || short <= 0:
	case l.refill > 0:
		return earlier(now.Add(l.refill-now.Sub(l.heard)%l.refill), l.resetAt)
	default:
		return l.resetAt
	}
	return time.Time{}
}

// dropQuotaLocked forgets the count, and ends the part of the pause that only
// the quota asked for. A shared pause stays, since the store would still enforce it.
func (g *Gate) dropQuotaLocked(now time.Time) {
	g.ledger = nil
	if g.link != nil || !g.pause.holds(now) || g.pauseCauseLocked(now) != ByQuota {
		return
	}
	rest := time.Unix(0, g.pause.throttleEnd).Sub(now)
	g.liftPauseLocked(now)
	g.pauseLocked(now, rest, rest, ByPause)
}
