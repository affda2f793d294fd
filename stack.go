package polite

import "github.com/polite/polite/transport"

// stack assembles the layers for a policy, outermost first.
//
// A disallowed URL is refused before it costs anything, and Blocked counts whole
// calls. Retry is next, so that every attempt pays a token and no slot is held
// during backoff. The next three share one queue, which a call leaves with its
// slot and its token at the moment that the breaker agrees. Timeouts come last,
// so that time in the queue never counts as the server's slowness; only Total
// spans the whole stack.
func stack(p Policy, observe transport.Observe) (*transport.Route, error) {
	slots := p.Concurrency // left at zero, since the layer treats its default differently
	p = p.resolved()
	robots := transport.Robots{}
	if p.Robots == On {
		robots.UserAgent = p.UserAgent
	}
	return transport.NewRoute(
		observe,
		transport.Scope{Group: p.Group, SplitBy: p.SplitBy},
		robots,
		p.Blocked,
		p.Retry,
		p.Breaker,
		transport.Concurrency{Limit: slots, MaxQueue: p.MaxQueue},
		transport.RateLimit{
			Rate: p.Rate, Burst: p.Burst, Jitter: p.Jitter, MaxWait: p.MaxWait, MaxPause: p.MaxPause,
			Adaptive: p.Adaptive, AutoConcurrency: p.AutoConcurrency, Quota: p.Quota, Throttled: p.Throttled,
		},
		p.Timeout,
		transport.UserAgent(p.UserAgent),
	)
}
