package transport

import (
	"strings"
	"sync/atomic"

	"github.com/polite/polite/internal/fleet"
)

// A Store shares limits between processes. It is sealed: package redisstore has the only one.
type Store interface{ fleet.Store }

// A storeWatch is a Router's store, and notices when it goes down or comes back.
type storeWatch struct {
	fleet.Store
	latest   atomic.Pointer[outage]
	reported atomic.Uint64
}

type outage struct {
	number uint64 // odd while it lasts
	err    error
}

// Share makes r share the rate, concurrency, pause, ban and learned rate of each
// state with the other users of store. Breakers stay its own. Call it before first use.
func (r *Router) Share(store Store) {
	w := &storeWatch{Store: store}
	w.latest.Store(new(outage))
	r.table.store = w
}

func (w *storeWatch) Exchange(req fleet.Request) fleet.Reply {
	reply := w.Store.Exchange(req)
	for old := w.latest.Load(); reply.Outage > old.number; old = w.latest.Load() {
		w.latest.CompareAndSwap(old, &outage{reply.Outage, reply.Err})
	}
	return reply
}

// noteOutage reports a change of the store's health, unless another call has.
func (c *call) noteOutage(w *storeWatch) {
	was, now := w.reported.Load(), w.latest.Load()
	if now.number <= was || !w.reported.CompareAndSwap(was, now.number) {
		return
	}
	if was%2 == 0 && now.number%2 == 1 {
		c.note(Event{Kind: EventStoreDown, Err: now.err})
	} else if was%2 == 1 && now.number%2 == 0 {
		c.note(Event{Kind: EventStoreUp})
	}
}

func (s *state) fleetKey() fleet.Key {
	_, tenant := splitKey(s.key)
	return fleet.Key{Scope: fleet.Scope{Name: s.name(), Group: strings.HasPrefix(s.key, groupMark)}, Tenant: tenant}
}
