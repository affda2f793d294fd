package constraint

import "time"

// trialPatience is how long an attempt that gets no answer, such as a long poll, holds up the next trial.
const trialPatience = 10 * time.Second

// Trial lets attempts go one at a time, each once the one before has been answered.
type Trial struct{}

// Check implements [Constraint].
func (Trial) Check(now time.Time, d *Demand) Hold {
	if end := d.Load.LastStart.Add(trialPatience); d.Load.Unanswered > 0 && now.Before(end) {
		return Hold{Cause: ByPause, Until: end, Share: 1}
	}
	return Hold{}
}

// Charge implements [Constraint].
func (Trial) Charge(time.Time, *Attempt) {}

// Report implements [Constraint].
func (Trial) Report(time.Time, *Attempt, *Outcome) {}
