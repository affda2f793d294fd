package transport

import (
	"cmp"
	"net/http"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/peek"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/verdict"
)

// A Rate is a number of requests a second.
type Rate float64

// lower returns the lower of r and another rate, where zero or less stands for no limit.
func (r Rate) lower(other float64) Rate {
	if other > 0 && (r <= 0 || Rate(other) < r) {
		return Rate(other)
	}
	return r
}

// RateLimit is the layer that spaces attempts with a token bucket, and pauses
// all of them when the host says to slow down: with a 429, or with a 403 or 503
// that names a wait.
type RateLimit struct {
	// Rate is the ceiling on attempts a second. The default is Off.
	Rate Rate
	// Burst is such that in any span T at most Burst + Rate*T attempts start. The default is 1.
	Burst int `off:"no"`
	// Jitter adds a random 0..Jitter to each gap. The default is Off.
	Jitter time.Duration
	// MaxWait is the most time that a call waits out pauses while no call to the
	// host succeeds. The default is 2m; Off leaves it to the call's context.
	MaxWait time.Duration
	// MaxPause is the longest pause that the host can impose. The default is 1h.
	MaxPause time.Duration
	// Adaptive learns the host's rate or concurrency from its throttles and from
	// bare 503s amid successes, never above what is set. The default is On.
	Adaptive Switch
	// AutoConcurrency finds the concurrency at which the host starts to queue
	// requests, and keeps near it. The default is Off.
	AutoConcurrency Switch
	// Quota obeys quota headers: what remains is spent, and then the host is
	// paused until the reset. A 403 with an exhausted quota is a throttle. The default is On.
	Quota Switch
	// InferScope keeps quotas and throttles apart for each credential, and for each bucket that the
	// host names. With Off, every one of them binds all requests. The default is On.
	InferScope Switch
	// Inspect sees every response, with s holding what has been read from it, and may change s. It may
	// read 64 KiB of the body, which is put back. The body of a stream is shown as empty.
	Inspect func(resp *http.Response, s *Signal)
	// Throttled, which Inspect replaces, names further responses, of status 400 and up, that mean "slow
	// down", and the wait if it knows one, which never shortens the server's.
	// It may read 64 KiB of the body, which is put back.
	Throttled func(*http.Response) (wait time.Duration, ok bool)
}

func (l RateLimit) over(next step, b *builder) step {
	q := b.queueOver(next, rateLayer)
	q.limits.Rate, q.limits.Burst, q.limits.Jitter = constraint.LimitOrZero(float64(l.Rate)), l.Burst, l.Jitter
	q.limits.MaxPause = cmp.Or(l.MaxPause, setting.MaxPause)
	q.limits.Adaptive, q.limits.IgnoreQuota = l.Adaptive != Off, l.Quota == Off
	q.limits.AutoConcurrency, q.limits.InferScope = l.AutoConcurrency == On, l.InferScope != Off
	q.next = &rateStep{l, b.baseDelay, q, q.next}
	b.paced = q
	return q
}

// A rateStep reads what each response says of the pace, and tells the host's gate.
// There a throttle becomes a pause: see [constraint.Pause].
type rateStep struct {
	RateLimit
	firstPause time.Duration // for a throttle that names no wait
	queue      *queue
	next       step
}

func (s *rateStep) roundTrip(c *call, req *http.Request) (r result) {
	var answer constraint.Answer // which says nothing, if there is a panic or no response
	var quotas hint.Quotas
	admitted := c.binding // a queue beneath may move the call
	defer func() { s.report(c, admitted, &r, &answer, quotas) }()
	r = s.next.roundTrip(c, req)
	answer.TimedOut, answer.Expired = r.Kind == verdict.Timeout, r.Kind == verdict.Abandoned && c.misses(0)
	if r.err == nil {
		quotas = s.read(c, &r, &answer)
	}
	return r
}

// read fills in a from the response and returns its quotas. It may find that it is a throttle after all.
func (s *rateStep) read(c *call, r *result, a *constraint.Answer) (quotas hint.Quotas) {
	resp := r.resp
	if s.Quota != Off && len(resp.Header) > 0 {
		quotas = hint.ReadQuotas(c.quotas[:], resp.Header, c.req.URL.Path, time.Now)
	}
	binding, _ := quotas.Binding()
	// Only a response that could pause the host is always checked for being a replay.
	if clock := &c.state().clock; resp.StatusCode < 400 && binding.Remaining != 0 {
		clock.Sample(c.host, resp.Header, r.at)
	} else if lag := clock.Lag(c.host, resp.Header, r.at); lag > 0 {
		quotas, r.Wait = nil, max(r.Wait-lag, 0)
	}
	if quotas != nil && binding.Remaining == 0 && verdict.TurnedAway(resp) {
		c.log.revise(r, verdict.Throttled)
	}
	if s.Throttled != nil && resp.StatusCode >= 400 {
		peek.At(resp, func(shown *http.Response) {
			if wait, ok := s.Throttled(shown); ok {
				c.log.revise(r, verdict.Throttled)
				a.MinWait = wait
			}
		})
	}
	if s.Inspect != nil {
		if quotas, a.Wait = inspect(c, r, quotas, s.Inspect); s.Quota == Off {
			quotas = nil
		}
	}
	a.Accepted, a.Step = r.Kind == verdict.Answered, s.firstPause
	a.Overloaded = r.Kind == verdict.ServerError && resp.StatusCode == http.StatusServiceUnavailable
	if r.Kind == verdict.Throttled {
		a.Throttled, a.Wait = true, r.Wait
		r.Wait, r.Paused = max(r.Wait, a.MinWait), true
	}
	return quotas
}

func (s *rateStep) report(c *call, admitted binding, r *result, a *constraint.Answer, quotas hint.Quotas) {
	at := r.at
	if at.IsZero() || s.Throttled != nil || s.Inspect != nil { // a hook may have taken a while
		at = time.Now()
	}
	e := c.entry(s.queue)
	if e.lane != nil || len(quotas) > 0 || a.Throttled || a.Wait > 0 || e.state.knownParts() != nil {
		v := e.shareOut(c, r, *a, quotas, at) // first, since the host's gate wakes the calls that wait
		for _, news := range v.News {
			announce(c, admitted, r, news)
		}
		*a = v.Host
	}
	news := e.state.host.Answered(&e.Call, a, at)
	if r.PushedBack = news.PushedBack; news.PushedBack && news.Heeded {
		c.log.revise(r, verdict.Throttled)
	}
	announce(c, admitted, r, news)
}

// announce passes on what an answer has changed at one gate.
func announce(c *call, admitted binding, r *result, news constraint.News) {
	if news.Grew {
		c.router.pauseGrew(c, admitted)
	}
	if news.Pause > 0 {
		c.log.note(Event{Kind: EventPause, Cause: pauseName(news.Cause), Status: verdict.Status(r.resp), Wait: news.Pause})
	}
	if news.Rate > 0 || news.Concurrency > 0 {
		c.log.note(Event{Kind: EventLearned, Status: verdict.Status(r.resp), Rate: Rate(news.Rate), Concurrency: news.Concurrency})
	}
}

// pauseName returns the word by which events and statistics name the cause of a pause.
func pauseName(cause constraint.Cause) string {
	if cause == constraint.ByPause {
		return verdict.Throttled.Cause()
	}
	return string(cause)
}
