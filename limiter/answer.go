package limiter

import "time"

// An Answer is what came of an attempt. The zero value is one that says nothing of the pace.
type Answer struct {
	Accepted  bool          // the host served it
	Throttled bool          // the host said to slow down,
	Wait      time.Duration // for this long; zero if it did not say
	Step      time.Duration // where the gate's own guesses at Wait start

	Quota    Quota
	HasQuota bool
}

// A Quota is what one response says that the caller has left.
type Quota struct {
	Remaining int64         // negative: unknown
	Limit     int64         // zero or less: unknown
	Reset     time.Duration // negative: unknown
	Refills   bool          // Reset is when a bucket is full again, not the end of a window
	Requests  bool          // it counts requests, not tokens or bytes
}

// News is what an Answer changed.
type News struct {
	Pause time.Duration // a new pause, or one that has grown by more than a second
	Cause Cause         // of that pause: ByPause, or ByQuota if an exhausted quota set its length
	Rate  float64       // a newly learned rate
}
