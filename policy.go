package polite

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/transport"
)

// Off lifts a limit or disables a feature. It is untyped, so it fits numbers, durations and switches.
const Off = setting.Off

// A Switch turns a feature [On] or [Off]. Zero inherits.
type Switch = transport.Switch

// On enables a feature.
const On = transport.On

// A Rate is a number of requests a second.
type Rate = transport.Rate

// Per returns the rate of n requests in d. Unless both are positive, it is one that validation refuses.
func Per(n float64, d time.Duration) Rate {
	if n <= 0 || d <= 0 {
		return Rate(math.NaN())
	}
	return Rate(n / d.Seconds())
}

// A Policy says how to treat a host. It is plain data. A zero field inherits:
// from a less specific rule, from [Config.Default], or the default given here.
type Policy struct {
	// Rate is the ceiling on attempts a second, retries and redirects included. The default is Off.
	Rate Rate
	// Burst is such that in any span T at most Burst + Rate*T attempts start. The default is 1. It cannot be Off.
	Burst int `off:"no"`
	// Jitter adds a random 0..Jitter to each gap between attempts. The default is Off.
	Jitter time.Duration
	// Concurrency limits the attempts in flight, response bodies included. The default
	// is 100, and then a body that lasts over 30 seconds, such as an event stream, no longer counts.
	Concurrency int
	// MaxQueue is how many calls may wait for the host; further ones fail with [ErrQueueFull]. The default is 100,000.
	MaxQueue int
	// MaxWait is the most time that a call waits out pauses while no call to the
	// host succeeds. The default is 2m; Off leaves it to the call's context.
	MaxWait time.Duration
	// MaxPause is the longest pause or Crawl-delay that a server can impose. The default is 1h.
	MaxPause time.Duration

	// Limits are further limits, all of which an attempt must fit at once. Those of every
	// matching rule apply. One replaces an inherited one with the same Name or, without names, the same
	// Window, Unit and Scope. A path rule's limit counts only its own requests, on top of its host's limits.
	Limits []Limit
	// Cost estimates what a request will use of the Limits that have a Unit. It runs once
	// for each call, and must leave the body unread: use GetBody. [WithCost] replaces it.
	Cost func(*http.Request) Cost

	Retry   Retry
	Breaker Breaker
	Timeout Timeouts

	// MaxBody limits the bytes of a response body, after decompression. A longer one
	// gives that many, and then [ErrBodyTooLarge]. The default is Off.
	MaxBody int64

	// UserAgent is sent with requests that have none.
	UserAgent string

	// Adaptive learns the host's rate or concurrency from its throttles and from
	// bare 503s amid successes, never above Rate or Concurrency. The default is On.
	Adaptive Switch
	// AutoConcurrency finds the concurrency at which the host starts to queue
	// requests, and keeps near it. The default is Off.
	AutoConcurrency Switch
	// Quota obeys quota headers such as RateLimit and X-RateLimit-Remaining:
	// what remains is spent, and then calls wait for the reset. The default is On.
	Quota Switch
	// InferScope keeps quotas and throttles apart for each credential, and for each bucket that the
	// server names. With Off, every one of them binds all requests to the host. The default is On.
	InferScope Switch
	// Inspect sees every response, 200s too, with s holding what has been read from it, and may change s.
	// It may read 64 KiB of the body, which is put back. The body of a stream is shown as empty.
	Inspect func(resp *http.Response, s *Signal)
	// Throttled, which Inspect replaces, names further responses, of status 400 and up, that mean "slow
	// down", and the wait if it knows one. It may read 64 KiB of the body, which is put back.
	Throttled func(*http.Response) (wait time.Duration, ok bool)
	Blocked   Blocked
	// Robots obeys robots.txt and its Crawl-delay, for the product that UserAgent names. The default is Off.
	Robots Switch

	// Group makes all requests with this name share one state (queue, limits,
	// pause, breaker and retry budget), apart from all others, whatever their hosts.
	Group string
	// SplitBy names headers, such as Authorization. Each value of theirs gets a
	// state of its own, and only its hash is kept. An empty list that is not nil undoes an inherited one.
	SplitBy []string
	// Key names the tenant of a request where no header does, and applies along with SplitBy. Only its
	// hash is kept. An empty name is no tenant. It may be asked more than once about a request.
	Key func(*http.Request) string
}

func (p Policy) clone() Policy {
	p.SplitBy, p.Limits = slices.Clone(p.SplitBy), slices.Clone(p.Limits)
	return p
}

// Crawler returns a policy for fetching from other people's web sites: a
// request every second or two, three at a time, ten a second to all the hosts of one domain,
// robots.txt obeyed, a ban noticed, and no page allowed over 32 MiB or to take for ever. userAgent should name the program and
// say how to reach its owner, as in "mybot/1.0 (+https://example.com/bot)".
func Crawler(userAgent string) Policy {
	return Policy{
		Rate:        1,
		Jitter:      time.Second,
		Concurrency: 3,
		Limits:      []Limit{{Max: 10, Window: time.Second, Scope: PerDomain}},
		MaxPause:    24 * time.Hour,
		Retry:       Retry{BaseDelay: time.Second},
		Breaker:     Breaker{Cooldown: time.Minute, MaxCooldown: 10 * time.Minute, Wait: 2 * time.Minute},
		Timeout:     Timeouts{Write: 30 * time.Second, Header: 30 * time.Second, Read: 30 * time.Second, Attempt: 3 * time.Minute},
		MaxBody:     32 << 20,
		UserAgent:   userAgent,
		Blocked:     Blocked{After: 10},
		Robots:      On,

		AutoConcurrency: On,
	}
}

// resolved returns p with the defaults in its zero fields. Timeout.Header is
// left to each request, since its default depends on the method.
func (p Policy) resolved() Policy {
	p.Breaker.Wait = cmp.Or(p.Breaker.Wait, setting.BreakerWait(p.Breaker.Cooldown))
	p = setting.Inherit(p, Policy{
		Rate:        Off,
		Burst:       setting.Burst,
		Jitter:      Off,
		Concurrency: setting.Concurrency,
		MaxQueue:    setting.MaxQueue,
		MaxWait:     setting.MaxWait,
		MaxPause:    setting.MaxPause,
		Retry:       Retry{Attempts: setting.Attempts, BaseDelay: setting.BaseDelay, MaxDelay: setting.MaxDelay, Budget: setting.Budget},
		Breaker:     Breaker{Failures: setting.Failures, Cooldown: setting.Cooldown, MaxCooldown: setting.MaxCooldown, Ratio: Off, Window: setting.BreakerWindow},
		Timeout:     Timeouts{Connect: setting.ConnectTimeout, Write: setting.WriteTimeout, Read: setting.ReadTimeout, Attempt: Off, Total: Off},
		MaxBody:     Off,
		Adaptive:    On,
		Quota:       On,
		InferScope:  On,
		Blocked:     Blocked{After: Off, Pause: setting.BlockedPause},
		Robots:      Off,

		AutoConcurrency: Off,
	})
	p.Retry.MaxDelay = max(p.Retry.MaxDelay, p.Retry.BaseDelay)
	p.Breaker.MaxCooldown = max(p.Breaker.MaxCooldown, p.Breaker.Cooldown)
	return p
}
