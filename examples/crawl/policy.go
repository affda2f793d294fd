package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/policyfile"
)

// newTransport returns the crawl's transport, which follows the -policy file,
// if there is one, until ctx ends.
func newTransport(ctx context.Context, base http.RoundTripper, o options, onError func(error)) (*polite.Transport, error) {
	if o.policy == "" {
		return polite.NewTransport(base, o.config())
	}
	file, err := policyfile.Load(o.policy)
	if err != nil {
		return nil, err
	}
	t, err := polite.NewTransport(base, o.configWith(file))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.policy, err)
	}
	// Watch replaces a transport's whole policy, which would cost t its flags
	// and robots.txt. So it gets one that sends nothing, and t copies from that.
	mirror, err := polite.NewTransport(base, file)
	if err != nil {
		return nil, err
	}
	go func() { _ = policyfile.Watch(ctx, o.policy, mirror, onError) }()
	go func() {
		for ; ctx.Err() == nil; sleep(ctx, 250*time.Millisecond) {
			var latest polite.Config
			if latest.Default, latest.Hosts = mirror.Policies(); reflect.DeepEqual(latest, file) {
				continue
			}
			file = latest
			cfg := o.configWith(file)
			if err := t.Update(cfg.Default, cfg.Hosts); err != nil {
				onError(fmt.Errorf("%s: %w", o.policy, err))
			}
		}
	}()
	return t, nil
}

// configWith lays a file over the flags and the preset.
func (o options) configWith(file polite.Config) polite.Config {
	setsJitter := file.Default.Jitter != 0
	for _, p := range file.Hosts {
		setsJitter = setsJitter || p.Jitter != 0
	}
	if !setsJitter {
		file.Default.Jitter = jitterFor(file.Default.Rate)
		file.Hosts = maps.Clone(file.Hosts)
		for key, p := range file.Hosts {
			p.Jitter = jitterFor(p.Rate)
			file.Hosts[key] = p
		}
	}
	file.Default = setting.Inherit(file.Default, o.config().Default)
	return file
}

// jitterFor scales the preset's jitter, which suits its own rate and would swamp a higher one.
func jitterFor(rate polite.Rate) time.Duration {
	if rate == 0 || rate == polite.Off {
		return time.Duration(rate) // inherited, or off, along with the rate
	}
	return max(time.Duration(float64(polite.Crawler("").Jitter)/max(float64(rate), 1)), time.Microsecond)
}
