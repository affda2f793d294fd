package constraint

import "time"

// Terms are the numbers of a limit. They come with each attempt, so that calls
// under different rules, or before and after an update, can share one count.
type Terms struct {
	Max    int64
	Window time.Duration // zero: Max is of what is in flight
	Burst  int64         // if set, the size of a bucket that gains Max in each Window
	ByCost bool          // attempts differ in cost, and may cost nothing
}

// Size returns the most that one attempt may cost.
func (t *Terms) Size() int64 {
	if t.Burst > 0 {
		return t.Burst
	}
	return t.Max
}

// Slack returns by how much more than Window an attempt may stay counted.
func (t *Terms) Slack() time.Duration {
	if t.Burst > 0 {
		return 0
	}
	return t.Margin() + t.Quantum()
}

// Gap returns the limit's pace for attempts of the given cost.
func (t *Terms) Gap(cost int64) time.Duration {
	return Seconds((t.Window + t.Slack()).Seconds() * float64(cost) / float64(t.Max))
}

// The bounds on how late an attempt is taken to have arrived.
const (
	usualDelay = 50 * time.Millisecond
	minMargin  = 65 * time.Millisecond
	maxMargin  = 3 * time.Second
)

// Margin returns the longest that an attempt is taken to be on its way. It costs 4% of the pace at most, where it can.
func (t *Terms) Margin() time.Duration { return min(max(t.Window/25, minMargin), maxMargin) }

// Quantum returns the step to which times are rounded up, so that a window has no more than about maxEntries of them.
func (t *Terms) Quantum() time.Duration {
	if t.Max <= maxEntries && t.Burst == 0 {
		return 0
	}
	return t.memory() / maxEntries
}

// memory returns for how long an attempt matters. A bucket may take many windows to fill.
func (t *Terms) memory() time.Duration {
	if t.Burst > t.Max {
		return Seconds(t.Window.Seconds() * float64(t.Burst) / float64(t.Max))
	}
	return t.Window
}

// A Limit holds attempts to the [Terms] that they bring: a window, a bucket or a cap on what is in flight.
//
// A window must hold where requests arrive, so it counts each from the latest time at which it can
// have done so. That is the time of its answer, less whatever part of the wait was plainly the server's work,
// and at most a margin after it had its connection.
type Limit struct {
	Ledger
	fastest time.Duration // of the answers so far; zero before the first
}

// Check implements [Constraint].
func (l *Limit) Check(now time.Time, d *Demand) Hold {
	t, ahead := d.Terms, d.Ahead
	if t.ByCost {
		ahead = 0 // what they cost is not known
	}
	switch {
	case d.Cost == 0:
		return Hold{}
	case t.Window > 0:
	case d.Load.InFlight+ahead <= t.Max-d.Cost:
		return Hold{}
	default:
		return Hold{Cause: ByLimit, Share: float64(d.Cost) / float64(t.Max)}
	}
	next := l.Due(now, t, d.Cost)
	due := next
	if ahead > 0 {
		due = l.Due(now, t, ahead+d.Cost)
	}
	if !due.After(now) {
		return Hold{}
	}
	h := until(ByLimit, due)
	h.Gap, h.Refused = t.Gap(d.Cost), next.Sub(now)-t.Slack() > d.MaxWait
	return h
}

// Charge implements [Constraint].
func (l *Limit) Charge(now time.Time, a *Attempt) {
	if a.Terms.Window > 0 {
		a.stamp = l.Add(now, a.Terms, a.Cost)
	}
}

// Report implements [Constraint].
func (l *Limit) Report(now time.Time, a *Attempt, o *Outcome) {
	if a == nil || a.Terms.Window == 0 {
		return
	}
	if o.Responded || !o.Left.IsZero() {
		l.place(now, a, o)
	}
	if o.Correction != 0 {
		a.stamp = l.Correct(now, a.Terms, a.stamp, o.Correction)
		o.Loosened = true
	}
}

// place moves an attempt to the time by which it has arrived.
func (l *Limit) place(now time.Time, a *Attempt, o *Outcome) {
	left, delay := Later(a.SentAt, o.Left), a.Terms.Margin()
	if o.Responded {
		took := max(now.Sub(left), 0)
		delay = min(delay, took, max(took-l.fastest, usualDelay))
		if l.fastest == 0 || took < l.fastest {
			l.fastest = took
		}
	}
	was := a.stamp
	a.stamp = l.Move(a.Terms, was, left.Add(delay), a.Cost)
	o.Loosened = a.stamp < was && a.Terms.Burst == 0
}
