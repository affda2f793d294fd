package constraint

import (
	"math/rand/v2"
	"time"
)

// Spacing puts a gap after each attempt, whatever the burst: at least a
// Crawl-delay, and a random jitter on top of that and of any rate.
type Spacing struct {
	Owner  string // who asked for the gap
	Jitter time.Duration
	// NextToken returns when the gate's rates allow the next attempt. Jitter needs it.
	NextToken func(now time.Time) time.Time

	gap time.Duration
	end time.Time // of the gap after the latest attempt
}

// Gap returns the least gap. s may be nil.
func (s *Spacing) Gap() time.Duration {
	if s == nil {
		return 0
	}
	return s.gap
}

// End returns when the gap after the latest attempt ends.
func (s *Spacing) End() time.Time { return s.end }

// SetGap sets the least gap, which also holds after the latest attempt.
func (s *Spacing) SetGap(gap time.Duration, lastStart time.Time) {
	s.end = Later(s.end.Add(min(gap-s.gap, 0)), lastStart.Add(gap))
	s.gap = gap
}

// HoldUntil lengthens the present gap.
func (s *Spacing) HoldUntil(t time.Time) { s.end = Later(s.end, t) }

// Check implements [Constraint]. Jitter that is yet to be drawn counts as none.
func (s *Spacing) Check(now time.Time, d *Demand) (h Hold) {
	due := Later(now, s.end).Add(Seconds(float64(d.Ahead) * s.gap.Seconds()))
	if due.After(d.From) {
		h = until(ByRate, due)
	}
	h.Gap = max(s.gap, d.Gap) + max(s.Jitter, 0)
	return h
}

// Charge implements [Constraint].
func (s *Spacing) Charge(now time.Time, _ *Attempt) {
	s.end = now.Add(s.gap)
	if s.Jitter > 0 {
		s.end = Later(s.end, s.NextToken(now)).Add(rand.N(s.Jitter))
	}
}

// Report implements [Constraint].
func (*Spacing) Report(time.Time, *Attempt, *Outcome) {}
