package admit

import (
	"time"

	"github.com/polite/polite/internal/constraint"
)

// maxPromises bounds how far ahead turns are promised, since callers who are refused may never come back.
const maxPromises = 1000

// returns is what a gate needs to spread the times at which refused calls come back, or to call them back.
type returns struct {
	next       time.Time     // the earliest time that has not been promised
	turnaround time.Duration // of recent attempts; zero: unknown

	timed   []*Bell // of calls that wait for a fixed time
	untimed []*Bell
}

// noteAnswer takes in how long an attempt took. r may be nil.
func (r *returns) noteAnswer(took time.Duration) {
	if r != nil {
		r.turnaround = max(took, r.turnaround+(took-r.turnaround)/8)
	}
}

// gap returns the time between attempts that each take the given share of the gate's slots. r may be nil.
func (r *returns) gap(share float64) time.Duration {
	turnaround := unknownWait
	if r != nil && r.turnaround > 0 {
		turnaround = r.turnaround + r.turnaround/8
	}
	return time.Duration(share * float64(turnaround))
}

func (g *Gate) makeReturnsLocked() {
	if g.returns == nil {
		g.returns = new(returns)
	}
}

// promiseLocked returns a time for a call to come back, from earliest on and a gap after the one before.
// It books nothing: other calls may take the room.
func (g *Gate) promiseLocked(now, earliest time.Time, gap, maxWait time.Duration) time.Time {
	g.makeReturnsLocked()
	at := constraint.Later(constraint.Later(now, earliest), g.returns.next)
	if ahead := at.Sub(earliest); ahead/maxPromises > gap && ahead > maxWait {
		at = earliest
	}
	g.returns.next = at.Add(gap)
	return at
}
