package transport

import (
	"sync/atomic"

	"github.com/polite/polite/internal/fleet"
)

// A Store shares limits between processes. It is sealed: packages filestore and redisstore have the only ones.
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

func newStoreWatch(store Store) *storeWatch {
	w := &storeWatch{Store: store}
	w.latest.Store(new(outage))
	return w
}

func (w *storeWatch) Exchange(req fleet.Request) fleet.Reply {
	reply := w.Store.Exchange(req)
	for old := w.latest.Load(); reply.Outage > old.number; old = w.latest.Load() {
		w.latest.CompareAndSwap(old, &outage{reply.Outage, reply.Err})
	}
	return reply
}

func (w *storeWatch) KeepsQuotas() bool { return fleet.KeepsQuotas(w.Store) }

// takeEvent returns the event for a change of the store's health, unless another call has taken it.
func (w *storeWatch) takeEvent() (Event, bool) {
	was, now := w.reported.Load(), w.latest.Load()
	if now.number <= was || !w.reported.CompareAndSwap(was, now.number) || was%2 == now.number%2 {
		return Event{}, false
	}
	if now.number%2 == 1 {
		return Event{Kind: EventStoreDown, Err: now.err}, true
	}
	return Event{Kind: EventStoreUp}, true
}
