package transport

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/verdict"
)

// Breaker is the layer that stops sending to a host that keeps failing, and
// lets one probe through from time to time until one succeeds.
//
// Network errors, attempt timeouts, retryable 5xx responses and bodies that the host cuts are failures.
// Only a call's first failure counts, so the retries of one bad URL cannot open
// the breaker. Throttles and the caller's own cancellation count neither way.
type Breaker struct {
	// Failures is how many calls must fail in a row. The default is 5; Off means no breaker.
	Failures int
	// Cooldown is the time to the first probe, which doubles at each failed one. The default is 1s.
	Cooldown time.Duration `off:"no"`
	// MaxCooldown is where the doubling stops. The default is 1m.
	MaxCooldown time.Duration `off:"no"`
	// Wait is how long after it opened calls still wait for the breaker to close,
	// so that a short outage fails none. With Off they fail at once with
	// [ErrCircuitOpen]. The default is 70s, or Off where Cooldown is set.
	Wait time.Duration
}

func (l Breaker) over(next step, r *Route) step {
	q := r.queueOver(next, func(q *queue) *bool { return &q.hasBreaker })
	q.breaker = breaker.Settings{
		Failures:    cmp.Or(l.Failures, setting.Failures),
		Cooldown:    cmp.Or(l.Cooldown, setting.Cooldown),
		MaxCooldown: cmp.Or(l.MaxCooldown, setting.MaxCooldown),
	}
	q.breakerWait = cmp.Or(l.Wait, setting.BreakerWait(l.Cooldown))
	q.next = &reporter{q, q.next}
	return q
}

// A reporter tells the breaker how each attempt went.
type reporter struct {
	queue *queue
	next  step
}

func (r *reporter) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	seat := c.seat(r.queue)
	result := breaker.Neutral // which a panic reports, so that a probe gives up its place
	lane, deferred := c.lanes[r.queue.index], false
	defer func() {
		if !deferred {
			r.report(c, seat.Ticket, result)
		}
	}()

	resp, err := r.next.roundTrip(ctx, c)

	switch v := c.outcome.Kind; {
	case v == verdict.Answered && c.respBody != nil && c.respBody.Observe(lane, seat.Ticket) && lane.cutsBodies.Load():
		deferred = true
	case v == verdict.Answered:
		result = breaker.Success
	case v.Failed() && seat.failed:
		result = breaker.Repeat
	case v.Failed():
		result, seat.failed = breaker.Failure, true
	}
	return resp, err
}

func (r *reporter) report(c *call, ticket uint64, result breaker.Outcome) {
	lane := c.lanes[r.queue.index]
	change, cooldown := lane.breaker.Report(ticket, result)
	switch change {
	case breaker.Unchanged:
		return
	case breaker.Opened:
		c.note(Event{Kind: EventBreakerOpen, Cause: c.outcome.Kind.Cause(), Status: verdict.Status(c.resp), Wait: cooldown})
	case breaker.Closed:
		c.note(Event{Kind: EventBreakerClose, Status: verdict.Status(c.resp)})
	case breaker.Vacated:
	}
	lane.gate.Recheck()
}

// BodyEnded counts a body that the host cut as a failure. From then on good
// headers are not enough: only a whole body is a success.
func (l *lane) BodyEnded(end deadline.End) {
	result := breaker.Neutral
	switch {
	case end.Kind.Failed():
		l.cutsBodies.Store(true)
		result = breaker.Failure
	case end.Kind == verdict.Answered && l.cutsBodies.Load():
		l.cutsBodies.Store(false)
		result = breaker.Success
	}
	change, cooldown := l.breaker.Report(end.Ticket, result)
	if change == breaker.Unchanged {
		return
	}
	l.gate.Recheck()
	req := end.Request
	e := Event{Kind: EventBreakerClose, Host: hostname.Canonical(req.URL.Host), Method: cmp.Or(req.Method, http.MethodGet), Path: req.URL.Path, Attempt: end.Attempts}
	if change == breaker.Opened {
		e.Kind, e.Cause, e.Wait = EventBreakerOpen, end.Kind.Cause(), cooldown
	}
	if change != breaker.Vacated {
		l.observe.Load().deliver(req.Context(), e)
	}
}
