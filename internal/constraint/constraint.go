// Package constraint holds the things that can keep an attempt from starting:
// a rate, slots, a pause, a quota and so on, each in a file of its own.
//
// Each is a pure type. It is told the time, and has no lock, timer or goroutine.
// Its owner, a gate of package admit, serializes the calls and never passes a
// time earlier than the last.
package constraint

import "time"

// A Constraint decides when the next attempt may start. A gate keeps a list of
// them, and goes through it in the same order for each of the three methods.
type Constraint interface {
	// Check says what stands in the way of an attempt, and changes nothing. The one
	// answer serves admission, the refusal of a hopeless wait and the statistics.
	Check(now time.Time, d *Demand) Hold
	// Charge counts an attempt that every constraint has let through.
	Charge(now time.Time, a *Attempt)
	// Report tells what came of an attempt. For news that concerns no attempt, a is nil.
	Report(now time.Time, a *Attempt, o *Outcome)
}

// A Cause is the word by which events and statistics name a wait.
type Cause string

// The causes of this package's constraints, and of a store.
const (
	ByRate        Cause = "rate"
	ByConcurrency Cause = "concurrency"
	ByPause       Cause = "pause"
	ByBan         Cause = "blocked"
	ByQuota       Cause = "quota"
	ByGuard       Cause = "breaker"
	ByStore       Cause = "store"
	ByLimit       Cause = "limit"
)

// Load is what a gate counts for all of its constraints, so that one that is
// added later knows of the attempts that started before it.
type Load struct {
	InFlight   int64     // the cost of the attempts that hold a slot
	Unanswered int64     // the cost of those that have not been reported
	Started    uint64    // attempts so far
	Elsewhere  int64     // attempts so far by other processes that share the limits
	LastStart  time.Time // of the latest
	Served     bool      // an attempt has been accepted
	Queued     int       // calls that wait
}

// Patience is how long a call is willing to wait. In every field, less is less patient.
type Patience struct {
	Deadline  time.Time     // zero: none
	Arrived   time.Time     // when the call first came to the gate
	MaxWait   time.Duration // the most pause that it sits out while nothing succeeds
	GuardWait time.Duration // for how long after the guard shut it still waits
	NoWait    bool          // it goes now or not at all
}

// Misses reports whether t is too late for the deadline.
func (p *Patience) Misses(t time.Time) bool { return !p.Deadline.IsZero() && !t.Before(p.Deadline) }

// Least returns a patience that runs out whenever p or other does.
func (p *Patience) Least(other *Patience) Patience {
	return Patience{
		Deadline: Earlier(p.Deadline, other.Deadline), Arrived: Earlier(p.Arrived, other.Arrived),
		MaxWait: min(p.MaxWait, other.MaxWait), GuardWait: min(p.GuardWait, other.GuardWait), NoWait: p.NoWait || other.NoWait,
	}
}

// A Demand is an attempt that wants to start.
type Demand struct {
	*Patience
	Load  *Load
	From  time.Time // the earliest that the constraints before this one let any call start, those ahead too
	Cost  int64
	Ahead int64         // the cost of the calls that go first
	Held  bool          // calls ahead, or the constraints before this one, keep it waiting
	Gap   time.Duration // the longest that the constraints before this one have given
	Terms *Terms        // for a [Limit]

	Breaker Breaker // if set, the guard asks this one instead of its own
}

// A Hold is a constraint's answer to a demand. The zero value lets it through.
type Hold struct {
	Cause Cause     // empty if the attempt may start
	Until time.Time // when to look again; zero: after a report or a freed slot
	Bound time.Time // if set, the attempt cannot start sooner, whatever happens meanwhile

	Refused bool      // the wait is more than the call's patience for this cause
	Review  time.Time // if set, when waiting calls must be checked again even though nothing has happened

	// The pace at which calls that are refused should come back, if it is known: the time
	// between two, or the share of the gate's slots that each takes. These may be set without a Cause.
	Gap   time.Duration
	Share float64

	Trial bool // the attempt tests a host that keeps failing, and falls to the call with fewest attempts
	Wary  bool // trials may be near, so calls should save their attempts
}

// until returns a hold that ends at t and no sooner.
func until(cause Cause, t time.Time) Hold { return Hold{Cause: cause, Until: t, Bound: t} }

// An Attempt is a gate's record of a call's latest attempt. Constraints keep in
// it what they need at the report, or at the call's next attempt.
type Attempt struct {
	Call   uint64 // tells the calls of one gate apart
	Number uint64 // among all of the gate's attempts
	SentAt time.Time
	Cost   int64
	Ticket uint64 // from the guard

	Alongside int64   // the attempts that were in flight when it started, in any process
	Elsewhere int64   // the Load's, when it started
	Breaker   Breaker // as in the Demand
	Terms     *Terms  // likewise
	Receipt   int64   // from the gate's store

	stamp int64 // in a limit's ledger

	pressed bool  // a learned limit held it back
	paced   bool  // a known rate spaces it from the next
	crowd   int32 // the attempts that the knee counted as it was sent, itself included

	pauses    uint64 // begun before it
	refusedAt tally  // the pause's, at the call's latest throttle
}

// Begin readies the record for the next attempt of a call.
func (a *Attempt) Begin(call uint64, now time.Time, cost int64) {
	a.Call, a.SentAt, a.Cost, a.paced = call, now, cost, false
}

// CountsFrom returns the time from which a [Limit] counts the attempt.
func (a *Attempt) CountsFrom() time.Time { return time.Unix(0, a.stamp) }

// An Answer is what the host said to an attempt. The zero value says nothing of the pace.
type Answer struct {
	Accepted   bool
	Throttled  bool
	Overloaded bool          // a bare 503, which may be push-back or a failure
	Wait       time.Duration // that the throttle names; zero if none
	MinWait    time.Duration // the least pause for the throttle; unlike Wait, it never replaces a longer reset
	Step       time.Duration // where guesses at a missing Wait start

	// Reset is the time until the last reset of the quotas that a throttle shows as spent
	// or gives no count for. It is the pause if Wait is zero or proves too short.
	Reset    time.Duration
	Quota    QuotaReading
	HasQuota bool

	TimedOut bool // a limit on the attempt ran out
	Expired  bool // the call's deadline passed while it was in flight

	Responded  bool      // for a [Limit]: there is a response, so the request has arrived
	Left       time.Time // for a [Limit]: when the request had its connection, if that is known
	Correction int64     // for a [Limit]: what to add to the attempt's cost
}

// An Outcome is an answer on its way down a gate's list of constraints. Each
// adds what it concludes, for those after it and for the caller.
type Outcome struct {
	Answer
	Load *Load
	News

	Resume    time.Time // if set, the end of the pause has moved to this time
	Loosened  bool      // a hold may now end before its Bound
	Tolerated bool      // the learned limits took the refusal for noise
	NewLesson bool      // the learned limits have something to tell other processes

	quotaWait bool // Wait is the reset of a spent quota
}

// News is what an answer changed.
type News struct {
	Heeded      bool          // the learned limits took the refusal for more than noise
	PushedBack  bool          // the bare 503 came amid successes
	Grew        bool          // the pause has begun or grown
	Pause       time.Duration // its length, if it is new or has grown by more than a second
	Cause       Cause         // of that pause
	Rate        float64       // a newly learned rate
	Concurrency int           // or concurrency
}
