package hosts

import (
	"math"
	"sync/atomic"
)

// An Entry is a value in a [Table] and a count of its users. While it has any, it is not evicted.
type Entry[V any] struct {
	Value V

	// The low half of usage counts the users. The high half counts acquisitions,
	// so that an eviction notices a user who came and went while it judged the value.
	usage    atomic.Uint64
	lastUsed atomic.Int64 // in Unix nanoseconds
}

// The parts and the final value of Entry.usage.
const (
	oneUser        = 1
	oneAcquisition = 1 << 32
	usersMask      = oneAcquisition - 1
	closed         = math.MaxUint64
)

// Retain adds a user. The caller must be one already.
func (e *Entry[V]) Retain() { e.usage.Add(oneUser) }

// Drop ends one use without marking the entry as used.
func (e *Entry[V]) Drop() { e.usage.Add(^uint64(oneUser - 1)) }

func (e *Entry[V]) inUse() bool { return e.usage.Load()&usersMask != 0 }

// acquire adds a user, unless the entry is closed.
func (e *Entry[V]) acquire() bool {
	for {
		usage := e.usage.Load()
		if usage == closed {
			return false
		}
		if e.usage.CompareAndSwap(usage, usage+oneAcquisition+oneUser) {
			return true
		}
	}
}

// close refuses all further users, provided that there was none when usage was seen and has been none since.
func (e *Entry[V]) close(seen uint64) bool {
	return seen&usersMask == 0 && e.usage.CompareAndSwap(seen, closed)
}
