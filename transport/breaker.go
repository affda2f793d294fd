package transport

import (
	"cmp"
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
	// Ratio also opens the breaker when this share of recent calls fail, judged
	// on 20 calls or more. It is above 0 and at most 1. The default is Off.
	Ratio float64
	// Window is what "recent" means for Ratio. The default is 30s.
	Window time.Duration `off:"no"`
}

func (l Breaker) over(next step, b *builder) step {
	q := b.queueOver(next, breakerLayer)
	q.breaker = breaker.Settings{
		Failures:    cmp.Or(l.Failures, setting.Failures),
		Cooldown:    cmp.Or(l.Cooldown, setting.Cooldown),
		MaxCooldown: cmp.Or(l.MaxCooldown, setting.MaxCooldown),
	}
	q.breakerWait = cmp.Or(l.Wait, setting.BreakerWait(l.Cooldown))
	q.next = &breakerStep{q, q.next}
	return q
}

// A breakerStep tells the breaker how each attempt went.
type breakerStep struct {
	queue *queue
	next  step
}

func (s *breakerStep) roundTrip(c *call, req *http.Request) (r result) {
	e := c.entry(s.queue)
	judge, ticket := (*breakerJudge)(e.state), e.Attempt(0).Ticket
	outcome := breaker.Neutral // which a panic reports, so that a probe gives up its place
	bodyDecides := false
	defer func() {
		if bodyDecides {
			return
		}
		if event, ok := judge.report(ticket, outcome, r.Kind); ok {
			event.Status = verdict.Status(r.resp)
			c.log.note(event)
		}
	}()

	r = s.next.roundTrip(c, req)

	switch {
	case r.PushedBack && e.failed:
		outcome = breaker.BusyRepeat
	case r.PushedBack:
		outcome, e.failed = breaker.Busy, true
	case r.Kind == verdict.Answered:
		outcome = breaker.Success
		bodyDecides = r.body != nil && r.body.Observe(judge, ticket) && judge.cutsBodies.Load()
	case r.Kind.Failed() && e.failed:
		outcome = breaker.Repeat
	case r.Kind.Failed():
		outcome, e.failed = breaker.Failure, true
	}
	return r
}

// A breakerJudge reports to the breaker of a queueState, for attempts and for their bodies.
type breakerJudge queueState

// report returns the event to deliver, if the outcome has opened or closed the breaker.
func (j *breakerJudge) report(ticket uint64, outcome breaker.Outcome, kind verdict.Kind) (Event, bool) {
	change, cooldown := j.breaker.Report(ticket, outcome)
	if change != breaker.Unchanged {
		j.host.Recheck()
	}
	if change == breaker.Opened {
		return Event{Kind: EventBreakerOpen, Cause: kind.Cause(), Wait: cooldown}, true
	}
	return Event{Kind: EventBreakerClose}, change == breaker.Closed
}

// BodyEnded counts a body that the host cut as a failure. From then on good
// headers are not enough: only a whole body is a success.
func (j *breakerJudge) BodyEnded(end deadline.End) {
	outcome := breaker.Neutral
	switch {
	case end.Kind.Failed():
		j.cutsBodies.Store(true)
		outcome = breaker.Failure
	case end.Kind == verdict.Answered && j.cutsBodies.Load():
		j.cutsBodies.Store(false)
		outcome = breaker.Success
	}
	e, ok := j.report(end.Ticket, outcome, end.Kind)
	if observe := j.observe.Load(); ok && observe != nil {
		req := end.Request
		e.Host, e.Method, e.Path, e.Attempt = hostname.Canonical(req.URL.Host), methodOf(req), req.URL.Path, end.Attempts
		observe.deliver(req.Context(), e)
	}
}
