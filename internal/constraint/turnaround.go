package constraint

import "time"

// ByLatency is the cause of a refusal by [Turnaround].
const ByLatency Cause = "latency"

const (
	turnaroundWindow = 32 // answers; the latest one to two windows count
	turnaroundLeast  = 4  // answers before the fastest of them is believed
)

// A Turnaround refuses a queued call that has too little time left for the host to answer it.
//
// Too little is less than the fastest recent answer took, so no call is lost that would
// have finished. Under overload that is not enough: every call reaches the head of the
// queue with just that much left, and most are cut in flight. So each such cut widens
// a margin, up to twice the slowest recent answer, and each answer narrows it. The margin
// applies only to calls that have spent a quarter of their time waiting.
//
// A call that can go at once always goes, which is how a host that got faster is noticed.
// It must come last in a gate's list, to see whether anything holds the call.
type Turnaround struct {
	fastest, slowest [2]time.Duration // in this window and the one before
	margin           time.Duration
	answers          int
	reported         time.Time // the latest report on an attempt
}

// Check implements [Constraint].
func (t *Turnaround) Check(_ time.Time, d *Demand) Hold {
	queued := d.Held || d.Load.Queued > 0 && d.Arrived.Before(t.reported)
	if !queued || d.Deadline.IsZero() {
		return Hold{}
	}
	need := min(t.margin, d.Deadline.Sub(d.Arrived)/4*3)
	if t.answers >= turnaroundLeast {
		need = max(need, min(t.fastest[0], t.fastest[1]))
	}
	if need <= 0 {
		return Hold{}
	}
	if last := d.Deadline.Add(-need); d.From.Before(last) {
		return Hold{Review: last}
	}
	return Hold{Cause: ByLatency, Refused: true}
}

// Charge implements [Constraint].
func (*Turnaround) Charge(time.Time, *Attempt) {}

// Report implements [Constraint].
func (t *Turnaround) Report(now time.Time, a *Attempt, o *Outcome) {
	if a == nil {
		return
	}
	t.reported = now
	took, slowest := now.Sub(a.SentAt), max(t.slowest[0], t.slowest[1])
	switch {
	case o.Accepted:
		t.add(took)
	case o.Expired && o.Load.Queued > 0: // another call could have used the slot
		t.margin = min(max(t.margin, took)+slowest/4, 2*slowest)
	}
}

func (t *Turnaround) add(took time.Duration) {
	if t.answers == 0 {
		t.fastest[0] = took
	}
	if t.answers%turnaroundWindow == 0 {
		t.fastest, t.slowest = [2]time.Duration{took, t.fastest[0]}, [2]time.Duration{took, t.slowest[0]}
	}
	t.answers++
	t.fastest[0], t.slowest[0] = min(t.fastest[0], took), max(t.slowest[0], took)
	t.margin = min(t.margin-t.margin/128, 2*max(t.slowest[0], t.slowest[1]))
}
