package main

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/policyfile"
)

// newTransport returns the crawl's transport, with the -policy file, if there is one, over the flags.
func newTransport(base http.RoundTripper, o options) (*polite.Transport, error) {
	if o.policy == "" {
		return polite.NewTransport(base, o.config())
	}
	cfg, err := policyfile.Load(o.policy)
	if err != nil {
		return nil, err
	}
	flags, d := o.config().Default, &cfg.Default
	cfg.OnEvent, cfg.Store = noteEvent, o.store
	for key, p := range cfg.Hosts {
		if d.Jitter == 0 {
			p.Jitter = cmp.Or(p.Jitter, jitterFor(p.Rate))
			cfg.Hosts[key] = p
		}
	}
	d.Rate = cmp.Or(d.Rate, flags.Rate)
	d.Jitter = cmp.Or(d.Jitter, jitterFor(d.Rate))
	d.Concurrency = cmp.Or(d.Concurrency, flags.Concurrency)
	d.UserAgent, d.Robots = cmp.Or(d.UserAgent, flags.UserAgent), cmp.Or(d.Robots, flags.Robots)
	d.MaxBody, d.MaxPause = cmp.Or(d.MaxBody, flags.MaxBody), cmp.Or(d.MaxPause, flags.MaxPause)
	d.Retry.BaseDelay, d.Timeout = cmp.Or(d.Retry.BaseDelay, flags.Retry.BaseDelay), cmp.Or(d.Timeout, flags.Timeout)
	d.Breaker, d.Blocked = cmp.Or(d.Breaker, flags.Breaker), cmp.Or(d.Blocked, flags.Blocked)
	d.AutoConcurrency, d.Limits = cmp.Or(d.AutoConcurrency, flags.AutoConcurrency), withDomainLimit(d.Limits, flags.Limits)
	return polite.NewTransport(base, cfg)
}

// withDomainLimit adds the preset's limit to those of the file, unless the file has its own or turns all off.
func withDomainLimit(file, preset []polite.Limit) []polite.Limit {
	if file != nil && len(file) == 0 || slices.ContainsFunc(file, func(l polite.Limit) bool { return l.Scope == polite.PerDomain && l.Window == time.Second }) {
		return file
	}
	return slices.Concat(file, preset)
}

// jitterFor scales the preset's jitter, which suits its own rate and would swamp a higher one.
func jitterFor(rate polite.Rate) time.Duration {
	if rate == 0 || rate == polite.Off {
		return time.Duration(rate) // inherited, or off, along with the rate
	}
	return max(time.Duration(float64(polite.Crawler("").Jitter)/max(float64(rate), 1)), time.Microsecond)
}
