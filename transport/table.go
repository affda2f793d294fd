package transport

import (
	"time"

	"github.com/polite/polite/internal/hosts"
	"github.com/polite/polite/internal/meter"
)

// A table holds a Router's states, and what the evicted ones leave behind.
type table struct {
	hosts.Table[state]
	store   *storeWatch              // nil unless the states are shared
	debts   hosts.Expiring[struct{}] // until when the buckets of evicted states lack tokens
	retired meter.Meter              // the sum of the evicted states
}

func (t *table) setUp(limit int) {
	t.Limit, t.Init, t.Worth, t.Evicted = limit, t.initState, (*state).worth, t.retire
}

func (t *table) initState(key string, s *state) {
	s.key, s.store = key, t.store
	if _, until, ok := t.debts.Take(key); ok {
		s.owedUntil = until.UnixNano()
	}
}

func (t *table) retire(s *state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	owedUntil := time.Unix(0, s.owedUntil)
	if len(s.lanes) > 0 {
		owedUntil = s.lanes[0].gate.Status().RestedAt
	}
	t.debts.Put(s.key, owedUntil, struct{}{})
	t.retired.Absorb(&s.meter)
}

// census returns the states and the counts of all earlier ones, with none in both or neither.
func (t *table) census(now time.Time) ([]*state, HostStats) {
	retired := blankStats()
	states := t.Snapshot(func() { retired.setCounts(t.retired.Read(now)) })
	return states, retired
}
