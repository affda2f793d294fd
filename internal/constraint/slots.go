package constraint

import "time"

// Slots limits the attempts in flight. The gate counts them, from their
// admission until their slot is freed.
type Slots struct {
	Limit int64 // zero or less: none
}

// Check implements [Constraint].
func (s *Slots) Check(_ time.Time, d *Demand) Hold {
	if s.Limit > 0 && d.Load.InFlight+d.Ahead+d.Cost > s.Limit {
		return Hold{Cause: ByConcurrency, Share: 1 / float64(s.Limit)}
	}
	return Hold{}
}

// Charge implements [Constraint].
func (*Slots) Charge(time.Time, *Attempt) {}

// Report implements [Constraint].
func (*Slots) Report(time.Time, *Attempt, *Outcome) {}
