package transport

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/polite/polite/internal/cookies"
	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/turn"
	"github.com/polite/polite/internal/verdict"
)

// A Routing picks the layers for a request, given its host in canonical form.
// Routes that lead to one state should agree on its limits.
type Routing func(host string, req *http.Request) *Route

func (routing Routing) route(host string, req *http.Request) *Route {
	if routing != nil {
		if route := routing(host, req); route != nil && route.top != nil {
			return route
		}
	}
	return nil
}

// A Router is a RoundTripper that gives each host its own state: queue, limits,
// pause, breaker and retry budget. Spellings of a name are one host, over http
// or https; another port is another host. A [Scope] layer changes what shares a state.
type Router struct {
	base   http.RoundTripper
	client *http.Client // whose jar gets the cookies of retried responses; may be nil
	seed   maphash.Seed
	directory

	// These pools belong to one router, because a timer cannot move between synctest bubbles.
	calls  sync.Pool
	timers deadline.Pool
}

// NewRouter returns a router over base, or over [http.DefaultTransport] if base is nil.
//
// From maxHosts states on (zero means 100,000), idle ones are dropped, those
// with least to remember first. Busy and paused ones stay, so the limit is soft.
// A state that has been idle for 10 minutes with nothing to remember always goes.
func NewRouter(base http.RoundTripper, maxHosts int, routing Routing) *Router {
	if base == nil {
		base = http.DefaultTransport
	}
	r := &Router{seed: maphash.MakeSeed()}
	r.base, r.client = cookies.Split(base)
	r.timers.Describe = describeTimeout
	r.table.setUp(cmp.Or(maxHosts, setting.MaxHosts))
	r.epoch.Store(&epoch{routing: routing, number: 1})
	return r
}

// Share makes r share the rate, concurrency, pause, ban and learned rate of each
// state with the other users of store. Breakers stay its own. Call it before first use.
func (r *Router) Share(store Store) { r.table.store = newStoreWatch(store) }

var errNoURL = errors.New("polite: the request has no URL: make it with http.NewRequest")

// RoundTrip implements [http.RoundTripper].
func (r *Router) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL == nil {
		closeBody(req.Body)
		return nil, errNoURL
	}
	host, e := hostname.Canonical(req.URL.Host), r.epoch.Load()
	route := e.routing.route(host, req)
	if route == nil {
		closeBody(req.Body)
		return nil, fmt.Errorf("polite: %s: no route: have the Routing return one from NewRoute", host)
	}
	ticket := turn.Take(req)
	if ticket != nil && ticket.Ask {
		answerAsk(ticket, req, host, route)
		return nil, turn.ErrPostponed
	}
	c := r.newCall(req, host, route, r.bind(e, route, host, req))
	c.log.meter.CallBegan()

	var ended time.Time
	returned := false
	defer func() {
		if !returned { // a hook has panicked
			c.log.closeLatest()
		}
		if ended.IsZero() {
			ended = c.log.end(&result{Outcome: verdict.Outcome{Kind: verdict.Permanent}})
		}
		r.endCall(c, ended)
	}()
	if ticket != nil {
		beginTurn(c, ticket)
	}
	res := c.run(route.top)
	if c.turn.end(c, &res) {
		ended = time.Now()
	} else {
		ended = c.log.end(&res)
	}
	c.log.flush()
	returned = true
	return res.resp, res.err
}

// newCall returns a call, which takes over the binding.
func (r *Router) newCall(req *http.Request, host string, route *Route, b binding) *call {
	c, ok := r.calls.Get().(*call)
	if !ok {
		c = new(call)
	}
	c.req, c.routed, c.host, c.router, c.route, c.binding = req, req, host, r, route, b
	l := &c.log
	l.req, l.host, l.meter, l.observe, l.store, l.uncounted = req, host, &c.state().meter, route.observe, r.table.store, verdict.Refused
	if l.observe != nil {
		l.began = time.Now()
	}
	return c
}

func (r *Router) endCall(c *call, now time.Time) {
	c.firstEntry.leaveLane()
	for i := range c.moreEntries {
		c.moreEntries[i].leaveLane()
	}
	r.table.Release(c.held, now)
	records := c.firstEntry.Records()
	*c = call{}
	c.firstEntry.Reuse(records)
	r.calls.Put(c)
}

// Update replaces the routing. Every state takes its new limits at once, for
// waiting calls too, and keeps what it has learned. To find them, the routing is shown
// the request of a waiting call or, where none waits, the method and URL path of an earlier one.
//
// Set rescoped unless every request has the same [Scope] as before. Waiting
// calls then move to their new states, which take on the old ones' pauses.
func (r *Router) Update(routing Routing, rescoped bool) { r.update(routing, rescoped) }

// Resume lifts the pauses and closes the breakers of the named hosts, in
// canonical form, or groups, with all their tenants, and in every process that shares them.
func (r *Router) Resume(names ...string) {
	names = r.withOrigins(names)
	if store := r.table.store; store != nil {
		for _, name := range names {
			store.Resume(fleet.Scope{Name: name})
			store.Resume(fleet.Scope{Name: name, Group: true})
		}
	}
	r.resume(names)
}

// Stats returns the present state of all hosts. It locks one at a time, and so stalls no traffic.
func (r *Router) Stats() Stats {
	now := time.Now()
	stats := Stats{Total: blankStats()}
	states := r.table.Snapshot(func() { stats.Total.setCounts(r.table.retired.Read(now)) })
	slices.SortFunc(states, func(a, b *state) int { return strings.Compare(a.key, b.key) })
	stats.Hosts = make([]HostStats, 0, len(states))
	for _, s := range states {
		h := statsOf(s, now)
		if h.Breaker == "" && h.Calls == 0 {
			continue // it only holds a robots.txt
		}
		h.Tenant = r.label(h.Tenant)
		stats.Hosts, stats.Buckets = append(stats.Hosts, h), append(stats.Buckets, r.bucketStats(s, &h)...)
		stats.Total.add(&h)
	}
	stats.Limits = r.limitStats()
	return stats
}

// label hashes the hash of a secret again, with a secret of its own, so that nobody can test guesses at a password against it.
func (r *Router) label(hash string) string {
	if hash == "" {
		return ""
	}
	return fmt.Sprintf("%012x", maphash.String(r.seed, hash)>>16)
}

// Unwrap returns the base.
func (r *Router) Unwrap() http.RoundTripper { return r.base }

// CloseIdleConnections closes the base's idle connections, if it can.
func (r *Router) CloseIdleConnections() { (&http.Client{Transport: r.base}).CloseIdleConnections() }
