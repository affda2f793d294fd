// Package politeotel reports what a polite client does as OpenTelemetry metrics
// and span events. It uses only the API: the program chooses the SDK and exporters.
//
// It starts no spans, and all its names begin with "polite.", so otelhttp can
// stand above the client, beneath it or both. No request's path, query, userinfo, header
// or error text is recorded. docs/observing.md lists the names.
package politeotel

import (
	"cmp"
	"context"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/polite/polite"
)

const (
	scope           = "github.com/polite/polite/politeotel"
	defaultMaxHosts = 100
)

// Options are the settings of [Instrument] and [ObserveLimits]. The zero value is ready to use.
type Options struct {
	// MeterProvider gets the metrics. The default is the global one.
	MeterProvider metric.MeterProvider
	// MaxHosts is how many hosts are named, each port counting as one. The first
	// seen keep their names for good, and all later ones share the server.address
	// "_OTHER". The default is 100. It cannot be Off.
	MaxHosts int
}

func (o Options) resolve() (_ metric.Meter, maxHosts int, _ error) {
	if o.MaxHosts < 0 {
		return nil, 0, fmt.Errorf("politeotel: MaxHosts is %d, but cannot be Off or negative: give a number of hosts, or 0 for %d", o.MaxHosts, defaultMaxHosts)
	}
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	return o.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)), cmp.Or(o.MaxHosts, defaultMaxHosts), nil
}

// Instrument returns cfg with an OnEvent that calls cfg's own, if it has one,
// and then records the event in metrics and on the span of the request's
// context. Clients made from the result share one allowance of MaxHosts.
//
// If OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS is set when Instrument is called, the
// methods that it lists, with commas between, are recorded by name instead of the standard ones.
func Instrument(cfg polite.Config, opts Options) (polite.Config, error) {
	meter, maxHosts, err := opts.resolve()
	if err != nil {
		return cfg, err
	}
	m, err := newMetrics(meter)
	if err != nil {
		return cfg, fmt.Errorf("politeotel: the MeterProvider refuses an instrument: %w", err)
	}
	hosts, limits := newHosts(maxHosts), newNames(maxLimits)
	known := knownMethods()
	own := cfg.OnEvent
	cfg.OnEvent = func(ctx context.Context, e polite.Event) {
		if own != nil {
			own(ctx, e)
		}
		server, named := hosts.attributes(e.Host)
		attrs := attributes(ctx, server, known, e)
		if e.Limit != "" {
			attrs = append(attrs, limitKey.String(limits.bound(e.Limit)))
		}
		addSpanEvent(ctx, e, attrs)
		m.record(ctx, e, attrs, named)
	}
	return cfg, nil
}
