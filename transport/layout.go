package transport

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/polite/polite/internal/constraint"
)

// A previousLayout keeps pauses and token debt across an Update that moves requests to
// other states. Which state takes over from which shows only as requests come, since
// a tenant cannot be told from its hash. So it keeps the old routing, and asks that.
type previousLayout struct {
	routing Routing
	layout  uint64

	// The directory's lock guards these.
	until      time.Time // when nothing in it matters any more
	vitalUntil time.Time // the end of its last pause that no earlier layout has

	mu      sync.RWMutex
	states  map[string]*previousState  // those that were paused or had spent tokens, by key
	origins map[string]map[string]bool // for a host or group, the hosts that it has taken over from
	resumed map[string]bool            // hosts and groups
}

type previousState struct {
	handovers []handover
	heirs     map[string]bool // the keys of the states that have taken them
}

func newPreviousLayout(e *epoch) *previousLayout {
	return &previousLayout{
		routing: e.routing, layout: e.layout,
		states: map[string]*previousState{}, origins: map[string]map[string]bool{}, resumed: map[string]bool{},
	}
}

// record notes what s has to hand on. It returns the keys of the states that took an earlier record of it.
func (l *previousLayout) record(s *state, earlier []*previousLayout) (heirs []string) {
	handovers := s.handovers()
	paused, until := lastEnds(handovers)
	if until.IsZero() {
		return nil
	}
	l.until = constraint.Later(l.until, until)
	if !slices.ContainsFunc(earlier, func(p *previousLayout) bool { return p.pausedUntil(s.key).Equal(paused) }) {
		l.vitalUntil = constraint.Later(l.vitalUntil, paused)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.states[s.key] == nil {
		l.states[s.key] = new(previousState)
	}
	l.states[s.key].handovers = handovers
	return slices.Collect(maps.Keys(l.states[s.key].heirs))
}

func (l *previousLayout) pausedUntil(key string) (until time.Time) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if old := l.states[key]; old != nil {
		until, _ = lastEnds(old.handovers)
	}
	return until
}

// transferState gives s, once, what is left of the state that req had in this layout.
func (l *previousLayout) transferState(s *state, host string, req *http.Request) {
	route := l.routing.route(host, req)
	if route == nil {
		return
	}
	from := route.scope.key(host, req)
	l.mu.RLock()
	old := l.states[from]
	due := old != nil && from != s.key && !old.heirs[s.key]
	l.mu.RUnlock()
	if !due {
		return
	}

	l.mu.Lock() // until s has the pause, so that no other call gets ahead of it
	defer l.mu.Unlock()
	if old.heirs[s.key] {
		return
	}
	if old.heirs == nil {
		old.heirs = map[string]bool{}
	}
	old.heirs[s.key] = true
	name := nameOf(s.key)
	s.inherit(old.handovers, !l.resumed[host] && !l.resumed[name], true)
	if origin := nameOf(from); origin == scopeOf(from) && origin != name {
		if l.origins[name] == nil {
			l.origins[name] = map[string]bool{}
		}
		l.origins[name][origin] = true
	}
}

// appendOrigins appends the hosts that the named hosts or groups have taken over from.
func (l *previousLayout) appendOrigins(names []string) []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, name := range names {
		names = slices.AppendSeq(names, maps.Keys(l.origins[name]))
	}
	return names
}

// resume keeps the pauses of the named host or group from being handed on.
func (l *previousLayout) resume(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resumed[name] = true
}
