// Package hosts keeps something for each of very many hosts, in bounded memory.
package hosts

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// purgeEvery is how long an entry of an Expiring may outstay its time.
const purgeEvery = 30 * time.Second

// An Expiring holds a small value for each key until a given time. It keeps
// only a hash of the key. The zero value is ready, and safe for concurrent use.
type Expiring[V any] struct {
	inUse atomic.Bool // entries is not nil; spares Take the lock

	mu      sync.Mutex
	seed    maphash.Seed
	entries map[uint64]expiringEntry[V]
}

type expiringEntry[V any] struct {
	value V
	until int64 // in Unix nanoseconds
}

// Put keeps v until the given time, if that is in the future.
func (e *Expiring[V]) Put(key string, until time.Time, v V) {
	if !time.Now().Before(until) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.entries == nil {
		e.seed, e.entries = maphash.MakeSeed(), map[uint64]expiringEntry[V]{}
		e.inUse.Store(true)
		time.AfterFunc(purgeEvery, e.purge)
	}
	e.entries[maphash.String(e.seed, key)] = expiringEntry[V]{v, until.UnixNano()}
}

// Take removes and returns the value for key, unless its time has passed.
func (e *Expiring[V]) Take(key string) (v V, until time.Time, ok bool) {
	if !e.inUse.Load() {
		return v, until, false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	hash := maphash.String(e.seed, key)
	entry, ok := e.entries[hash]
	delete(e.entries, hash)
	until = time.Unix(0, entry.until)
	return entry.value, until, ok && time.Now().Before(until)
}

// purge moves the live entries to a new map, since a map never shrinks.
func (e *Expiring[V]) purge() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now, live := time.Now().UnixNano(), map[uint64]expiringEntry[V]{}
	for hash, entry := range e.entries {
		if entry.until > now {
			live[hash] = entry
		}
	}
	if len(live) == 0 {
		e.entries = nil
		e.inUse.Store(false)
		return
	}
	e.entries = live
	time.AfterFunc(purgeEvery+time.Duration(len(live))*time.Millisecond, e.purge) // so that a large map costs little time
}
