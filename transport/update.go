package transport

import (
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/polite/polite/internal/fleet"
)

// An epoch is the time between two updates of a Router. It is not changed once made.
type epoch struct {
	routing Routing
	number  uint64
	layout  uint64    // counts the updates that may have moved requests to other states
	past    []*legacy // of the latest of those
}

// Update replaces the routing. Every state takes its new limits at once, for
// waiting calls too, and keeps what it has learned.
//
// Set rescoped unless every request has the same [Scope] as before. Waiting
// calls then move to their new states, which take on the old ones' pauses.
func (r *Router) Update(routing Routing, rescoped bool) {
	r.updating.Lock()
	defer r.updating.Unlock()
	old, now := r.epoch.Load(), time.Now()
	e := &epoch{routing: routing, number: old.number + 1, layout: old.layout, past: old.past}
	if rescoped {
		e.layout++
		if l := r.legacy(old.routing); len(l.states) > 0 {
			e.past = l.addTo(e.past, now)
			time.AfterFunc(l.until.Sub(now), r.dropLegacies)
		}
	}
	r.epoch.Store(e)

	for s := range r.table.All() {
		lanes, host, path := s.sample()
		if len(lanes) == 0 {
			continue
		}
		s.dropCrawlDelay(old, e)
		req := sampleRequest(host, path)
		if route := routing.route(host, req); route != nil {
			name, _ := splitKey(s.key)
			if key := route.key(host, req); key == name {
				s.update(visit{route, e.number, host, path})
			} else if status := lanes[0].gate.Status(); !status.PausedUntil.IsZero() && len(route.scope.SplitBy) == 0 {
				// Others in the new state must not go on as if the host were not paused.
				heir := call{req: req, host: host}
				r.settle(&heir, e, route)
				heir.held.Drop()
			}
		}
	}
	if rescoped {
		for s := range r.table.All() {
			if lanes, _, _ := s.sample(); len(lanes) == 1 {
				lanes[0].gate.Recall()
			}
		}
	}
}

// sampleRequest stands for a state's requests when their route is looked up.
func sampleRequest(host, path string) *http.Request {
	return &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "https", Host: host, Path: path}, Header: http.Header{}}
}

// follow moves the call to the state that an update has given its request, if that is another.
func (c *call) follow() {
	r, ok := c.entry.(*Router)
	if !ok || len(c.route.queues) != 1 {
		return
	}
	e := r.epoch.Load()
	if e.layout == c.layout {
		return
	}
	if route := e.routing.route(c.host, c.req); route != nil && len(route.queues) == 1 {
		old, oldEntry, oldGate := c.state, c.held, &c.lanes[0].gate
		r.settle(c, e, route)
		if c.state != old && c.base != nil { // a real call, not a stand-in
			old.meter.CallMoved(&c.state.meter)
		}
		oldEntry.Drop()
		if c.state != old {
			c.firstSeat.Move()
			if route.robots { // the call is past that layer, which would have set the Crawl-delay
				c.lanes[0].gate.Space(oldGate.Status().Spacing, c.host)
			}
		}
	}
}

// forwardPause hands a pause that the call has just drawn to the state that
// its request was moved to while it was in flight, if it was.
func (c *call) forwardPause() {
	r, ok := c.entry.(*Router)
	if !ok {
		return
	}
	r.awaitUpdate()
	heir := call{req: c.req, host: c.host, entry: c.entry, route: c.route, state: c.state, held: c.held, lanes: c.lanes, layout: c.layout}
	heir.held.Retain()
	heir.follow()
	defer heir.held.Drop()
	if heir.state != c.state {
		heir.lanes[0].gate.Inherit(c.lanes[0].gate.Status())
	}
}

// awaitUpdate waits for an update that is under way, which may have read a state before its latest pause.
func (r *Router) awaitUpdate() {
	r.updating.Lock()
	defer r.updating.Unlock()
}

// Resume lifts the pauses and closes the breakers of the named hosts, in
// canonical form, or groups, with all their tenants, and in every process that shares them.
func (r *Router) Resume(names ...string) {
	r.updating.Lock()
	defer r.updating.Unlock()
	names = slices.Clone(names)
	for _, l := range slices.Backward(r.epoch.Load().past) {
		l.handed.Range(func(handed, _ any) bool { // a host that has moved here must not find its pause again if it moves back
			pair, _ := handed.([2]string)
			if from, _ := splitKey(pair[0]); slices.Contains(names, nameOf(pair[1])) && from == nameOf(from) {
				names = append(names, from)
			}
			return true
		})
		for _, name := range names {
			l.resumed.Store(name, true)
		}
	}
	if store := r.table.store; store != nil {
		for _, name := range names {
			store.Resume(fleet.Scope{Name: name})
			store.Resume(fleet.Scope{Name: name, Group: true})
		}
	}
	for s := range r.table.All() {
		if slices.Contains(names, s.name()) {
			s.robots.ForgetFailures()
			lanes, _, _ := s.sample()
			for _, l := range lanes {
				l.breaker.Reset()
				l.gate.Resume()
			}
		}
	}
}
