package limitgate

import (
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

// rejoinTime is how long a process keeps to its share after an outage. The others
// do not find the store at the same moment, and until they do it cannot count what they have sent.
const rejoinTime = 2 * time.Second

// An outage holds a process to its share of a limit while the store is down. It supposes that each of the
// processes sends what this one does, on top of what the store last said was used. So a spent budget stays spent.
//
// Apart from over and owe, its methods may be called on nil.
type outage struct {
	processes int
	closed    bool // calls fail, so there is nothing to share
	since     time.Time
	backAt    time.Time // when the store first answered again; zero while it is down

	// In both of these, each cost of this process stands once for every process.
	supposed constraint.Limit  // what the fleet has used
	debts    constraint.Ledger // what the store has not been told of
}

func newOutage(now time.Time, t *constraint.Terms, seen *sighting, reply *fleet.Reply) *outage {
	o := &outage{processes: max(seen.processes, 1), closed: reply.Closed, since: now}
	if now.Sub(seen.at) > fleet.ActiveLife {
		o.processes = max(o.processes, reply.Processes)
	}
	if t.Window > 0 && seen.Used > 0 {
		o.supposed.Add(seen.at, t, seen.Used)
	}
	return o
}

// times returns the cost of so many attempts, up to the most that a ledger takes.
func times(cost int64, n int) int64 {
	if cost > constraint.MaxCost/int64(n) {
		return constraint.MaxCost
	}
	return cost * int64(n)
}

func (o *outage) down() bool { return o != nil && o.backAt.IsZero() }

func (o *outage) over(now time.Time) bool {
	return !o.backAt.IsZero() && (o.closed || now.Sub(o.backAt) >= rejoinTime)
}

// check holds an attempt to the share. One that is larger than that goes when nothing else is counted.
func (o *outage) check(now time.Time, d *constraint.Demand) constraint.Hold {
	if o == nil || o.closed {
		return constraint.Hold{}
	}
	load := constraint.Load{InFlight: times(d.Load.InFlight, o.processes)}
	all := constraint.Demand{Patience: d.Patience, Load: &load, Terms: d.Terms, Cost: min(times(d.Cost, o.processes), d.Terms.Size())}
	h := o.supposed.Check(now, &all)
	if h.Cause == "" {
		return h
	}
	h.Until = constraint.Earlier(h.Until, now.Add(pollEvery))
	if !o.down() { // it is about to end, so no call is refused for it
		h.Bound, h.Refused = time.Time{}, false
	}
	return h
}

func (o *outage) charge(now time.Time, a *constraint.Attempt) {
	if o != nil && a.Terms.Window > 0 {
		o.supposed.Add(now, a.Terms, times(a.Cost, o.processes))
	}
}

// correct adds to the cost of an attempt, or takes from that of one that was charged here.
func (o *outage) correct(now time.Time, a *constraint.Attempt, by int64) {
	switch {
	case o == nil:
	case by > 0:
		o.supposed.Add(now, a.Terms, times(by, o.processes))
	case a.Receipt < 0 && !a.SentAt.Before(o.since):
		o.supposed.Correct(now, a.Terms, a.Terms.Stamp(a.SentAt), -times(-by, o.processes))
	}
}

// owe notes a cost that the store must be told of, and returns its stamp.
func (o *outage) owe(now time.Time, t *constraint.Terms, cost int64) int64 {
	if t.Window == 0 {
		return 0
	}
	return o.debts.Add(now, t, times(cost, o.processes))
}

// forgive takes from a debt, unless the store has been told of it.
func (o *outage) forgive(now time.Time, t *constraint.Terms, stamp, cost int64) {
	if o != nil {
		o.debts.Correct(now, t, stamp, -times(cost, o.processes))
	}
}
