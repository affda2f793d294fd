package transport

import (
	"cmp"
	"net/http"
	"time"

	"github.com/polite/polite/internal/setting"
)

// A Rate is a number of requests a second.
type Rate float64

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
	// Adaptive learns the host's limit from its throttles, never above Rate. The default is On.
	Adaptive Switch
	// Quota obeys quota headers: what remains is spent, and then the host is
	// paused until the reset. A 403 with an exhausted quota is a throttle. The default is On.
	Quota Switch
	// Throttled names further responses, of status 400 and up, that mean "slow
	// down", and the wait if it knows one, which never shortens the server's.
	// It may read 64 KiB of the body, which is put back.
	Throttled func(*http.Response) (wait time.Duration, ok bool)
}

func (l RateLimit) over(next step, r *Route) step {
	r.maxWait = cmp.Or(l.MaxWait, setting.MaxWait)
	r.maxPause = cmp.Or(l.MaxPause, setting.MaxPause)
	q := r.queueOver(next, func(q *queue) *bool { return &q.hasRate })
	q.limits.Rate, q.limits.Burst, q.limits.Jitter, q.limits.MaxPause = float64(l.Rate), l.Burst, l.Jitter, r.maxPause
	q.limits.Adaptive, q.limits.IgnoreQuota = l.Adaptive != Off, l.Quota == Off
	q.next = &pacer{l, q, q.next}
	r.paced = q
	return q
}
