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
//
// Where the failures all come from one path or folder, only calls to it are held.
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
	// on 20 calls or more. It is above 0 and at most 1. A call counts by its first
	// attempt, even if a retry succeeds. The default is Off.
	Ratio float64 `share:"yes"`
	// Window is what "recent" means for Ratio. The default is 30s.
	Window time.Duration `off:"no"`
}

func (l Breaker) over(next step, b *builder) step {
	q := b.queueOver(next, breakerLayer)
	q.breaker = breaker.Settings{
		Failures:    cmp.Or(l.Failures, setting.Failures),
		Cooldown:    cmp.Or(l.Cooldown, setting.Cooldown),
		MaxCooldown: cmp.Or(l.MaxCooldown, setting.MaxCooldown),
		Ratio:       l.Ratio,
		Window:      cmp.Or(l.Window, setting.BreakerWindow),
		Wait:        cmp.Or(l.Wait, setting.BreakerWait(l.Cooldown)),
	}
	q.breakerWait = q.breaker.Wait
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
	judge, guard, ticket := (*breakerJudge)(e.state), e.breaker, e.Attempt(0).Ticket
	outcome := breaker.Neutral // which a panic reports, so that a probe gives up its place
	bodyDecides := false
	defer func() {
		if bodyDecides {
			return
		}
		path := pathOf(c.req)
		if r.Kind == verdict.NetError || r.Unsent {
			path = "" // any other would have fared the same
		}
		if event, ok := judge.report(guard, ticket, outcome, r.Kind, path); ok {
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
		if e.failed {
			outcome = breaker.Recovered
		}
		switch {
		case r.body == nil:
		case guard == &judge.breaker:
			bodyDecides = r.body.Observe(judge, ticket) && judge.cutsBodies.Load()
		default:
			bodyDecides = r.body.Observe(&sparedJudge{judge, guard}, ticket) && judge.cutsBodies.Load()
		}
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
func (j *breakerJudge) report(b *breaker.Breaker, ticket uint64, outcome breaker.Outcome, kind verdict.Kind, path string) (Event, bool) {
	change, cooldown, moved := b.ReportAt(ticket, outcome, path)
	if moved && change == breaker.Opened {
		(*queueState)(j).recall()
	} else if moved {
		(*queueState)(j).recallSpared()
	}
	if change != breaker.Unchanged {
		j.host.Recheck()
	}
	if change == breaker.Opened {
		return Event{Kind: EventBreakerOpen, Cause: kind.Cause(), Wait: cooldown}, true
	}
	return Event{Kind: EventBreakerClose}, change == breaker.Closed
}

// BodyEnded judges the body of a call that the state's own breaker guards.
func (j *breakerJudge) BodyEnded(end deadline.End) { j.judgeBody(&j.breaker, end) }

// A sparedJudge hears the body of a call that an open breaker did not cover.
type sparedJudge struct {
	judge   *breakerJudge
	breaker *breaker.Breaker
}

// BodyEnded judges the body.
func (s *sparedJudge) BodyEnded(end deadline.End) { s.judge.judgeBody(s.breaker, end) }

// judgeBody counts a body that the host cut as a failure. From then on good
// headers are not enough: only a whole body is a success.
func (j *breakerJudge) judgeBody(b *breaker.Breaker, end deadline.End) {
	outcome := breaker.Neutral
	switch {
	case end.Kind.Failed():
		j.cutsBodies.Store(true)
		outcome = breaker.Failure
	case end.Kind == verdict.Answered && j.cutsBodies.Load():
		j.cutsBodies.Store(false)
		outcome = breaker.Success
	}
	e, ok := j.report(b, end.Ticket, outcome, end.Kind, pathOf(end.Request))
	if observe := j.queue.Load().observe; ok && observe != nil {
		req := end.Request
		e.Host, e.Method, e.Path, e.Attempt = hostname.Canonical(req.URL.Host), methodOf(req), req.URL.Path, end.Attempts
		observe.deliver(req.Context(), e)
	}
}
