package constraint

import "time"

// Forever is longer than any real wait, yet safe to add to a time or to itself.
const Forever = 100 * 365 * 24 * time.Hour

// OrForever returns a limit, or Forever if it is zero or less.
func OrForever(limit time.Duration) time.Duration {
	if limit > 0 {
		return limit
	}
	return Forever
}

// Seconds converts a number of seconds, up to Forever.
func Seconds(s float64) time.Duration {
	return time.Duration(min(s*float64(time.Second), float64(Forever)))
}

// Later returns the later time.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Earlier returns the earlier time, where zero stands for never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
