package transport

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/hosts"
)

// A directory finds the state for a request, and keeps that right across updates.
//
// A call is bound to its state in one epoch, and routes its own request again before
// it next enters a queue in another. Where an update moves requests to other states, a
// [previousLayout] gives each new state the pause and the token debt of the old one.
type directory struct {
	table table
	only  *hosts.Entry[state] // of a Chain, whose requests all share it

	updating sync.Mutex // held to change epoch, and never while a store is asked
	epoch    atomic.Pointer[epoch]
}

// An epoch is the time between two updates. It is not changed once made.
type epoch struct {
	routing Routing
	number  uint64
	layout  uint64            // counts the updates that may have moved requests to other states
	past    []*previousLayout // those that still have something to hand on
}

// bind returns the state for a request on a route of epoch e. The caller must release it.
func (d *directory) bind(e *epoch, route *Route, host string, req *http.Request) binding {
	b := binding{held: d.only, epoch: e, current: route}
	if b.held != nil {
		b.held.Retain()
	} else {
		b.held = d.table.Acquire(route.scope.key(host, req))
	}
	s := &b.held.Value
	b.queues = s.configure(&d.table, route, e.number, host, req)
	for _, old := range e.past {
		old.transferState(s, host, req)
	}
	return b
}

// follow binds c to the state that its request has now, if an update has come
// since it was bound. It returns the number of the present epoch.
func (d *directory) follow(c *call) uint64 {
	e := d.epoch.Load()
	if e.number == c.epoch.number {
		return e.number
	}
	route := e.routing.route(c.host, c.routed)
	if route == nil || len(route.queues) != len(c.route.queues) {
		return e.number // its steps would not fit the new state
	}
	old := c.binding
	c.binding = d.bind(e, route, c.host, c.routed)
	defer old.held.Drop()
	if c.held == old.held {
		return e.number
	}
	c.log.move(&c.state().meter)
	if site := d.table.Find(c.host); site != nil {
		defer site.Drop()
		if route.crawlDelayed != nil { // the call may be past the layer that sets it
			c.queues[route.crawlDelayed.index].setCrawlDelay(site.Value.robots.Delay(time.Now()), c.host, c.routed)
		}
	}
	return e.number
}

func (d *directory) update(routing Routing, rescoped bool) {
	d.updating.Lock()
	defer d.updating.Unlock()
	old := d.epoch.Load()
	e := &epoch{routing: routing, number: old.number + 1, layout: old.layout, past: old.past}
	if rescoped {
		e.layout++
		l := newPreviousLayout(old)
		for s := range d.table.All() {
			l.record(s, old.past)
		}
		e.past = d.keepLocked(l, old.past)
	}
	d.epoch.Store(e)

	for s := range d.table.All() {
		d.reroute(s, e)
	}
	for n := range d.table.counts.All() {
		n.reroute(e)
	}
	for s := range d.table.All() {
		for _, q := range s.queueStates() {
			q.recall() // their state or their limits may be others now
			q.dropIdleLanes(&d.table)
		}
	}
}

// reroute gives s its limits in epoch e or, if its requests have moved, gives their new state its pause.
func (d *directory) reroute(s *state, e *epoch) {
	host, req, whole := s.request()
	if req == nil {
		return
	}
	for _, q := range s.queueStates() {
		q.reviewCrawlDelay(s.key, e)
	}
	route := e.routing.route(host, req)
	switch {
	case route == nil:
	case route.scope.name(host) == scopeOf(s.key):
		s.reconfigure(&d.table, route, e.number)
	case s.paused() && (whole || !route.scope.hasTenants()):
		// Calls that wait in the new state must not go on as if the host were not paused.
		d.bind(e, route, host, req).held.Drop()
	}
}

// pauseGrew hands on a pause that c has just drawn or extended in the state of b,
// if an update has moved requests since c was bound to that.
func (d *directory) pauseGrew(c *call, b binding) {
	d.updating.Lock() // an update that is under way may have recorded the state before this
	defer d.updating.Unlock()
	e := *d.epoch.Load()
	if e.layout == b.epoch.layout {
		return
	}
	l := newPreviousLayout(b.epoch)
	if i := slices.IndexFunc(e.past, func(p *previousLayout) bool { return p.layout == l.layout }); i >= 0 {
		l = e.past[i]
	}
	heirs := l.record(b.state(), nil)
	e.past = d.keepLocked(l, e.past)
	d.epoch.Store(&e)

	if route := e.routing.route(c.host, c.routed); route != nil {
		own := d.bind(&e, route, c.host, c.routed).held
		defer own.Drop()
		heirs = append(heirs, own.Value.key)
	}
	pauses := b.state().handovers()
	for _, key := range heirs {
		if heir := d.table.Find(key); heir != nil {
			heir.Value.inherit(pauses, true, false)
			heir.Drop()
		}
	}
}

// maxPastLayouts bounds the layouts that every call consults, apart from those that alone know of a pause.
const maxPastLayouts = 8

// keepLocked returns past with l in it, for as long as l has something to hand on.
func (d *directory) keepLocked(l *previousLayout, past []*previousLayout) []*previousLayout {
	now := time.Now()
	if !now.Before(l.until) {
		return past
	}
	time.AfterFunc(l.until.Sub(now), d.dropExpired)
	var kept []*previousLayout
	for i, p := range past {
		if p != l && (now.Before(p.vitalUntil) || len(kept)+len(past[i:]) < maxPastLayouts) {
			kept = append(kept, p)
		}
	}
	return append(kept, l)
}

// dropExpired lets go of the layouts that no longer matter, each of which holds a whole routing.
func (d *directory) dropExpired() {
	d.updating.Lock()
	defer d.updating.Unlock()
	e, now := *d.epoch.Load(), time.Now()
	e.past = slices.DeleteFunc(slices.Clone(e.past), func(l *previousLayout) bool { return !now.Before(l.until) })
	d.epoch.Store(&e)
}

// withOrigins returns names and the hosts that have lately moved into those groups.
// They are resumed too, so that they do not find their pauses again if they move back.
func (d *directory) withOrigins(names []string) []string {
	names = slices.Clone(names)
	for _, l := range slices.Backward(d.epoch.Load().past) {
		names = l.appendOrigins(names)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// resume lifts the pauses of the named hosts and groups in this process.
func (d *directory) resume(names []string) {
	d.updating.Lock()
	defer d.updating.Unlock()
	for _, name := range names {
		for _, l := range d.epoch.Load().past {
			l.resume(name)
		}
		for _, s := range d.table.named(name) {
			s.resume()
		}
	}
}
