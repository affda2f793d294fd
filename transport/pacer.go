package transport

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/verdict"
	"github.com/polite/polite/limiter"
)

// A pacer is the RateLimit layer's step. It tells the gate what the host said about the pace.
type pacer struct {
	RateLimit
	queue *queue
	next  step
}

func (p *pacer) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	var answer limiter.Answer // which says nothing, if there is a panic or no response
	defer func() { p.tell(c, answer) }()
	resp, err := p.next.roundTrip(ctx, c)
	if err == nil {
		answer = p.hear(c, resp)
	}
	return resp, err
}

// hear reads resp, and may find that it is a throttle after all.
func (p *pacer) hear(c *call, resp *http.Response) (a limiter.Answer) {
	o := &c.outcome
	obeyQuota := p.Quota != Off && len(resp.Header) > 0
	if obeyQuota {
		quota, ok := hint.ReadQuota(resp.Header, time.Now)
		a.Quota, a.HasQuota = limiter.Quota(quota), ok && quota.Remaining >= 0
	}
	// Only a response that could pause the host is always checked for being a replay.
	if resp.StatusCode < 400 && (!a.HasQuota || a.Quota.Remaining > 0) {
		c.state.clock.Sample(c.host, resp.Header, c.answered)
	} else if lag := c.state.clock.Lag(c.host, resp.Header, c.answered); lag > 0 {
		obeyQuota, a.HasQuota = false, false
		o.Wait = max(o.Wait-lag, 0)
	}
	if a.HasQuota && a.Quota.Remaining == 0 && verdict.TurnedAway(resp) {
		c.revise(verdict.Throttled)
	}
	if p.Throttled != nil && resp.StatusCode >= 400 {
		if wait, ok := peek(resp, p.Throttled); ok {
			c.revise(verdict.Throttled)
			a.MinWait = wait
		}
	}
	a.Accepted = o.Kind == verdict.Answered
	if o.Kind == verdict.Throttled {
		a.Throttled, a.Wait, a.Step, o.Paused = true, o.Wait, c.route.baseDelay, true
		o.Wait = max(o.Wait, a.MinWait)
		if obeyQuota {
			a.Reset = hint.RefusalReset(resp.Header, time.Now)
		}
	}
	return a
}

func (p *pacer) tell(c *call, a limiter.Answer) {
	news := c.lanes[p.queue.index].gate.Answered(&c.seat(p.queue).Call, a)
	if news.Pause > 0 {
		c.forwardPause()
		c.note(Event{Kind: EventPause, Cause: pauseName(news.Cause), Status: verdict.Status(c.resp), Wait: news.Pause})
	}
	if news.Rate > 0 {
		c.note(Event{Kind: EventLearned, Status: verdict.Status(c.resp), Rate: Rate(news.Rate)})
	}
}

// peek shows resp to look, and puts back what it reads of the body.
func peek(resp *http.Response, look func(*http.Response) (time.Duration, bool)) (time.Duration, bool) {
	var seen bytes.Buffer
	body, shown := resp.Body, *resp
	shown.Body = io.NopCloser(io.TeeReader(io.LimitReader(body, maxKept), &seen))
	wait, ok := look(&shown)
	if seen.Len() > 0 {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(&seen, body), body}
	}
	return wait, ok
}
