package polite

import (
	"context"
	"net/netip"

	"github.com/polite/polite/transport"
)

// hooks are the parts of a Config that every stack has, and that no update changes.
type hooks struct {
	observe transport.Observe
	lookup  func(ctx context.Context, host string) ([]netip.Addr, error)
}

// stack assembles the layers for a policy, outermost first.
//
// A disallowed URL is refused before it costs anything, and Blocked counts whole
// calls. Retry is next, so that every attempt pays a token and no slot is held
// during backoff. The layers from Limits to RateLimit share one queue, which a call leaves with its
// slot and its tokens at the moment that the breaker agrees. Timeouts come last,
// so that time in the queue never counts as the server's slowness; only Total
// spans the whole stack.
func stack(p Policy, limits []ruleLimit, h hooks) (*transport.Route, error) {
	slots := p.Concurrency // left at zero, since the layer treats its default differently
	p = p.resolved()
	robots := transport.Robots{}
	if p.Robots == On {
		robots.UserAgent = p.UserAgent
	}
	layers := []transport.Layer{
		h.observe,
		transport.Scope{Group: p.Group, SplitBy: p.SplitBy, Key: p.Key},
		transport.MaxBody(p.MaxBody),
		robots,
		p.Blocked,
		p.Retry,
		transport.Limits{Cost: p.Cost, Lookup: h.lookup},
	}
	for _, l := range limits {
		layers = append(layers, transport.Limits{Rule: l.rule, Limits: []Limit{l.Limit}})
	}
	return transport.NewRoute(append(layers,
		p.Breaker,
		transport.Concurrency{Limit: slots, MaxQueue: p.MaxQueue},
		transport.RateLimit{
			Rate: p.Rate, Burst: p.Burst, Jitter: p.Jitter, MaxWait: p.MaxWait, MaxPause: p.MaxPause,
			Adaptive: p.Adaptive, AutoConcurrency: p.AutoConcurrency, Quota: p.Quota,
			InferScope: p.InferScope, Inspect: p.Inspect, Throttled: p.Throttled,
		},
		p.Timeout,
		transport.UserAgent(p.UserAgent),
	)...)
}
