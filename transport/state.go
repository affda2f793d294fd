package transport

import (
	"strings"
	"sync"
	"time"

	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/hosts"
	"github.com/polite/polite/internal/meter"
	"github.com/polite/polite/internal/robots"
)

// A state is what the layers remember of one host.
type state struct {
	key    string
	store  *storeWatch
	budget budget
	robots robots.Cache
	meter  meter.Meter
	clock  hint.Clock

	// Until when the bucket of an evicted state of this key lacks tokens, in Unix nanoseconds, or zero. The first lane takes it on.
	owedUntil int64

	mu    sync.Mutex
	lanes []*lane // one for each queue of its routes; only ever appended to

	// The epoch that its limits are from, and a request that led here, by which an update finds the next ones.
	epoch      uint64
	host, path string
}

// A visit is a request's route to a state.
type visit struct {
	route      *Route
	epoch      uint64
	host, path string
}

// maxSamplePath bounds what a state keeps of a path.
const maxSamplePath = 256

// splitKey takes a state's key apart.
func splitKey(key string) (scope, tenant string) {
	scope, tenant, _ = strings.Cut(key, tenantMark)
	return scope, tenant
}

func (s *state) name() string { return nameOf(s.key) }

// nameOf returns the host or group in a state's key.
func nameOf(key string) string {
	scope, _ := splitKey(key)
	return strings.TrimPrefix(scope, groupMark)
}

// configureLocked gives the state the limits of v's route, unless it has them or newer ones.
func (s *state) configureLocked(v visit) {
	if len(s.lanes) >= len(v.route.queues) && s.epoch >= v.epoch {
		return
	}
	s.epoch, s.host, s.path = v.epoch, s.key, strings.Clone(v.path[:min(len(v.path), maxSamplePath)])
	if v.host != s.key {
		s.host = strings.Clone(v.host)
	}
	for i, q := range v.route.queues {
		if i == len(s.lanes) {
			l := new(lane)
			l.gate.Guard = &l.breaker
			if s.store != nil && i == 0 {
				l.gate.Share(s.store, s.fleetKey())
			}
			s.lanes = append(s.lanes, l)
		}
		l := s.lanes[i]
		l.observe.Store(&Observe{v.route.observe.Logger, v.route.observe.OnEvent})
		l.breaker.Configure(q.breaker)
		l.gate.SetLimits(q.limits)
		if s.owedUntil != 0 {
			l.gate.Owe(time.Unix(0, s.owedUntil))
			s.owedUntil = 0
		}
		if !v.route.robots {
			l.gate.Space(0, s.host)
		}
	}
}

func (s *state) update(v visit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configureLocked(v)
}

func (s *state) sample() (lanes []*lane, host, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lanes, s.host, s.path
}

// enter returns the lanes for v.
func (s *state) enter(v visit) []*lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configureLocked(v)
	return s.lanes
}

// What would be lost with a state, from least to most.
const (
	setbacks = hosts.Nothing + 1 + iota // recent failures, or spent retries
	robotsFiles
	spentTokens // a new bucket would grant a burst
	lessons     // a learned rate, a quota or a ban
	openBreaker
)

func (s *state) worth(now time.Time) hosts.Worth {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := hosts.Nothing
	if !s.budget.full() {
		m = setbacks
	}
	if s.robots.Holds(now) {
		m = robotsFiles
	}
	for _, l := range s.lanes {
		gate := l.gate.Status()
		if gate.InFlight > 0 || !gate.PausedUntil.IsZero() {
			return hosts.Pinned
		}
		if !gate.RestedAt.IsZero() {
			m = max(m, spentTokens)
		}
		if gate.Learned {
			m = max(m, lessons)
		}
		if until, open := l.breaker.Concern(); now.Sub(until) < hosts.IdleLife {
			if m = max(m, setbacks); open {
				m = max(m, openBreaker)
			}
		}
	}
	return m
}
