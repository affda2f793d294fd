package deadline

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A Pool is what the attempts of one transport share. It reuses their runtime
// timers, which is why it is not global: those cannot move between synctest bubbles.
type Pool struct {
	// Describe turns a timeout into the error that the reader of a body gets.
	Describe func(req *http.Request, attempts int, timeout error) error

	alarms  sync.Pool
	retired atomic.Pointer[net.Conn] // the latest, on which further requests are likely to time out
}

func (p *Pool) alarmFor(t *timer) *alarm {
	a, ok := p.alarms.Get().(*alarm)
	if !ok {
		a = &alarm{pool: p}
		a.ring = func() {
			a.span.Store(0)
			if owner := a.owner.Load(); owner != nil {
				owner.check()
			}
		}
	}
	a.owner.Store(t)
	return a
}

// An alarm makes its owner check its limits. The check goes by the clock, so
// ringing early does no harm. That lets an alarm run on from one owner to the next.
type alarm struct {
	pool  *Pool
	timer *time.Timer  // nil until first set
	span  atomic.Int64 // for which the timer was set; zero once it has rung
	ring  func()
	owner atomic.Pointer[timer]
}

// within makes sure that a rings in d or sooner.
func (a *alarm) within(d time.Duration) {
	if span := time.Duration(a.span.Load()); span > 0 && span <= d {
		return
	}
	a.span.Store(int64(d))
	if a.timer == nil {
		a.timer = time.AfterFunc(d, a.ring)
	} else {
		a.timer.Reset(d)
	}
}

func (a *alarm) recycle() {
	a.owner.Store(nil)
	a.pool.alarms.Put(a)
}
