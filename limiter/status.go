package limiter

import "time"

// Status is a Gate's state at one moment. A rate of zero is none.
type Status struct {
	InFlight, Queued int
	PausedUntil      time.Time // zero if it is not paused
	PauseCause       Cause     // ByPause, ByQuota or ByBan

	Rate, SetRate, LearnedRate float64 // the first is the one in force
	QuotaLeft                  int64   // -1 if unknown
	QuotaReset                 time.Time

	RestedAt time.Time     // when the bucket will be as a new one; zero if it is
	Learned  bool          // it holds a learned rate, a quota or a ban
	Spacing  time.Duration // see [Gate.Space]

	lastStart, gapEnd time.Time // for [Gate.Inherit]
}
