package transport

import (
	"sync"
	"sync/atomic"
	"time"
)

// spares are the parts of a call that are worth using again. They belong to one
// transport, because a timer cannot move between synctest bubbles.
type spares struct{ calls, alarms sync.Pool }

func (s *spares) call() *call {
	c, ok := s.calls.Get().(*call)
	if !ok {
		c = new(call)
	}
	c.spares = s
	return c
}

// recycle ends c. Nothing that outlives a RoundTrip may point to it.
func (c *call) recycle() {
	s := c.spares
	*c = call{}
	s.calls.Put(c)
}

// An alarm is a timer that has a watch check its limits. One that rings late,
// for its previous watch, does no harm: the check goes by the clock.
type alarm struct {
	pool  *sync.Pool
	timer *time.Timer // nil until first set
	ring  func()
	watch atomic.Pointer[watch]
}

func (s *spares) alarm(w *watch) *alarm {
	a, ok := s.alarms.Get().(*alarm)
	if !ok {
		a = &alarm{pool: &s.alarms}
		a.ring = func() {
			if w := a.watch.Load(); w != nil {
				w.checkLimits()
			}
		}
	}
	a.watch.Store(w)
	return a
}

func (a *alarm) set(d time.Duration) {
	if a.timer == nil {
		a.timer = time.AfterFunc(d, a.ring)
	} else {
		a.timer.Reset(d)
	}
}

func (a *alarm) recycle() {
	if a.timer != nil {
		a.timer.Stop()
	}
	a.watch.Store(nil)
	a.pool.Put(a)
}
