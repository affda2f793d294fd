package constraint

import "time"

// A Breaker is what a [Guard] asks. [limiter.Guard] describes the methods.
type Breaker interface {
	Hold(now time.Time) (since, until time.Time, early bool)
	Failing() bool
	Pass(now time.Time) uint64
}

// A Guard holds attempts while a circuit breaker is open, and lets its probes through.
// A call waits for the breaker to close for GuardWait, counted from when it opened.
type Guard struct{ Breaker Breaker }

// or returns a call's own breaker, if it has one.
func (g *Guard) or(own Breaker) Breaker {
	if own != nil {
		return own
	}
	return g.Breaker
}

// Check implements [Constraint].
func (g *Guard) Check(now time.Time, d *Demand) Hold {
	b := g.or(d.Breaker)
	opened, next, probing := b.Hold(now)
	shut := now.Before(next)
	if opened.IsZero() {
		if shut {
			return Hold{Cause: ByGuard, Until: next}
		}
		return Hold{Wary: b.Failing()}
	}
	givesUp := opened.Add(max(d.GuardWait, 0))
	switch {
	case shut && !probing:
		return Hold{Cause: ByGuard, Until: next, Bound: next, Refused: next.After(givesUp)}
	case shut || d.Ahead > 0: // another call's probe decides, at an unknown time
		return Hold{Cause: ByGuard, Until: next, Refused: !now.Before(givesUp), Review: givesUp}
	}
	return Hold{Trial: true}
}

// Charge implements [Constraint].
func (g *Guard) Charge(now time.Time, a *Attempt) { a.Ticket = g.or(a.Breaker).Pass(now) }

// Report implements [Constraint]. The breaker's owner tells it of outcomes.
func (*Guard) Report(time.Time, *Attempt, *Outcome) {}
