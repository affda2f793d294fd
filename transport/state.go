package transport

import (
	"sync"
	"sync/atomic"
	"time"
)

// A state is what the layers remember of one host.
type state struct {
	key    string
	budget budget
	robots robotsCache
	calls  atomic.Int32 // in progress

	mu       sync.Mutex
	lanes    []*lane // one for each queue of its routes; only ever appended to
	lastUsed time.Time
	evicted  bool
}

// configure gives the state the limits of r. The caller holds mu or is the only user.
func (s *state) configure(r *Route) {
	for i, q := range r.queues {
		if i == len(s.lanes) {
			l := new(lane)
			l.gate.Guard = &l.breaker
			s.lanes = append(s.lanes, l)
		}
		s.lanes[i].breaker.Configure(q.breaker)
		s.lanes[i].gate.SetLimits(q.limits)
	}
}

// enter counts in a call, which keeps the state from being evicted, and returns
// its lanes. It fails if the state is gone already.
func (s *state) enter(r *Route, now time.Time) ([]*lane, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.evicted {
		return nil, false
	}
	if len(s.lanes) < len(r.queues) {
		s.configure(r)
	}
	s.calls.Add(1)
	s.lastUsed = now
	return s.lanes, true
}

func (s *state) leave() { s.calls.Add(-1) }

// A memory ranks what would be lost with a state.
type memory int8

const (
	nothing  memory = iota
	setbacks        // recent failures, or spent retries
	robotsFiles
	spentTokens // a new bucket would grant a burst
	lessons     // a learned rate, a quota or a ban
	openBreaker
	pinned // busy or paused: never evicted
)

func (s *state) memoryLocked(now time.Time) memory {
	if s.calls.Load() > 0 {
		return pinned
	}
	m := nothing
	if !s.budget.full() {
		m = setbacks
	}
	if s.robots.holds(now) {
		m = robotsFiles
	}
	for _, l := range s.lanes {
		gate := l.gate.Status()
		if gate.InFlight > 0 || !gate.PausedUntil.IsZero() {
			return pinned
		}
		if !gate.Rested {
			m = max(m, spentTokens)
		}
		if gate.Learned {
			m = max(m, lessons)
		}
		if until, open := l.breaker.Concern(); now.Sub(until) < idleLife {
			if m = max(m, setbacks); open {
				m = max(m, openBreaker)
			}
		}
	}
	return m
}
