package polite

import (
	"cmp"
	"math"
	"time"

	"github.com/polite/polite/internal/setting"
)

// Off lifts a limit or disables a feature. It is untyped, so it fits numbers, durations and switches.
const Off = setting.Off

// A Switch turns a feature [On] or [Off]. Zero inherits.
type Switch int8

// On enables a feature.
const On Switch = 1

// A Rate is a number of requests a second.
type Rate float64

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
	// Concurrency limits the attempts in flight, response bodies included. The default is 100.
	Concurrency int
	// MaxQueue is how many calls may wait for the host; further ones fail with [ErrQueueFull]. The default is 100,000.
	MaxQueue int
	// MaxWait is the most time that a call waits out pauses while no call to the
	// host succeeds. The default is 2m; Off leaves it to the call's context.
	MaxWait time.Duration
	// MaxPause is the longest pause that a server can impose. The default is 1h.
	MaxPause time.Duration

	Retry   Retry
	Breaker Breaker
	Timeout Timeouts

	// UserAgent is sent with requests that have none.
	UserAgent string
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
		Breaker:     Breaker{Failures: setting.Failures, Cooldown: setting.Cooldown, MaxCooldown: setting.MaxCooldown},
		Timeout:     Timeouts{Connect: setting.ConnectTimeout, Write: setting.WriteTimeout, Read: setting.ReadTimeout, Attempt: Off, Total: Off},
	})
	p.Retry.MaxDelay = max(p.Retry.MaxDelay, p.Retry.BaseDelay)
	p.Breaker.MaxCooldown = max(p.Breaker.MaxCooldown, p.Breaker.Cooldown)
	return p
}
