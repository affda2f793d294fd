package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/polite/polite/internal/constraint"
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
// can lower the rate. It does its work before any queue, wherever it is listed.
type Robots struct {
	// UserAgent names the product whose rules apply, and is sent with the fetch. Without one the layer does nothing.
	UserAgent string
}

func (l Robots) over(next step, b *builder) step {
	if l.UserAgent == "" {
		return next
	}
	if slices.ContainsFunc(b.above, is[Concurrency]) {
		b.errs = append(b.errs, errors.New("Robots is beneath a Concurrency and a Middleware, where its fetch could wait for a slot for ever: put it before the Concurrency"))
	}
	b.crawlDelayed = b.paced
	return &robotsStep{l, min(robots.Life, constraint.OrForever(b.maxPause)), b.queues, b.paced, next}
}

// liftRobots moves each Robots layer above the layers that queue, but not past a Middleware, which
// may change the URL. A call that waits for robots.txt must not hold what the fetch needs.
func liftRobots(layers []Layer) []Layer {
	layers = slices.Clone(layers)
	top := -1 // the outermost layer that queues, since the latest Middleware
	for i, l := range layers {
		switch {
		case is[Middleware](l):
			top = -1
		case top < 0 && (is[Breaker](l) || is[Concurrency](l) || is[RateLimit](l) || is[Limits](l)):
			top = i
		case top >= 0 && is[Robots](l):
			copy(layers[top+1:], layers[top:i])
			layers[top] = l
			top++
		}
	}
	return layers
}

func is[L Layer](l Layer) bool {
	_, ok := l.(L)
	return ok
}

// A robotsStep refuses what the site's robots.txt forbids, and passes its Crawl-delay to the queue.
type robotsStep struct {
	Robots
	maxWait time.Duration // by which a host can put off the next fetch
	queues  []*queue      // those beneath it
	paced   *queue        // may be nil
	next    step
}

func (s *robotsStep) roundTrip(c *call, req *http.Request) result {
	u := req.URL
	isFile := u.Path == robots.Path && u.RawQuery == ""
	if isFile || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || robots.IsFetch(req.Context()) {
		return s.next.roundTrip(c, req)
	}
	if stop := s.check(c, req); stop.err != nil {
		return stop
	}
	return s.next.roundTrip(c, req)
}

// check returns an error, and closes the body, unless the request may go on.
func (s *robotsStep) check(c *call, req *http.Request) (stop result) {
	allowed := false
	defer func() {
		if !allowed { // also after a panic in the fetch
			closeBody(req.Body)
		}
	}()
	u := req.URL
	host := hostname.Canonical(u.Host)
	from := robots.Origin{Scheme: u.Scheme, Host: host, Agent: s.UserAgent}
	if _, port := hostname.Split(u.Host); u.Scheme == "http" && port == "443" || u.Scheme == "https" && port == "80" {
		from.Host += ":" + port
	}
	home := c.held
	if c.router.only == nil && home.Value.key != host { // groups and tenants read the host's one copy
		home = c.router.table.Acquire(host)
	} else {
		home.Retain()
	}
	defer home.Drop()

	file, stop := s.file(req.Context(), c, &home.Value.robots, from)
	switch {
	case stop.err != nil:
		return stop
	case file.Problem != nil:
		if postponed, ok := c.turn.postponeForRobots(c, s.retryAt(c, file)); ok {
			return postponed
		}
		why := fmt.Sprintf("%v, which cannot be had (%v): come back at RetryAt", ErrDisallowed, file.Problem)
		return disallowed(c, why, s.retryAt(c, file))
	case !file.Rules.Allows(u):
		return disallowed(c, ErrDisallowed.Error()+": leave this URL out", time.Time{})
	}
	if s.paced != nil {
		q := c.queues[s.paced.index]
		q.setCrawlDelay(home.Value.robots.Delay(time.Now()), home.Value.key, req)
		if e := c.router.epoch.Load(); e.number != c.epoch.number { // an update came while the call waited for the file
			q.reviewCrawlDelay(c.state().key, e)
		}
	}
	allowed = true
	return stop
}

// retryAt returns when a file that could not be had can be fetched again, which is not during a pause.
func (s *robotsStep) retryAt(c *call, file *robots.File) time.Time {
	if s.paced == nil {
		return file.Expires
	}
	return constraint.Later(file.Expires, c.queues[s.paced.index].host.Status().Pause.Until)
}

// file returns the origin's robots.txt, and waits for it if it must.
func (s *robotsStep) file(ctx context.Context, c *call, cache *robots.Cache, from robots.Origin) (_ *robots.File, stop result) {
	began := time.Now()
	if file := cache.Fresh(from, began); file != nil {
		return file, stop
	}
	if ctx.Err() != nil {
		return nil, abandoned(ctx, c)
	}
	if stop = foresee(ctx, c, s.queues, 0); stop.err != nil {
		return nil, stop
	}
	if stop = c.turn.beginRobotsFetch(c, cache, from); stop.err != nil {
		return nil, stop
	}
	file, err := cache.Fetch(ctx, from, robots.Source{Via: c.router, Context: robotsContext, MaxWait: s.maxWait, Refused: isRefusal})
	if waited := time.Since(began); waited > 0 {
		c.log.wait(byRobots, waited)
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		if postponed, ok := c.turn.postponeForRobots(c, refusal.RetryAt); ok {
			return nil, postponed
		}
		own := newError(c, refusal.Err, refusal.RetryAt)
		own.Limit = refusal.Limit
		return nil, result{err: own, Outcome: verdict.Outcome{Kind: verdict.Refused}}
	}
	if err != nil {
		return nil, abandoned(ctx, c)
	}
	return file, stop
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

func disallowed(c *call, why string, retryAt time.Time) result {
	return refusedFor(c, byRobots, newError(c, &reason{why, []error{ErrDisallowed}}, retryAt))
}
