// Package fleet is the protocol between a gate and the store that shares its
// limits with other processes. It is internal so that it can still change.
package fleet

import "time"

// A Store keeps the shared part of each state, and the count of each limit. Its methods are safe for
// concurrent use, and return within a short time whatever becomes of the store.
type Store interface {
	// Check reports bad settings.
	Check() error
	// Exchange tells the store what r says and, if asked, tries to admit one attempt, all in one atomic step.
	Exchange(r Request) Reply
	// Release frees one of the slots that this process holds under key.
	Release(key Key)
	// Resume lifts the pauses of a host or group, with all its tenants, for every process.
	Resume(scope Scope)
}

// A Scope is a host or a group.
type Scope struct {
	Name  string
	Group bool
}

// A Key names a state. It holds no secret.
type Key struct {
	Scope
	Tenant string // a hash in hex, or empty
}

// A Request is one process's side of an exchange.
type Request struct {
	Key Key

	// Count, if set, makes this a request about a limit's count. Of the other fields, only Admit then applies.
	Count *Count

	// Admit asks for one attempt within these limits, where zero is none.
	Admit       bool
	Rate        float64
	Burst       int
	Concurrency int           // if positive, an admitted attempt holds a slot until Release
	Spacing     time.Duration // the least gap after this attempt, whatever the burst
	Jitter      time.Duration // added to that gap

	// Pause is what is left of this process's pause. If it is News, it extends the
	// shared one. Otherwise it only replaces one that the store has lost: when
	// there is none, and no Resume has come since the one named by Resumed.
	Pause   Pause
	News    bool
	Resumed string

	// Notes that are not empty replace the shared ones.
	Notes Notes
	// Refused counts this process's attempts that the host has refused since its last request.
	Refused int64
}

// A Pause holds a state in every process.
type Pause struct {
	For   time.Duration
	Cause string // throttled, quota or blocked
}

// Notes are what processes have found out about a host. The store keeps them as they are.
type Notes struct {
	Lesson string // the learned limit; forgotten after 10 minutes without an admission
	Ban    string // the rate after a ban; forgotten a day after it was written and any pause has ended
}

// A Reply is the store's side of an exchange.
type Reply struct {
	// Outage counts the times that the store has gone down or come back, so it
	// is odd while it is down for all states.
	Outage    uint64
	Err       error // why it cannot serve this state; if set, the fields after Processes are not
	Closed    bool  // calls are to fail meanwhile
	Processes int   // that share this state; while it is down, a guess for a state that has not been seen

	Admitted bool
	Retry    time.Duration // if not, when to ask again,
	Earliest time.Duration // and the time before which the rate cannot admit it
	Full     bool          // it waits for a slot
	InFlight int64         // slots that all processes hold, this attempt's included; zero unless a slot was asked for

	Pause   Pause
	Resumed string // names the latest Resume, or is empty

	Notes       Notes
	Admissions  int64 // by all processes, this one included; it may start again from zero
	SinceLesson int64 // those of them since Lesson was written
	Refusals    int64 // the sum of all processes' Refused; it may start again from zero

	Count CountReply // if the request had a Count
}

// Down reports whether the store could not serve this state.
func (r *Reply) Down() bool { return r.Err != nil }
