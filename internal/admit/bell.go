package admit

import (
	"slices"
	"sync/atomic"
	"time"
)

// A Bell stands in for a call that waits outside the queue, with no goroutine. The gate
// that refused the call rings it once, at the first change that would have woken a waiter.
type Bell struct {
	rung     atomic.Bool
	listener atomic.Pointer[func()]
}

// Listen has f called when the bell rings, and reports whether it has rung already.
// f runs with the gate locked, so it must be quick. A nil f stops the listening.
func (b *Bell) Listen(f func()) (rung bool) {
	if f == nil {
		b.listener.Store(nil)
		b.rung.Store(true) // so that the gate lets go of it
	} else {
		b.listener.Store(&f)
	}
	return b.rung.Load()
}

func (b *Bell) ring() {
	b.rung.Store(true)
	if f := b.listener.Swap(nil); f != nil {
		(*f)()
	}
}

// hangLocked has the gate that holds a refused call ring its bell, and tells r when to look again without that.
func (q *Queue) hangLocked(now time.Time, b *Bell, f *forecast, r *Refusal) {
	g := q.gates[f.gate]
	g.makeReturnsLocked()
	list := &g.returns.untimed
	if f.until.After(now) {
		if r.Review = f.until; f.timed {
			list = &g.returns.timed
		}
	}
	if len(*list) == cap(*list) {
		*list = slices.DeleteFunc(*list, func(b *Bell) bool { return b.rung.Load() })
		*list = slices.Grow(*list, len(*list))
	}
	*list, r.Holder = append(*list, b), g
}

// ring rings the bells, but unless always is set it spares those that wait for a fixed time. r may be nil.
func (r *returns) ring(always bool) {
	if r == nil {
		return
	}
	if always {
		r.untimed, r.timed = append(r.untimed, r.timed...), nil
	}
	for _, b := range r.untimed {
		b.ring()
	}
	r.untimed = nil
}
