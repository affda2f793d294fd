package transport

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	idleLife   = 10 * time.Minute // after which a state with nothing to remember goes
	sweepEvery = time.Minute
)

// A table holds a Router's states. A look-up takes no shared lock. There is no
// janitor: now and then one call sweeps, and removes a tenth of the limit at
// once, so that the cost of a new host does not grow with the table.
type table struct {
	states sync.Map // string to *state
	len    atomic.Int64

	sweeping  sync.Mutex
	nextSweep atomic.Pointer[time.Time]
	crowded   atomic.Int64 // if pinned states exceed the limit, the length at which to try again
}

// enter returns the state for key with a call counted in, and its lanes.
func (t *table) enter(key string, r *Route, limit int) (*state, []*lane) {
	now := time.Now()
	for {
		found, ok := t.states.Load(key)
		if !ok {
			fresh := &state{key: strings.Clone(key), lastUsed: now} // a copy, since key may be part of a long URL
			if found, ok = t.states.LoadOrStore(fresh.key, fresh); !ok {
				t.len.Add(1)
			}
		}
		s, _ := found.(*state)
		if lanes, ok := s.enter(r, now); ok {
			if next := t.nextSweep.Load(); next == nil || now.After(*next) || t.over(limit) {
				t.sweep(now, limit)
			}
			return s, lanes
		}
	}
}

func (t *table) over(limit int) bool {
	n := t.len.Load()
	return limit > 0 && n > int64(limit) && n > t.crowded.Load()
}

func (t *table) all() iter.Seq[*state] {
	return func(yield func(*state) bool) {
		t.states.Range(func(_, found any) bool {
			s, _ := found.(*state)
			return yield(s)
		})
	}
}

// A candidate is a state that may go if room is needed.
type candidate struct {
	state    *state
	memory   memory
	lastUsed time.Time
}

func (t *table) sweep(now time.Time, limit int) {
	if !t.sweeping.TryLock() {
		return
	}
	defer t.sweeping.Unlock()
	t.nextSweep.Store(new(now.Add(sweepEvery)))

	needRoom := limit > 0 && t.len.Load() > int64(limit)
	var candidates []candidate
	for s := range t.all() {
		s.mu.Lock()
		if stale := now.Sub(s.lastUsed) >= idleLife; stale || needRoom {
			if m := s.memoryLocked(now); stale && m == nothing {
				t.evictLocked(s)
			} else if needRoom && m != pinned {
				candidates = append(candidates, candidate{s, m, s.lastUsed})
			}
		}
		s.mu.Unlock()
	}

	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.memory, b.memory), a.lastUsed.Compare(b.lastUsed))
	})
	target := int64(limit - limit/10)
	for _, c := range candidates {
		if t.len.Load() <= target {
			break
		}
		c.state.mu.Lock()
		if c.state.memoryLocked(now) <= c.memory { // it may have been used since
			t.evictLocked(c.state)
		}
		c.state.mu.Unlock()
	}
	if n := t.len.Load(); needRoom && n > target {
		t.crowded.Store(n + n/10)
	} else {
		t.crowded.Store(0)
	}
}

func (t *table) evictLocked(s *state) {
	s.evicted = true
	t.states.Delete(s.key)
	t.len.Add(-1)
}
