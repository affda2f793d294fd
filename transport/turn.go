package transport

import (
	"cmp"
	"net/http"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/robots"
	"github.com/polite/polite/internal/turn"
	"github.com/polite/polite/internal/verdict"
)

// This file is the transport's side of package turn. A call from a batch is postponed where another
// would wait: at the route's first queue, and in the backoff of its first Retry layer.

// untimedReview is when a postponed call tries again if no time is known, in case that no bell rings.
const untimedReview = time.Second

// fetchReview is how often a postponed call looks whether another has fetched robots.txt.
const fetchReview = 100 * time.Millisecond

// A callTurn is one turn of a call from a batch. Its methods take a nil callTurn for any other call.
type callTurn struct {
	*turn.Ticket
	progress
	bell    *admit.Bell
	hold    *turn.Hold // set once the call is postponed
	through bool       // it is past the first queue
	retries bool       // a Retry layer has taken charge of it
}

// progress is what a call keeps from one turn to the next.
type progress struct {
	price    price
	began    time.Time
	attempts int
	entry    *queueEntry // its standing at the first queue

	heldBy, limit string // the cause of the wait between the turns
	heldAt        time.Time

	last  *result // of the latest attempt, whose response is in memory
	tries int
	paid  bool // the budget was charged for the next attempt
}

// answerAsk names the line of a request that is not to be sent yet.
func answerAsk(t *turn.Ticket, req *http.Request, host string, route *Route) {
	c := &call{req: req, host: host, binding: binding{current: route}}
	hold := &turn.Hold{Line: lineOf(c, route.scope.key(host, req))}
	if c.price.known {
		hold.Saved = &progress{price: c.price}
	}
	t.Finish(turn.End{Hold: hold})
}

func lineOf(c *call, stateKey string) turn.Line {
	line := turn.Line{Scheme: c.req.URL.Scheme, Host: c.host, State: stateKey, Route: c.current}
	if q := c.current.firstQueue(); q != nil && q.counted != nil && q.counted.byCost {
		cost, _ := priceOf(c) // the queue reports a bad one
		line.Free = q.counted.free(cost)
	}
	return line
}

// firstQueue returns the outermost queue, or nil.
func (r *Route) firstQueue() *queue {
	if len(r.queues) == 0 {
		return nil
	}
	return r.queues[len(r.queues)-1]
}

// beginTurn has c go on from where its last turn ended.
func beginTurn(c *call, ticket *turn.Ticket) {
	t := &callTurn{Ticket: ticket}
	c.turn = t
	if saved, ok := ticket.Saved.(*progress); ok {
		t.progress = *saved
	}
	c.price, c.log.attempts, c.log.began = t.price, t.attempts, cmp.Or(t.began, c.log.began)
	if t.resumed() {
		if d := time.Since(t.heldAt); d > 0 {
			c.log.waitFor(t.heldBy, t.limit, d)
		}
	}
	if q := c.route.firstQueue(); q == nil {
		t.pass()
	} else if t.entry != nil {
		*c.entry(q) = t.entry.clone()
	}
}

// end tells the batch how the turn went. It reports whether the call is postponed, and so has not ended.
func (t *callTurn) end(c *call, r *result) bool {
	if t == nil {
		return false
	}
	q, plan := c.route.firstQueue(), noParts
	if q != nil {
		plan = *c.entry(q).lane.plan()
	}
	if t.hold == nil {
		t.Finish(turn.End{Served: r.Kind == verdict.Answered, State: c.state().key, Parts: plan})
		return false
	}
	t.hold.Line = lineOf(c, c.state().key)
	t.hold.Line.Parts = plan
	saved := t.progress
	saved.price, saved.attempts, saved.began = c.price, c.log.attempts, c.log.began
	if q != nil {
		saved.entry = new(c.entry(q).clone())
		b := &c.queues[q.index].breaker
		t.hold.Line.Broken = b.For("") != b && b.For(pathOf(c.req)) == b
	}
	t.hold.Saved = &saved
	t.Finish(turn.End{Hold: t.hold})
	c.log.meter.CallPostponed()
	return true
}

// resumed reports whether the call has been postponed before.
func (t *callTurn) resumed() bool { return t != nil && t.heldBy != "" }

// mayPostpone reports whether the call has yet to pass the first queue.
func (t *callTurn) mayPostpone() bool { return t != nil && !t.through }

// pass notes that the call waits as any other does from here on.
func (t *callTurn) pass() {
	if t.mayPostpone() {
		t.through = true
		t.Passed(true)
	}
}

// prepare has a queue refuse the call where it would wait, and leave a bell with the gate that holds it.
func (t *callTurn) prepare(c *call, q *queue, e *queueEntry) {
	if e.Bell = nil; t.mayPostpone() && q == c.route.firstQueue() {
		t.bell = new(admit.Bell)
		e.NoWait, e.Bell = true, t.bell
	}
}

// postponeToSort postpones a new call that has parts, if its ticket says so.
func (t *callTurn) postponeToSort(e *queueEntry) (_ result, ok bool) {
	if !t.mayPostpone() || !t.Sort || t.resumed() || *e.lane.plan() == noParts {
		return result{}, false
	}
	return t.postpone("", "", turn.Hold{}), true
}

func (t *callTurn) postpone(cause, limit string, hold turn.Hold) result {
	t.hold, t.heldBy, t.limit, t.heldAt = &hold, cause, limit, time.Now()
	return result{err: turn.ErrPostponed, Outcome: verdict.Outcome{Kind: verdict.Refused}}
}

// postponeRefused postpones a call that a gate holds. If the wait would be in vain, it corrects r to say why, and returns false.
func (t *callTurn) postponeRefused(c *call, r *admit.Refusal, limit *ruleLimit) (_ result, ok bool) {
	if !t.mayPostpone() || r.Holder == nil && r.Err == nil {
		return result{}, false
	}
	now := time.Now()
	hold := turn.Hold{Gate: r.Holder, Bell: t.bell, Until: cmp.Or(r.Review, now.Add(untimedReview))}
	wait, inVain := r.RetryAt.Sub(now), false
	switch r.Cause {
	case constraint.ByRate, constraint.ByConcurrency, constraint.ByLatency:
	case constraint.ByLimit:
		inVain = wait > constraint.OrForever(c.maxWait(c.route.maxWait)) && !t.Outlasts(wait, c.override.MaxWait)
	default:
		// Without a time, the gate waits for the answer to a call that it has let through.
		hold.Shut = !r.Review.IsZero() || r.Err != nil
		wait = min(wait, hold.Until.Sub(now)) // RetryAt also waits for the client's own pace
		inVain = hold.Shut && !t.Outlasts(t.Shut+wait, c.override.MaxWait)
	}
	r.NoWait, r.Deadline = false, !r.Review.IsZero() && t.Misses(r.RetryAt)
	if inVain || r.Deadline {
		return result{}, false
	}
	if r.Cause == constraint.ByGuard {
		hold.Gate = c.entry(c.route.firstQueue()).breaker // other paths may have another
	}
	name := ""
	if limit != nil {
		name = limit.String()
	}
	return t.postpone(string(r.Cause), name, hold), true
}

// postponeForRobots postpones a call until the origin's robots.txt can be fetched, unless that is too late.
func (t *callTurn) postponeForRobots(c *call, until time.Time) (_ result, ok bool) {
	if !t.mayPostpone() || t.Misses(until) || !t.Outlasts(t.Shut+time.Until(until), c.override.MaxWait) {
		return result{}, false
	}
	return t.postpone(byRobots, "", turn.Hold{Gate: robotsGate(c), Until: until, Shut: true}), true
}

// robotsGate stands for the robots.txt that c needs.
func robotsGate(c *call) turn.Line { return turn.Line{Scheme: c.req.URL.Scheme, Host: c.host} }

// beginRobotsFetch postpones the call if another is fetching the file already. Otherwise the call keeps its turn for the fetch.
func (t *callTurn) beginRobotsFetch(c *call, cache *robots.Cache, from robots.Origin) (stop result) {
	switch {
	case !t.mayPostpone():
	case cache.Fetching(from):
		return t.postpone(byRobots, "", turn.Hold{Gate: robotsGate(c), Until: time.Now().Add(fetchReview)})
	default:
		t.Passed(false)
	}
	return stop
}

// forRetries returns t to the first Retry layer that asks, and nil to any other.
func (t *callTurn) forRetries() *callTurn {
	if t == nil || t.retries {
		return nil
	}
	t.retries = true
	return t
}

// postponeRetry sets the last response aside, and postpones the call for the delay.
func (t *callTurn) postponeRetry(s *retryStep, c *call, req *http.Request, last result, delay time.Duration) result {
	s.putAside(c, req, &last, delay)
	if err := last.attempt.Release(req.Context()); err != nil {
		return abandoned(req.Context(), c)
	}
	last.attempt, last.body = nil, nil
	t.last = &last
	return t.postpone(byBackoff, "", turn.Hold{Until: time.Now().Add(delay), Retry: true})
}
