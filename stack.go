package polite

import "github.com/polite/polite/transport"

// stack assembles the layers for a resolved policy, outermost first.
//
// Retry is on top, so that every attempt pays a token and no slot is held
// during backoff. The next three share one queue, which a call leaves with its
// slot and its token at the moment that the breaker agrees. Timeouts come last,
// so that time in the queue never counts as the server's slowness; only Total
// spans the whole stack.
func stack(p Policy, observe transport.Observe) (*transport.Route, error) {
	return transport.NewRoute(
		observe,
		p.Retry,
		p.Breaker,
		transport.Concurrency{Limit: p.Concurrency, MaxQueue: p.MaxQueue},
		transport.RateLimit{Rate: float64(p.Rate), Burst: p.Burst, Jitter: p.Jitter, MaxWait: p.MaxWait, MaxPause: p.MaxPause},
		p.Timeout,
		transport.UserAgent(p.UserAgent),
	)
}
