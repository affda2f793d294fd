package constraint

import "time"

// timerSlack is how late a timer may be. A learned rate gets the burst to make up for it.
const timerSlack = 5 * time.Millisecond

// Learned keeps attempts to the rate that a learner finds from the host's throttles.
// It follows the pause in the gate's list, and is forgotten after ten minutes without traffic.
type Learned struct {
	Pause *Pause

	learner *learner // nil until the host pushes back
	bucket  Rate
	share   float64 // of the rate that is this process's
}

// A Lesson is what one process has learned, for others to take up.
type Lesson struct {
	Estimate, Span float64
	Doubting       bool
}

// Check implements [Constraint].
func (l *Learned) Check(now time.Time, d *Demand) Hold {
	if !l.Active(now) {
		return Hold{}
	}
	return l.bucket.Check(now, d)
}

// Charge implements [Constraint].
func (l *Learned) Charge(now time.Time, a *Attempt) {
	if !l.Active(now) {
		l.Forget(now)
		return
	}
	paced := a.paced
	l.bucket.Charge(now, a)
	a.paced = paced || l.Rate(now) > 0 // the search for a first estimate is no known rate
}

// Report implements [Constraint].
func (l *Learned) Report(now time.Time, a *Attempt, o *Outcome) {
	switch {
	case a == nil:
		if o.Resume.Equal(now) {
			l.learner.resumed(now)
		}
	case o.Throttled && !o.own && o.Cause != ByQuota:
		if l.learner == nil {
			l.learner = newLearner(now)
		}
		l.learner.throttled(now, l.Pause.Until())
	case o.Accepted && l.learner != nil:
		before := l.learner.estimate
		o.NewLesson = l.learner.accepted(now, o.fresh, o.Load.Queued > 0)
		if l.learner.estimate != before {
			o.Rate = l.Rate(now)
		}
	}
	l.bucket.Report(now, a, o)
	l.Share(now, l.share)
	o.Loosened = true
}

// Active reports whether the host has pushed back lately. l may be nil.
func (l *Learned) Active(now time.Time) bool {
	return l != nil && l.learner != nil && !l.learner.stale(now)
}

// Forget drops all that has been learned.
func (l *Learned) Forget(now time.Time) {
	l.learner = nil
	l.Share(now, l.share)
}

// Share sets the part of the rate that is this process's.
func (l *Learned) Share(now time.Time, share float64) {
	l.share = share
	rate, burst := l.Ceiling(now)
	l.bucket.Set(now, rate*share, int(float64(burst)*share), true)
}

// Ceiling returns the rate in force, or zero, and its burst. l may be nil.
func (l *Learned) Ceiling(now time.Time) (rate float64, burst int) {
	if l.Active(now) {
		rate = l.learner.rate()
	}
	return rate, 1 + int(rate*timerSlack.Seconds())
}

// Rate returns the rate in force if it rests on an estimate, and otherwise zero. l may be nil.
func (l *Learned) Rate(now time.Time) float64 {
	if !l.Active(now) || l.learner.estimate == 0 {
		return 0
	}
	return l.learner.rate()
}

// Step returns the least pause worth trying for a throttle that names no wait.
func (l *Learned) Step() time.Duration { return l.learner.step() }

// Bucket returns the bucket that keeps the rate.
func (l *Learned) Bucket() *Rate { return &l.bucket }

// Lesson returns what has been learned.
func (l *Learned) Lesson() Lesson {
	return Lesson{l.learner.estimate, l.learner.span, l.learner.noise.doubting}
}

// Adopt takes up another process's lesson.
func (l *Learned) Adopt(now time.Time, from Lesson) {
	if l.learner == nil {
		l.learner = newLearner(now)
	}
	l.learner.adopt(now, LimitOrZero(from.Estimate), LimitOrZero(from.Span), from.Doubting)
	l.Share(now, l.share)
}

// CountOthers counts attempts by other processes: the host's limit is on all of them together.
func (l *Learned) CountOthers(now time.Time, attempts int64) {
	if l.Active(now) && attempts > 0 {
		l.learner.cycle.accepted += int32(min(attempts, 1<<20))
		l.Share(now, l.share)
	}
}
