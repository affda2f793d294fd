package transport

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hosts"
)

// A lane is the queue for those calls of one state that must pass the same further gates. Calls in different
// lanes hold each other up only at the gates that they share. Those that need no further gate use the host's own queue.
type lane struct {
	admit.Queue
	users atomic.Int32
	key   laneKey

	// These have an element for each gate. The first gate is the host's, for which they are empty.
	counts []*hosts.Entry[count]
	limits []*ruleLimit
	terms  []*constraint.Terms
}

// A laneKey is all that decides a call's lane within its state.
type laneKey struct {
	limits    *limitSet
	host      string // if a count depends on it
	addresses string // likewise
	free      string // so that a call does not wait behind others for a limit under which it costs nothing
	breaker   *breaker.Breaker
}

// spareLanes is how many lanes a state may keep that no call is using.
const spareLanes = 8

// lanes holds the lanes of one queueState.
type lanes struct {
	mu      sync.Mutex
	byKey   map[laneKey]*lane
	sweepAt int // the number of lanes from which idle ones are dropped
}

// acquire returns the lane for a key, with c as one of its users. It must release it.
func (ls *lanes) acquire(key laneKey, s *queueState, c *call) *lane {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byKey[key]
	if l == nil {
		if len(ls.byKey) >= ls.sweepAt {
			ls.dropIdleLocked(&c.router.table)
		}
		key.host = strings.Clone(key.host)
		l = newLane(key, s, c)
		ls.byKey[key] = l
	}
	l.users.Add(1)
	return l
}

func (l *lane) release() { l.users.Add(-1) }

func newLane(key laneKey, s *queueState, c *call) *lane {
	t, stateKey := &c.router.table, c.state().key
	usages, request := map[string]*usage{}, newSample(stateKey, c.host, c.routed)
	for _, limit := range key.limits.all() {
		for _, owner := range limit.Scope.owners(stateKey, key.host, key.addresses) {
			usages[limit.id(owner)] = &usage{limit, owner, request, c.epoch.number}
		}
	}
	l := &lane{key: key, counts: []*hosts.Entry[count]{nil}, limits: []*ruleLimit{nil}, terms: []*constraint.Terms{nil}}
	var gates []*admit.Gate
	for _, id := range slices.Sorted(maps.Keys(usages)) {
		held, u := t.counts.Acquire(id), usages[id]
		held.Value.use(u)
		l.counts, l.limits, l.terms = append(l.counts, held), append(l.limits, u.limit), append(l.terms, &u.limit.terms)
		gates = append(gates, &held.Value.gate.Gate)
	}
	s.host.InitQueue(&l.Queue, gates...)
	return l
}

// dropIdle lets go of the lanes that no call is using, and so of their counts.
func (ls *lanes) dropIdle(t *table) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.dropIdleLocked(t)
}

func (ls *lanes) dropIdleLocked(t *table) {
	now, kept := time.Now(), map[laneKey]*lane{}
	for key, l := range ls.byKey {
		if l.users.Load() > 0 {
			kept[key] = l
			continue
		}
		for _, held := range l.counts[1:] {
			t.counts.Release(held, now)
		}
	}
	ls.byKey, ls.sweepAt = kept, 2*len(kept)+spareLanes
}

// recall has the waiting calls find their lane again: all of them, or those that the given breaker does not guard.
func (ls *lanes) recall(except *breaker.Breaker) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for key, l := range ls.byKey {
		if key.breaker != except {
			l.Recall()
		}
	}
}

// limit returns the limit of the gate with the given index, and its count. They are nil for another kind of gate. l may be nil.
func (l *lane) limit(gate int) (*ruleLimit, *count) {
	if l == nil || l.limits[gate] == nil {
		return nil, nil
	}
	return l.limits[gate], &l.counts[gate].Value
}

// capsInFlight reports whether one of the lane's limits is on what is in flight. l may be nil.
func (l *lane) capsInFlight() bool { return l != nil && l.key.limits != nil && l.key.limits.inFlight }
