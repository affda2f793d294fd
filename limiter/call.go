package limiter

import (
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
)

// A Cause is something that holds a call back.
type Cause int8

// The causes.
const (
	ByRate Cause = iota
	ByConcurrency
	ByPause
	ByGuard
	ByBan
	ByQuota
	ByStore
	numCauses
)

var causeNames = [numCauses]constraint.Cause{
	ByRate: constraint.ByRate, ByConcurrency: constraint.ByConcurrency, ByPause: constraint.ByPause,
	ByGuard: constraint.ByGuard, ByBan: constraint.ByBan, ByQuota: constraint.ByQuota, ByStore: constraint.ByStore,
}

// causes is the reverse of causeNames. Any other name counts as ByRate.
var causes = func() map[constraint.Cause]Cause {
	m := map[constraint.Cause]Cause{}
	for cause, name := range causeNames {
		m[name] = Cause(cause)
	}
	return m
}()

// Waits is time spent in the queue, indexed by Cause.
type Waits [numCauses]time.Duration

// A Call is one caller's standing at one Gate, kept across its attempts so that
// a retry keeps its place. Set the first three fields before it enters.
type Call struct {
	Deadline  time.Time     // when it gives up; zero: never
	MaxWait   time.Duration // most pause it sits out while nothing succeeds; negative: any
	GuardWait time.Duration // how long after the guard shut it still waits; negative: not at all

	Waited Waits     // by the latest Enter
	SentAt time.Time // when the latest attempt was admitted
	Ticket uint64    // what the guard's Pass returned for the latest attempt

	inner *admit.Call
}

func (c *Call) prepare() *admit.Call {
	if c.inner == nil {
		c.inner = new(admit.Call)
	}
	c.inner.Deadline, c.inner.MaxWait, c.inner.GuardWait = c.Deadline, c.MaxWait, c.GuardWait
	if c.MaxWait < 0 {
		c.inner.MaxWait = constraint.Forever
	}
	return c.inner
}

// Move readies c for another gate, where it keeps its age and nothing else.
func (c *Call) Move() {
	*c = Call{inner: c.prepare()}
	c.inner.Move()
}

// A Refusal is the error for a wait that would be in vain. With the cause
// ByConcurrency it means that the queue is full.
type Refusal struct {
	Cause    Cause
	RetryAt  time.Time // the earliest that a new call could be let through
	Deadline bool      // the call's deadline is what the wait would exceed
}

func (r *Refusal) Error() string {
	return "limiter: refused until " + r.RetryAt.Format(time.RFC3339)
}

func refusalOf(r *admit.Refusal) *Refusal {
	cause := causes[r.Cause]
	if cause == ByConcurrency && !r.Full {
		cause = ByRate
	}
	return &Refusal{Cause: cause, RetryAt: r.RetryAt, Deadline: r.Deadline}
}
