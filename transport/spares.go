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

// An alarm is a timer that has a watch check its limits. The check goes by the
// clock, so ringing early does no harm. That lets the timer run on from one watch to the next.
type alarm struct {
	pool  *sync.Pool
	timer *time.Timer  // nil until first set
	span  atomic.Int64 // for which the timer was set; zero once it has rung
	ring  func()
	watch atomic.Pointer[watch]
}

func (s *spares) alarm(w *watch) *alarm {
	a, ok := s.alarms.Get().(*alarm)
	if !ok {
		a = &alarm{pool: &s.alarms}
		a.ring = func() {
			a.span.Store(0)
			if w := a.watch.Load(); w != nil {
				w.checkLimits()
			}
		}
	}
	a.watch.Store(w)
	return a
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
	a.watch.Store(nil)
	a.pool.Put(a)
}
