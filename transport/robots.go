package transport

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/verdict"
)

// Robots is the layer that obeys robots.txt, as RFC 9309 defines it. A URL that
// it forbids fails with [ErrDisallowed] and is never sent.
//
// The file is fetched once for each origin, through the whole chain, and kept
// for 24 hours. A 404 or 410 allows all, and so does another 4xx unless there is
// a last good copy. A 5xx, a throttle, a challenge page or a network error leaves
// that copy in force, or without one disallows all, for a minute or as long as
// the host asks. With a [RateLimit] layer beneath, Crawl-delay and Request-rate
// can lower the rate.
type Robots struct {
	// UserAgent names the product whose rules apply, and is sent with the fetch. Without one the layer does nothing.
	UserAgent string
}

func (l Robots) over(next step, r *Route) step {
	if l.UserAgent == "" {
		return next
	}
	r.robots = true
	return &robotsGuard{l, r.queues, r.paced, next}
}

type robotsGuard struct {
	Robots
	queues []*queue // those beneath it
	paced  *queue   // may be nil
	next   step
}

// robotsFetchKey marks the context of a fetch, whose redirects need no permission.
type robotsFetchKey struct{}

func (g *robotsGuard) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	u := c.req.URL
	isFile := u.Path == robotsPath && u.RawQuery == ""
	if isFile || u.Scheme != "http" && u.Scheme != "https" || c.host == "" || ctx.Value(robotsFetchKey{}) != nil {
		return g.next.roundTrip(ctx, c)
	}
	from := origin{u.Scheme, c.host, g.UserAgent}
	if _, port := hostname.Split(u.Host); u.Scheme == "http" && port == "443" || u.Scheme == "https" && port == "80" {
		from.host += ":" + port
	}
	home := c.state
	r, routed := c.entry.(*Router)
	var began *epoch
	if routed {
		began = r.epoch.Load()
	}
	if routed && home.key != c.host { // groups and tenants read the host's one copy
		home, _ = r.table.enter(c.host, visit{route: new(Route)}, r.maxHosts)
		defer home.leave()
	}
	file, err := g.file(ctx, c, &home.robots, from)
	switch {
	case err != nil:
		return nil, err
	case file.problem != nil:
		why := fmt.Sprintf("%v, which cannot be had (%v): come back at RetryAt", ErrDisallowed, file.problem)
		return nil, c.disallow(&reason{why, []error{ErrDisallowed}}, g.retryAt(c, file))
	case !file.rules.Allows(u):
		return nil, c.disallow(&reason{ErrDisallowed.Error() + ": leave this URL out", []error{ErrDisallowed}}, time.Time{})
	}
	if g.paced != nil {
		c.lanes[g.paced.index].gate.Space(home.robots.delay(time.Now()), home.key)
		if routed && r.epoch.Load() != began { // an update came while the call waited for the file
			c.state.dropCrawlDelay(began, r.epoch.Load())
		}
	}
	return g.next.roundTrip(ctx, c)
}

// dropCrawlDelay ends the state's Crawl-delay if the host that asked for it no longer
// has a Robots layer. In a group, that need not be the host of the state's sample request.
func (s *state) dropCrawlDelay(old, current *epoch) {
	lanes, _, path := s.sample()
	name, _ := splitKey(s.key)
	for _, l := range lanes {
		status := l.gate.Status()
		if status.Spacing == 0 {
			continue
		}
		host := status.SpacedFor
		req := sampleRequest(host, path)
		before, after := old.routing.route(host, req), current.routing.route(host, req)
		if after == nil || after.robots {
			continue
		}
		// The path may be another host's, and lead to a rule that never had a part in the delay.
		if after.key(host, req) == name || before != nil && before.robots {
			l.gate.Space(0, host)
		}
	}
}

// retryAt returns when a file that could not be had can be fetched again, which is not during a pause.
func (g *robotsGuard) retryAt(c *call, file *robotsFile) time.Time {
	if g.paced != nil {
		if until := c.lanes[g.paced.index].gate.Status().PausedUntil; until.After(file.expires) {
			return until
		}
	}
	return file.expires
}

// file returns the origin's robots.txt, and waits for it if it must.
func (g *robotsGuard) file(ctx context.Context, c *call, cache *robotsCache, from origin) (*robotsFile, error) {
	began := time.Now()
	if file := cache.lookUp(from, began); file != nil {
		return file, nil
	}
	if ctx.Err() != nil {
		return nil, c.abandon(ctx)
	}
	if err := c.foresee(g.queues, 0); err != nil {
		return nil, err
	}
	fetch := cache.join(from, c.entry, c.capped(robotsLife))
	defer cache.leave(from, fetch)
	select {
	case <-fetch.done:
	case <-ctx.Done():
		c.noteWait(byRobots, time.Since(began))
		return nil, c.abandon(ctx)
	}
	if waited := time.Since(began); waited > 0 {
		c.noteWait(byRobots, waited)
	}
	switch {
	case fetch.panicked != nil:
		panic(fetch.panicked) // on a goroutine of the caller's, as if it had made the request
	case fetch.refusal != nil:
		c.outcome.Kind = verdict.Refused
		return nil, c.fail(fetch.refusal.Err, fetch.refusal.RetryAt)
	}
	return fetch.file, nil
}

func (c *call) disallow(why error, retryAt time.Time) error {
	err := c.fail(why, retryAt)
	c.outcome.Kind = verdict.Refused
	c.note(Event{Kind: EventRefused, Cause: byRobots, Wait: max(time.Until(retryAt), 0), Err: err})
	return err
}
