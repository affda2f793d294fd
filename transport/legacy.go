package transport

import (
	"slices"
	"sync"
	"time"

	"github.com/polite/polite/limiter"
)

const maxLegacies = 8

// A legacy is what an earlier layout's states leave to those that took over
// their requests. Which these are shows only as requests come, since a tenant
// cannot be told from its hash.
type legacy struct {
	routing    Routing
	states     map[string]limiter.Status // those that were paused or had spent tokens
	until      time.Time                 // when none of that matters any more
	vitalUntil time.Time                 // the end of its last pause that no earlier legacy has
	handed     sync.Map                  // of [2]string{from, to}
	resumed    sync.Map                  // of hosts and groups
}

func (r *Router) legacy(routing Routing) *legacy {
	l := &legacy{routing: routing, states: map[string]limiter.Status{}}
	for s := range r.table.All() {
		if lanes, _, _ := s.sample(); len(lanes) > 0 {
			if status := lanes[0].gate.Status(); !status.RestedAt.IsZero() || !status.PausedUntil.IsZero() {
				l.states[s.key] = status
				l.until = later(l.until, status.PausedUntil, status.RestedAt)
			}
		}
	}
	return l
}

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// addTo returns past with l. Every call consults them all, so beyond maxLegacies those that are not vital go.
func (l *legacy) addTo(past []*legacy, now time.Time) []*legacy {
	for key, status := range l.states {
		until := status.PausedUntil
		if !slices.ContainsFunc(past, func(p *legacy) bool { return p.states[key].PausedUntil.Equal(until) }) {
			l.vitalUntil = later(l.vitalUntil, until)
		}
	}
	var kept []*legacy
	for i, p := range past {
		if now.Before(p.vitalUntil) || len(kept)+len(past[i:]) < maxLegacies {
			kept = append(kept, p)
		}
	}
	return append(kept, l)
}

// bequeath hands c's state, once, what is left of the one that c would have had before.
func (l *legacy) bequeath(c *call, key string) {
	if len(c.lanes) == 0 {
		return
	}
	route := l.routing.route(c.host, c.req)
	if route == nil {
		return
	}
	from := route.key(c.host, c.req)
	status, ok := l.states[from]
	if !ok || from == key {
		return
	}
	pair := [2]string{from, c.state.key}
	if _, done := l.handed.Load(pair); done {
		return
	}
	_, hostResumed := l.resumed.Load(c.host)
	if _, groupResumed := l.resumed.Load(c.state.name()); hostResumed || groupResumed {
		status.PausedUntil = time.Time{}
	}
	c.lanes[0].gate.Inherit(status)
	l.handed.Store(pair, true) // only now, so that no other call gets ahead of the pause
}

// dropLegacies lets go of those that no longer matter, each of which holds a whole routing.
func (r *Router) dropLegacies() {
	r.updating.Lock()
	defer r.updating.Unlock()
	e, now := *r.epoch.Load(), time.Now()
	e.past = slices.DeleteFunc(slices.Clone(e.past), func(l *legacy) bool { return !now.Before(l.until) })
	r.epoch.Store(&e)
}
