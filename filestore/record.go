package filestore

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

const (
	// idleLife is how long a record is kept after it has ceased to hold anyone back.
	idleLife = time.Minute
	// grace is how late a user may be for its turn before it loses its place in the line.
	grace = 100 * time.Millisecond
	// Nobody knows when a slot comes free, so a user that waits for one asks again within these bounds.
	minPoll, maxSlotPoll = 5 * time.Millisecond, 200 * time.Millisecond
	// maxIdleUsers bounds the users in one record that neither hold nor wait for anything.
	// A tool that a shell runs in a loop leaves one behind each time.
	maxIdleUsers = 32
)

// An instant is a time on a record's clock, as the time since 1970.
type instant = time.Duration

// A record is what a state and a count have in common: a clock, an expiry and the processes that use it.
//
// Its clock runs ahead of the machine's by all the steps back that it has seen that one make.
// So it never goes back, and no step makes a wait longer than it was when the record was last used.
type record struct {
	Now     instant          `json:"now"`
	Skew    time.Duration    `json:"skew,omitzero"`
	Expires instant          `json:"expires"`
	Users   map[string]*user `json:"users,omitempty"`
}

// A user is one store's part in a state, or one sender's in a count.
type user struct {
	Seen  instant `json:"seen"`  // at its latest request
	Until instant `json:"until"` // when it is forgotten
	Lease claim   `json:"lease,omitzero"`
	Place claim   `json:"place,omitzero"` // in the line of those that wait

	// Of a count only: the number of its latest request, the changes that have been made, and the stamp of its grant.
	Number uint64 `json:"number,omitzero"`
	Made   uint64 `json:"made,omitzero"`
	Stamp  int64  `json:"stamp,omitzero"`
}

// A claim is a cost that is held or waited for.
type claim struct {
	Cost  int64   `json:"cost"`
	Since instant `json:"since,omitzero"`
	Until instant `json:"until"`
}

func (r *record) common() *record { return r }

// advance sets the clock from the machine's, and forgets the users and claims that have run out.
func (r *record) advance(machine instant) {
	r.Skew = max(r.Skew, r.Now-machine)
	r.Now = machine + r.Skew
	var idle []string
	maps.DeleteFunc(r.Users, func(_ string, u *user) bool { return u == nil || u.Until <= r.Now })
	for name, u := range r.Users {
		for _, c := range []*claim{&u.Lease, &u.Place} {
			if c.Until <= r.Now {
				*c = claim{}
			}
		}
		if u.Lease.Cost == 0 && u.Place.Cost == 0 {
			idle = append(idle, name)
		}
	}
	if len(idle) > maxIdleUsers {
		slices.SortFunc(idle, func(a, b string) int { return cmp.Compare(r.Users[b].Seen, r.Users[a].Seen) })
		for _, name := range idle[maxIdleUsers:] {
			delete(r.Users, name)
		}
	}
}

// after returns the time d from now, or the furthest that cannot overflow.
func (r *record) after(d time.Duration) instant { return r.Now + min(d, constraint.Forever) }

// keep has the record last until at least the given time.
func (r *record) keep(until instant) { r.Expires = max(r.Expires, until) }

// visit returns the user with the given name, which is remembered for at least so long.
func (r *record) visit(name string, life time.Duration) *user {
	if r.Users == nil {
		r.Users = map[string]*user{}
	}
	u := cmp.Or(r.Users[name], new(user))
	r.Users[name], u.Seen, u.Until = u, r.Now, max(u.Until, r.after(life))
	r.keep(u.Until)
	return u
}

// setLease notes all that u has in flight.
func (r *record) setLease(u *user, held int64) {
	u.Lease = claim{}
	if held > 0 {
		u.Lease = claim{Cost: held, Until: r.after(fleet.LeaseLife)}
	}
}

// leased returns what all users have in flight.
func (r *record) leased() (cost int64) {
	for _, u := range r.Users {
		cost += u.Lease.Cost
	}
	return cost
}

// ahead returns how many users are ahead of u in the line, and the cost that they wait for.
func (r *record) ahead(u *user) (users, cost int64) {
	for _, other := range r.Users {
		if other.Place.Cost > 0 && (u.Place.Cost == 0 || other.Place.Since < u.Place.Since) {
			users, cost = users+1, cost+other.Place.Cost
		}
	}
	return users, cost
}

// wait puts u at the end of the line, or keeps its place there, until shortly after it is to ask again.
func (r *record) wait(u *user, cost int64, retry time.Duration) {
	since := u.Place.Since
	if u.Place.Cost == 0 {
		since = r.Now
		for _, other := range r.Users {
			since = max(since, other.Place.Since+1)
		}
	}
	u.Place = claim{cost, since, r.after(retry + grace)}
}

// slotPoll returns when to ask again for a slot: the later, the longer none has been granted and the more users are ahead.
func (r *record) slotPoll(granted instant, ahead int64) time.Duration {
	poll := min(max((r.Now-granted)/6, minPoll), maxSlotPoll)
	return min(poll+poll*time.Duration(ahead)/2, maxSlotPoll)
}
