// Package limitgate keeps the count of one limit in one scope, such as the
// tokens of one tenant or the requests to one domain.
package limitgate

import (
	"math"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

// A Gate admits attempts within the terms that they bring. Call [Gate.Init] first.
type Gate struct {
	admit.Gate // its lock guards what follows

	limit   constraint.Limit
	store   *storeClient      // nil unless the count is shared
	terms   *constraint.Terms // the latest
	waited  time.Duration
	refused int64
}

// Init readies a new gate. If store is not nil, the count is shared there under id.
func (g *Gate) Init(store fleet.Store, id string) {
	g.Constraints = []constraint.Constraint{&g.limit}
	if store != nil {
		g.store = newStoreClient(g, store, id)
		g.Remote, g.Constraints = g.store, append(g.Constraints, g.store)
	}
}

// SetTerms gives the terms by which the gate describes itself.
func (g *Gate) SetTerms(t *constraint.Terms) {
	g.Lock()
	defer g.Unlock()
	g.terms = t
}

// Answered tells what came of an attempt at the given time. o needs only Responded and Correction.
func (g *Gate) Answered(a *constraint.Attempt, o *constraint.Outcome, at time.Time) {
	g.LockAt(at)
	g.ReportLocked(a, o)
	g.Unlock()
	if o.Correction != 0 {
		g.Flush()
	}
}

// Correct adds to the cost of an attempt that has been answered, or takes from it. Call [Gate.Flush] next.
func (g *Gate) Correct(a *constraint.Attempt, by int64) {
	g.Lock()
	defer g.Unlock()
	g.AmendLocked(a, &constraint.Outcome{Answer: constraint.Answer{Correction: by}})
}

// Flush tells the store of any corrections, and waits for its answer.
func (g *Gate) Flush() {
	if g.store != nil {
		g.store.flush()
	}
}

// NoteWait counts time for which the limit held a call back.
func (g *Gate) NoteWait(d time.Duration) {
	g.Lock()
	defer g.Unlock()
	g.waited += min(d, math.MaxInt64-g.waited)
}

// NoteRefusal counts a call that the limit refused.
func (g *Gate) NoteRefusal() {
	g.Lock()
	defer g.Unlock()
	g.refused++
}

// Status is a Gate's state at one moment.
type Status struct {
	Used    int64
	Queued  int
	Waited  time.Duration
	Refused int64
}

// Status returns the gate's present state.
func (g *Gate) Status() Status {
	now := g.Lock()
	defer g.Unlock()
	load := g.LoadLocked()
	s := Status{Used: load.InFlight, Queued: load.Queued, Waited: g.waited, Refused: g.refused}
	if g.terms != nil && g.terms.Window > 0 {
		s.Used = g.limit.Used(now, g.terms)
	}
	return s
}
