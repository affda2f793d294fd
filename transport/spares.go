package transport

import (
	"sync"

	"github.com/polite/polite/internal/deadline"
)

// spares are the parts of a call that are worth using again. They belong to one
// transport, because a timer cannot move between synctest bubbles.
type spares struct {
	calls  sync.Pool
	timers deadline.Pool
}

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
