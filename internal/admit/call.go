package admit

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/constraint"
)

// A Call is one caller's standing at one queue. It lasts across the caller's
// attempts, so that a retry keeps its place.
type Call struct {
	constraint.Patience                     // set all but Arrived before it enters
	Costs               []int64             // of an attempt at each of the queue's gates; nil: 1 at each
	Terms               []*constraint.Terms // at each of them, or nil; the same for all calls in a queue
	Priority            int                 // higher goes first
	Bell                *Bell               // if set, a refusal for NoWait hangs it at the gate, and promises no turn

	// Belongs, if set, reports whether the call is still in the right queue. It is asked with the gates
	// locked before a call that has waited is let through, which otherwise fails with [ErrRecalled].
	Belongs func() bool

	Waited Waits // in the latest Enter

	age    uint64 // orders calls by first arrival; zero before it
	joined bool   // it has waited or been admitted, so MaxQueue does not count it again
	tries  int    // attempts admitted
	yields int    // turns that it has offered to calls with fewer

	forkAge *atomic.Uint64 // the age of the first of its forks to arrive; nil unless it was forked without one

	absentFrom *Queue // that has recalled it, until it has a place again

	first constraint.Attempt // at the first gate
	more  []constraint.Attempt

	// These are handed to constraints, and would otherwise be allocated each time.
	demand  constraint.Demand
	outcome constraint.Outcome
}

// Attempt returns the record of the latest attempt at the queue's gate with the given index.
func (c *Call) Attempt(gate int) *constraint.Attempt {
	if gate == 0 {
		return &c.first
	}
	if gate > len(c.more) {
		c.more = append(c.more, make([]constraint.Attempt, max(gate, len(c.Terms)-1)-len(c.more))...)
	}
	return &c.more[gate-1]
}

// Records returns the memory of c's records, emptied, for a new call to [Call.Reuse].
func (c *Call) Records() []constraint.Attempt {
	clear(c.more)
	return c.more
}

// ForgetLaterGates empties the records at all gates but the first, when others take their places.
func (c *Call) ForgetLaterGates() { clear(c.more) }

// Reuse gives a new call the memory of one that has ended.
func (c *Call) Reuse(records []constraint.Attempt) { c.more = records }

// Outcome returns a new outcome for a report on the latest attempt. It is good until the next.
func (c *Call) Outcome(a *constraint.Answer) *constraint.Outcome {
	c.outcome = constraint.Outcome{Answer: *a}
	return &c.outcome
}

// SetBreaker gives c its own breaker at the first gate. All calls in a queue must have the
// same. While it holds them, other queues go ahead, and only [Gate.ChangedLocked] wakes them early.
func (c *Call) SetBreaker(b constraint.Breaker) { c.demand.Breaker, c.first.Breaker = b, b }

// Move readies c for another queue, where it keeps its age and nothing else.
func (c *Call) Move() { *c = Call{age: c.age, forkAge: c.forkAge, absentFrom: c.absentFrom} }

// Clone returns a call that has c's standing and shares no memory with it.
func (c *Call) Clone() Call {
	clone := *c
	clone.more, clone.Waited, clone.Belongs = slices.Clone(c.more), nil, nil
	return clone
}

// Fork is Clone for calls that may wait side by side. They have one age, even
// if c has yet to arrive, and so go in the order in which they join the queue.
func (c *Call) Fork() Call {
	if c.age == 0 && c.forkAge == nil {
		c.forkAge = new(atomic.Uint64)
	}
	return c.Clone()
}

func (c *Call) cost(gate int) int64 {
	if c.Costs == nil {
		return 1
	}
	return c.Costs[gate]
}

func (c *Call) terms(gate int) *constraint.Terms {
	if c.Terms == nil {
		return nil
	}
	return c.Terms[gate]
}

func (c *Call) belongs() bool { return c.Belongs == nil || c.Belongs() }

// rank puts a call with a Bell behind those that wait in the queue. It has no place there, so its age would decide only when it raced one for a turn.
func (c *Call) rank() rank {
	if c.Bell != nil {
		return rank{priority: c.Priority, age: c.age | 1<<63}
	}
	return rank{priority: c.Priority, age: c.age}
}

// Waits is time spent in a queue, by cause.
type Waits []Wait

// A Wait is the time for which one cause held a call back.
type Wait struct {
	Cause constraint.Cause
	For   time.Duration
	Gate  int // its index in the queue
}

func (w Waits) add(cause constraint.Cause, gate int, d time.Duration) Waits {
	for i := range w {
		if w[i].Cause == cause && w[i].Gate == gate {
			w[i].For += d
			return w
		}
	}
	return append(w, Wait{cause, d, gate})
}

// since returns what has been added to w since it was as before.
func (w Waits) since(before Waits) (added Waits) {
	for i, wait := range w {
		if i < len(before) {
			wait.For -= before[i].For
		}
		if wait.For > 0 {
			added = append(added, wait)
		}
	}
	return added
}

// ErrRecalled is what Enter returns to the calls that [Queue.Recall] sends back.
var ErrRecalled = errors.New("limiter: recalled")

// A Refusal is the error for a wait that would be in vain.
type Refusal struct {
	Cause    constraint.Cause
	Gate     int       // the index of the gate with that cause
	NoWait   bool      // the call would not wait at all
	RetryAt  time.Time // the earliest that a new call could be let through
	Deadline bool      // the call's deadline is what the wait would exceed
	Full     bool      // MaxQueue calls are waiting
	Err      error     // why a store that must be asked cannot be

	// These are set for a call with a Bell.
	Holder *Gate     // where it hangs
	Review time.Time // when to try again if it has not rung; zero: not known
}

func (r *Refusal) Error() string {
	return "refused for " + string(r.Cause) + " until " + r.RetryAt.Format(time.RFC3339)
}
