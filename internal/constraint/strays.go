package constraint

import "time"

// Strays are attempts that were in flight when a gate was made, and so may draw on its quota unseen.
type Strays struct {
	Count int64
	Until time.Time // by when the host's counts include them
}

// Stray returns a record of a for a gate that it did not pass, where it has the given cost.
func (a *Attempt) Stray(cost int64) Attempt {
	return Attempt{Call: a.Call, Number: a.Number, SentAt: a.SentAt, Cost: cost, Alongside: a.Alongside, stray: true}
}

// Strayed reports whether a came from [Attempt.Stray].
func (a *Attempt) Strayed() bool { return a.stray }

// Answered counts the answer to one of them.
func (s *Strays) Answered() { s.Count-- }

func (s *Strays) at(now time.Time) int64 {
	if s != nil && s.Count > 0 && now.Before(s.Until) {
		return s.Count
	}
	return 0
}

// reviewBy returns t, or the time at which the strays cease to count if that is sooner.
func (s *Strays) reviewBy(now, t time.Time) time.Time {
	if s.at(now) > 0 {
		return Earlier(t, s.Until)
	}
	return t
}
