package transport

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/hosts"
)

const (
	idleLife   = 10 * time.Minute // after which a state with nothing to remember goes
	sweepEvery = time.Minute
)

// A table holds a Router's states. A look-up takes no shared lock. There is no
// janitor: calls do the tidying, one at a time.
type table struct {
	store     *storeWatch // nil unless the states are shared
	states    sync.Map    // string to *state
	len       atomic.Int64
	added     atomic.Int64 // ever
	nextSweep atomic.Pointer[time.Time]

	tidying  sync.Mutex
	victims  []victim                 // the next to go is last
	rankedAt int64                    // added, when victims was made
	debts    hosts.Expiring[struct{}] // until when the buckets of evicted states lack tokens
	retired  meter                    // the sum of the evicted states
}

// A victim is a state that may go when room is needed, as it was when it was chosen.
type victim struct {
	state    *state
	memory   memory
	lastUsed int64
}

// enter returns the state for key with a call counted in, and its lanes.
func (t *table) enter(key string, v visit, limit int) (*state, []*lane) {
	for {
		found, known := t.states.Load(key)
		if !known {
			fresh := &state{key: strings.Clone(key), store: t.store} // a copy, since key may be part of a long URL
			fresh.lastUsed.Store(time.Now().UnixNano())
			if found, known = t.states.LoadOrStore(fresh.key, fresh); !known {
				t.len.Add(1)
				t.added.Add(1)
			}
		}
		s, _ := found.(*state)
		if lanes, ok := s.enter(v); ok {
			if !known && len(lanes) > 0 {
				if _, until, ok := t.debts.Take(key); ok {
					lanes[0].gate.Owe(until)
				}
			}
			if !known && t.over(limit) {
				t.tidy(time.Now(), limit, false)
			}
			return s, lanes
		}
	}
}

// leave counts out a call that ended at now.
func (t *table) leave(s *state, now time.Time, limit int) {
	s.lastUsed.Store(now.UnixNano())
	s.leave()
	if next := t.nextSweep.Load(); next == nil || now.After(*next) {
		t.tidy(now, limit, true)
	}
}

func (t *table) over(limit int) bool { return limit > 0 && t.len.Load() > int64(limit) }

func (t *table) all() iter.Seq[*state] {
	return func(yield func(*state) bool) {
		t.states.Range(func(_, found any) bool {
			s, _ := found.(*state)
			return yield(s)
		})
	}
}

// census returns the states and the counts of all earlier ones, with none in both or neither.
func (t *table) census(now time.Time) ([]*state, HostStats) {
	t.tidying.Lock()
	defer t.tidying.Unlock()
	retired := blankStats()
	t.retired.read(&retired, now)
	return slices.AppendSeq(make([]*state, 0, t.len.Load()), t.all()), retired
}

// tidy makes room, after dropping the stale states if sweep is set.
func (t *table) tidy(now time.Time, limit int, sweep bool) {
	if !t.tidying.TryLock() {
		return
	}
	defer t.tidying.Unlock()
	if sweep {
		t.nextSweep.Store(new(now.Add(sweepEvery)))
		t.victims, t.rankedAt = nil, 0
		for s := range t.all() {
			t.evictIf(victim{s, nothing, now.Add(-idleLife).UnixNano()}, now)
		}
	}
	ranked := false
	for t.over(limit) {
		if last := len(t.victims) - 1; last >= 0 {
			v := t.victims[last]
			t.victims = slices.Delete(t.victims, last, last+1)
			t.evictIf(v, now)
			continue
		}
		// Ranking visits every state, so it must not be done for each new host when all are pinned.
		if ranked || t.added.Load()-t.rankedAt < t.len.Load()/10 {
			return
		}
		t.rank(now, limit)
		ranked = true
	}
}

// rank chooses the next victims: all that have least to remember, and more if
// it takes that to get a tenth below the limit. The longest idle go first.
func (t *table) rank(now time.Time, limit int) {
	all := make([]victim, 0, t.len.Load())
	for s := range t.all() {
		s.mu.Lock()
		if m := s.memoryLocked(now); m != pinned {
			all = append(all, victim{s, m, s.lastUsed.Load()})
		}
		s.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b victim) int {
		return cmp.Or(cmp.Compare(a.memory, b.memory), cmp.Compare(a.lastUsed, b.lastUsed))
	})
	n := min(max(int(t.len.Load())-limit+limit/10, 0), len(all))
	for n < len(all) && all[n].memory == all[0].memory {
		n++
	}
	t.victims, t.rankedAt = slices.Clone(all[:n]), t.added.Load()
	slices.Reverse(t.victims)
}

// evictIf removes v's state if it has not been used since and has no more to remember.
func (t *table) evictIf(v victim, now time.Time) {
	s := v.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastUsed.Load() <= v.lastUsed && s.memoryLocked(now) <= v.memory {
		s.evicted = true
		if len(s.lanes) > 0 {
			t.debts.Put(s.key, s.lanes[0].gate.Status().RestedAt, struct{}{})
		}
		t.states.Delete(s.key)
		t.len.Add(-1)
		t.retired.absorb(&s.meter)
	}
}
