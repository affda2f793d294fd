package hosts

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// IdleLife is how long a [Table] keeps an unused value that is worth [Nothing].
const IdleLife = 10 * time.Minute

// sweepEvery is how often a Table looks for values that have outlived IdleLife.
const sweepEvery = time.Minute

// A Worth ranks what would be lost with a value. The least worth is evicted first.
type Worth int8

// The ends of the scale. The table's owner defines the steps between them.
const (
	Nothing Worth = 0            // a new value would do as well
	Pinned  Worth = math.MaxInt8 // never evicted
)

// A Table is a cache with one value for each key, made on first use. A caller
// acquires an entry, uses its value and releases it. An entry with users is
// never evicted. One without goes when it is worth [Nothing] and has been idle
// for [IdleLife], or when the table is over its limit: the least worth first,
// and among equals the longest idle.
//
// Acquiring and releasing a known key takes no lock. There is no goroutine:
// callers do the tidying, one at a time.
//
// Set the exported fields before first use. The hooks must not call the table.
type Table[V any] struct {
	// Limit is the number of entries above which some are evicted. It is soft,
	// since those in use or pinned stay. Zero or less means no limit.
	Limit int

	// Init, if not nil, prepares a new value before anyone else can see it.
	// It runs exactly once for each entry, and may keep key.
	Init func(key string, v *V)

	// Worth says what would be lost with v. Someone may acquire v while it
	// runs, in which case v stays. If nil, every value is worth Nothing.
	Worth func(v *V, now time.Time) Worth

	// Evicted, if not nil, gets each evicted value before a new entry of the same key can be made.
	Evicted func(v *V)

	entries   sync.Map // string to *Entry[V]
	len       atomic.Int64
	added     atomic.Int64 // ever
	nextSweep atomic.Pointer[time.Time]

	// membership is held to add or remove one entry. It is taken after tidying.
	membership sync.Mutex

	tidying  sync.Mutex
	victims  []victim[V] // the next to go is last
	rankedAt int64       // added, when victims was made
}

// A victim is an entry that may go, unless its worth or time of last use has come to exceed these.
type victim[V any] struct {
	key      any // as the map holds it, which spares each entry a copy
	entry    *Entry[V]
	worth    Worth
	lastUsed int64
}

// Acquire returns the entry for key, which it makes if need be, with the caller
// as one of its users. The caller must end that with [Table.Release] or [Entry.Drop].
func (t *Table[V]) Acquire(key string) *Entry[V] {
	if e := t.Find(key); e != nil {
		return e
	}
	e := t.findOrAdd(key)
	if t.overLimit() {
		t.tidy(time.Now(), false)
	}
	return e
}

// Find is like [Table.Acquire], but returns nil if key has no entry.
func (t *Table[V]) Find(key string) *Entry[V] {
	found, _ := t.entries.Load(key)
	e, ok := found.(*Entry[V])
	if !ok || !e.acquire() {
		return nil
	}
	return e
}

func (t *Table[V]) findOrAdd(key string) *Entry[V] {
	t.membership.Lock()
	defer t.membership.Unlock()
	if e := t.Find(key); e != nil {
		return e
	}
	kept := strings.Clone(key) // key may be part of a long URL
	e := new(Entry[V])
	e.Retain()
	e.lastUsed.Store(time.Now().UnixNano())
	if t.Init != nil {
		t.Init(kept, &e.Value)
	}
	t.entries.Store(kept, e)
	t.len.Add(1)
	t.added.Add(1)
	return e
}

// Release ends one use of e, marks it as used at now, and tidies the table if that is due.
func (t *Table[V]) Release(e *Entry[V], now time.Time) {
	e.lastUsed.Store(now.UnixNano())
	e.Drop()
	if next := t.nextSweep.Load(); next == nil || now.After(*next) {
		t.tidy(now, true)
	}
}

// All yields the values in no particular order. It does not acquire them, so any may be evicted meanwhile.
func (t *Table[V]) All() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for _, e := range t.each {
			if !yield(&e.Value) {
				return
			}
		}
	}
}

// Snapshot calls during, if it is not nil, and returns all values, with no
// eviction in between. So if during reads a sum that Evicted keeps, each value
// is either in that sum or in the result, and never in both.
func (t *Table[V]) Snapshot(during func()) []*V {
	t.tidying.Lock()
	defer t.tidying.Unlock()
	if during != nil {
		during()
	}
	return slices.AppendSeq(make([]*V, 0, t.len.Load()), t.All())
}

func (t *Table[V]) each(yield func(key any, e *Entry[V]) bool) {
	t.entries.Range(func(key, found any) bool {
		e, _ := found.(*Entry[V])
		return yield(key, e)
	})
}

func (t *Table[V]) overLimit() bool { return t.Limit > 0 && t.len.Load() > int64(t.Limit) }

func (t *Table[V]) worthOf(e *Entry[V], now time.Time) Worth {
	switch {
	case e.inUse():
		return Pinned
	case t.Worth == nil:
		return Nothing
	}
	return t.Worth(&e.Value, now)
}

// tidy makes room, after evicting the idle entries if sweep is set. It does nothing if another caller is at it.
func (t *Table[V]) tidy(now time.Time, sweep bool) {
	if !t.tidying.TryLock() {
		return
	}
	defer t.tidying.Unlock()
	if sweep {
		t.sweepLocked(now)
	}
	ranked := false
	for t.overLimit() {
		if last := len(t.victims) - 1; last >= 0 {
			v := t.victims[last]
			t.victims = slices.Delete(t.victims, last, last+1)
			t.evictLocked(v, now)
			continue
		}
		// Ranking visits every entry, so it must not be done for each new key when all are pinned.
		if ranked || t.added.Load()-t.rankedAt < t.len.Load()/10 {
			return
		}
		t.rankLocked(now)
		ranked = true
	}
}

// sweepLocked evicts the entries that are worth nothing and have been idle for IdleLife.
func (t *Table[V]) sweepLocked(now time.Time) {
	t.nextSweep.Store(new(now.Add(sweepEvery)))
	t.victims, t.rankedAt = nil, 0
	idleSince := now.Add(-IdleLife).UnixNano()
	for key, e := range t.each {
		t.evictLocked(victim[V]{key, e, Nothing, idleSince}, now)
	}
}

// rankLocked chooses the next victims: all that are worth least, and more if
// it takes that to get a tenth below the limit. The longest idle go first.
func (t *Table[V]) rankLocked(now time.Time) {
	all := make([]victim[V], 0, t.len.Load())
	for key, e := range t.each {
		if worth := t.worthOf(e, now); worth != Pinned {
			all = append(all, victim[V]{key, e, worth, e.lastUsed.Load()})
		}
	}
	slices.SortFunc(all, func(a, b victim[V]) int {
		return cmp.Or(cmp.Compare(a.worth, b.worth), cmp.Compare(a.lastUsed, b.lastUsed))
	})
	n := min(max(int(t.len.Load())-t.Limit+t.Limit/10, 0), len(all))
	for n < len(all) && all[n].worth == all[0].worth {
		n++
	}
	t.victims, t.rankedAt = slices.Clone(all[:n]), t.added.Load()
	slices.Reverse(t.victims)
}

// evictLocked removes v's entry, unless it has been used or has gained worth since it was chosen.
func (t *Table[V]) evictLocked(v victim[V], now time.Time) {
	e := v.entry
	seen := e.usage.Load() // first, so that close notices any use that the checks below miss
	if e.lastUsed.Load() > v.lastUsed || t.worthOf(e, now) > v.worth {
		return
	}
	t.membership.Lock()
	defer t.membership.Unlock()
	if !e.close(seen) {
		return
	}
	t.entries.Delete(v.key)
	t.len.Add(-1)
	if t.Evicted != nil {
		t.Evicted(&e.Value)
	}
}
