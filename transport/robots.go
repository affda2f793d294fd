package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/robots"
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

// robotsTimeout limits one attempt, so that a file that drips cannot hold its callers for ever.
const robotsTimeout = 3 * time.Minute

func robotsContext(ctx context.Context) context.Context {
	return WithOverride(ctx, Override{Attempts: 1, Timeout: Timeouts{Attempt: robotsTimeout}})
}

// isRefusal reports whether err comes from a layer that will let the request through later.
func isRefusal(err error) bool {
	ours, ok := errors.AsType[*Error](err)
	return ok && !ours.RetryAt.IsZero()
}

func (g *robotsGuard) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	u := c.req.URL
	isFile := u.Path == robots.Path && u.RawQuery == ""
	if isFile || u.Scheme != "http" && u.Scheme != "https" || c.host == "" || robots.IsFetch(ctx) {
		return g.next.roundTrip(ctx, c)
	}
	from := robots.Origin{Scheme: u.Scheme, Host: c.host, Agent: g.UserAgent}
	if _, port := hostname.Split(u.Host); u.Scheme == "http" && port == "443" || u.Scheme == "https" && port == "80" {
		from.Host += ":" + port
	}
	home := c.state
	r, routed := c.entry.(*Router)
	var began *epoch
	if routed {
		began = r.epoch.Load()
	}
	if routed && home.key != c.host { // groups and tenants read the host's one copy
		held := r.table.Acquire(c.host)
		defer held.Drop()
		home = &held.Value
	}
	file, err := g.file(ctx, c, &home.robots, from)
	switch {
	case err != nil:
		return nil, err
	case file.Problem != nil:
		why := fmt.Sprintf("%v, which cannot be had (%v): come back at RetryAt", ErrDisallowed, file.Problem)
		return nil, c.disallow(&reason{why, []error{ErrDisallowed}}, g.retryAt(c, file))
	case !file.Rules.Allows(u):
		return nil, c.disallow(&reason{ErrDisallowed.Error() + ": leave this URL out", []error{ErrDisallowed}}, time.Time{})
	}
	if g.paced != nil {
		c.lanes[g.paced.index].gate.Space(home.robots.Delay(time.Now()), home.key)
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
func (g *robotsGuard) retryAt(c *call, file *robots.File) time.Time {
	if g.paced != nil {
		if until := c.lanes[g.paced.index].gate.Status().PausedUntil; until.After(file.Expires) {
			return until
		}
	}
	return file.Expires
}

// file returns the origin's robots.txt, and waits for it if it must.
func (g *robotsGuard) file(ctx context.Context, c *call, cache *robots.Cache, from robots.Origin) (*robots.File, error) {
	began := time.Now()
	if file := cache.Fresh(from, began); file != nil {
		return file, nil
	}
	if ctx.Err() != nil {
		return nil, c.abandon(ctx)
	}
	if err := c.foresee(g.queues, 0); err != nil {
		return nil, err
	}
	file, err := cache.Fetch(ctx, from, robots.Source{Via: c.entry, Context: robotsContext, MaxWait: c.capped(robots.Life), Refused: isRefusal})
	refusal, refused := errors.AsType[*Error](err)
	abandoned := err != nil && !refused
	if waited := time.Since(began); waited > 0 || abandoned {
		c.noteWait(byRobots, waited)
	}
	switch {
	case abandoned:
		return nil, c.abandon(ctx)
	case refused:
		c.outcome.Kind = verdict.Refused
		return nil, c.fail(refusal.Err, refusal.RetryAt)
	}
	return file, nil
}

func (c *call) disallow(why error, retryAt time.Time) error {
	err := c.fail(why, retryAt)
	c.outcome.Kind = verdict.Refused
	c.note(Event{Kind: EventRefused, Cause: byRobots, Wait: max(time.Until(retryAt), 0), Err: err})
	return err
}
