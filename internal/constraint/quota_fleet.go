package constraint

import "time"

// plenty is a remainder that attempts in flight elsewhere are unlikely to have used up.
const plenty = 64

// A fleetCount is what is left of a quota that several processes draw on. The store numbers
// their attempts, so each answer tells at which number the quota ends. Attempts overtake each
// other, and so the lowest of the recent numbers counts. From there on they go one at a time.
type fleetCount struct {
	end, earlierEnd int64     // the lowest in the present span of time, and in the one before
	since           time.Time // when the present span began
	resetAt         time.Time
	trip            time.Duration // the longest of late
}

// note takes in the answer to a. f may be nil.
func (f *fleetCount) note(now time.Time, r QuotaReading, a *Attempt) *fleetCount {
	end, resetAt, trip := a.Receipt+r.Remaining, now.Add(r.Reset), now.Sub(a.SentAt)
	if f == nil || !now.Before(f.resetAt) {
		return &fleetCount{end, end, now, resetAt, trip}
	}
	if now.Sub(f.since) > f.settled() && (a.Receipt <= min(f.end, f.earlierEnd) || r.Remaining > plenty) {
		f.end, f.earlierEnd, f.since = end, f.end, now
	}
	f.end, f.resetAt, f.trip = min(f.end, end), Earlier(f.resetAt, resetAt), max(trip, f.trip-f.trip/16)
	return f
}

// settled returns the time by which the fleet will have heard the answer to an attempt.
func (f *fleetCount) settled() time.Duration { return f.trip + f.trip/2 + 50*time.Millisecond }

func (f *fleetCount) gap(now time.Time, admissions int64) time.Duration {
	if f == nil || !now.Before(f.resetAt) || admissions < min(f.end, f.earlierEnd) {
		return 0
	}
	return f.settled()
}
