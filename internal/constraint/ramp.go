package constraint

import "time"

const (
	rampStart = 100 * time.Millisecond
	rampEnd   = time.Millisecond
	rampLife  = 5 * time.Second
)

// A Ramp brings traffic that has no known rate back gently from a pause. The gaps
// between attempts start at rampStart and lose a fifth each time. The ramp is over
// when they fall below rampEnd, after about half a second, or rampLife after the pause.
// It goes after the rates in a gate's list.
type Ramp struct {
	resumed time.Time
	gap     time.Duration // the next one, or zero
	end     time.Time     // of the latest one
}

// Check implements [Constraint].
func (r *Ramp) Check(_ time.Time, d *Demand) Hold {
	if r.end.After(d.From) {
		return until(ByRate, r.end)
	}
	return Hold{}
}

// Charge implements [Constraint].
func (r *Ramp) Charge(now time.Time, a *Attempt) {
	if a.paced || r.gap < rampEnd || now.Sub(r.resumed) > rampLife {
		r.gap = 0
	}
	r.end = now.Add(r.gap)
	r.gap -= r.gap / 5
}

// Report implements [Constraint].
func (r *Ramp) Report(_ time.Time, _ *Attempt, o *Outcome) {
	if !o.Resume.IsZero() {
		r.resumed, r.gap = o.Resume, rampStart
	}
}
