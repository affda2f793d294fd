package transport

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/polite/polite/internal/setting"
)

// RateLimit is the layer that spaces attempts with a token bucket, and pauses
// all of them when the host says to slow down: with a 429, or with a 403 or 503
// that names a wait.
type RateLimit struct {
	// Rate is the ceiling on attempts a second. The default is Off.
	Rate float64
	// Burst is such that in any span T at most Burst + Rate*T attempts start. The default is 1.
	Burst int `off:"no"`
	// Jitter adds a random 0..Jitter to each gap. The default is Off.
	Jitter time.Duration
	// MaxWait is the most time that a call waits out pauses while no call to the
	// host succeeds. The default is 2m; Off leaves it to the call's context.
	MaxWait time.Duration
	// MaxPause is the longest pause that the host can impose. The default is 1h.
	MaxPause time.Duration
}

func (l RateLimit) over(next step, r *Route) step {
	r.maxWait = cmp.Or(l.MaxWait, setting.MaxWait)
	r.maxPause = cmp.Or(l.MaxPause, setting.MaxPause)
	q := r.queueOver(next, func(q *queue) *bool { return &q.hasRate })
	q.limits.Rate, q.limits.Burst, q.limits.Jitter, q.limits.MaxPause = l.Rate, l.Burst, l.Jitter, r.maxPause
	q.next = &pacer{q, q.next}
	return q
}

// A pacer tells the gate what the host said about the pace.
type pacer struct {
	queue *queue
	next  step
}

func (p *pacer) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	resp, err := p.next.roundTrip(ctx, c)
	gate := &c.lanes[p.queue.index].gate
	switch c.outcome.verdict {
	case answered:
		gate.Succeeded()
	case throttled:
		c.outcome.paused = true
		if d := gate.Throttled(&c.seat(p.queue).Call, c.outcome.wait, c.route.baseDelay); d > 0 {
			c.note(Event{Kind: EventPause, Cause: causes[throttled], Status: statusOf(resp), Wait: d})
		}
	default:
	}
	return resp, err
}
