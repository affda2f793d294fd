package transport

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/polite/polite/internal/address"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/hosts"
	"github.com/polite/polite/internal/meter"
)

// A table holds a Router's states, and what the evicted ones leave behind.
type table struct {
	hosts.Table[state]
	store   *storeWatch           // nil unless the states are shared
	debts   hosts.Expiring[int64] // of evicted queues: until when their buckets lack tokens, and when their gaps end
	retired meter.Meter           // the sum of the evicted states

	counts    hosts.Table[count]
	addresses address.Cache

	mu      sync.Mutex
	tenants map[string]map[*state]struct{} // by host or group
}

func (t *table) setUp(limit int) {
	t.Limit, t.Init, t.Worth, t.Evicted = limit, t.add, (*state).worth, t.retire
	t.counts.Limit, t.counts.Init, t.counts.Worth = limit, t.addCount, (*count).worth
	t.addresses.Init(limit)
	t.tenants = map[string]map[*state]struct{}{}
}

func (t *table) add(key string, s *state) {
	s.key = key
	if key == scopeOf(key) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	name := nameOf(key)
	if t.tenants[name] == nil {
		t.tenants[name] = map[*state]struct{}{}
	}
	t.tenants[name][s] = struct{}{}
}

func (t *table) retire(s *state) {
	for i, q := range s.queueStates() {
		q.dropIdleLanes(t)
		debt := q.host.Status().Debt
		t.debts.Put(s.key+tenantMark+queueSuffix(i), debt.Until(), debt.GapEnd.UnixMicro())
	}
	t.retired.Absorb(&s.meter)

	t.mu.Lock()
	defer t.mu.Unlock()
	name := nameOf(s.key)
	delete(t.tenants[name], s)
	if len(t.tenants[name]) == 0 {
		delete(t.tenants, name)
	}
}

// named returns the states of a host or group, with those of all its tenants.
func (t *table) named(name string) []*state {
	t.mu.Lock()
	states := slices.Collect(maps.Keys(t.tenants[name]))
	t.mu.Unlock()
	for _, key := range [...]string{name, groupMark + name} {
		if e := t.Find(key); e != nil {
			states = append(states, &e.Value)
			e.Drop()
		}
	}
	return states
}

// newQueueState makes a state's part for the queue with the given index, with any debt that an evicted one left.
func (t *table) newQueueState(key string, q *queue) *queueState {
	s := new(queueState)
	var sharing *hostgate.Sharing
	if t.store != nil {
		sharing = &hostgate.Sharing{Store: t.store, Key: splitKey(key), OnParts: func(note string) { s.partSet().Adopt(note) }}
		sharing.Key.Tenant += queueSuffix(q.index)
	}
	s.host.Init(&s.breaker, sharing)
	s.configure(q)
	if gapEnd, fullAt, ok := t.debts.Take(key + tenantMark + queueSuffix(q.index)); ok {
		s.host.Owe(hostgate.Debt{FullAt: fullAt, GapEnd: time.UnixMicro(gapEnd)})
	}
	return s
}

// queueSuffix tells the queues of one state apart. The innermost, which is usually the only one, has none.
func queueSuffix(index int) string {
	if index == 0 {
		return ""
	}
	return "q" + strconv.Itoa(index)
}
