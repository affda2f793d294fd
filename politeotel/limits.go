package politeotel

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/polite/polite"
)

// maxLimits is how many limits are named. Updates can bring new ones without end, since a description holds the Max.
const maxLimits = 100

// ObserveLimits reports how much of each of t's limits is used, as gauges that read
// [polite.Transport.Stats] at each collection. [Instrument] records the waits and refusals.
//
// A limit has a series for each host, group, domain or address, of which
// [Options.MaxHosts] are named. Tenants have none: the series shows the one that has used most.
// The provider keeps t until stop is called.
func ObserveLimits(t *polite.Transport, opts Options) (stop func() error, err error) {
	if t == nil {
		return nil, errors.New("politeotel: ObserveLimits needs a transport: make one with polite.NewTransport")
	}
	meter, maxHosts, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	var errs []error
	gauge := func(name, unit, about string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(about))
		errs = append(errs, err)
		return g
	}
	g := &limitGauges{
		transport: t, limits: newNames(maxLimits), owners: newNames(maxHosts),
		used:   gauge("polite.limit.used", "{unit}", "What this process has used of a limit, in its fullest count."),
		size:   gauge("polite.limit.size", "{unit}", "What a limit has room for: its Burst, or else its Max."),
		queued: gauge("polite.limit.queued", "{call}", "Waiting calls that must pass a limit."),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("politeotel: the MeterProvider refuses an instrument: %w", err)
	}
	registration, err := meter.RegisterCallback(g.observe, g.used, g.size, g.queued)
	if err != nil {
		return nil, fmt.Errorf("politeotel: the MeterProvider refuses a callback: %w", err)
	}
	return registration.Unregister, nil
}

type limitGauges struct {
	transport          *polite.Transport
	limits, owners     *names
	used, size, queued metric.Int64ObservableGauge
}

// A limitSeries is the attributes under which counts are reported together.
type limitSeries struct{ limit, rule, owner string }

type limitReading struct{ used, size, queued int64 }

func (r limitReading) share() float64 { return float64(r.used) / float64(r.size) }

func (g *limitGauges) observe(_ context.Context, o metric.Observer) error {
	readings := map[limitSeries]limitReading{}
	for _, s := range g.transport.Stats().Limits {
		series := g.seriesOf(s)
		r := limitReading{used: s.Used, size: cmp.Or(s.Limit.Burst, s.Limit.Max)}
		before, ok := readings[series]
		if ok && before.share() >= r.share() {
			r = before
		}
		r.queued = before.queued + int64(s.Queued)
		readings[series] = r
	}
	for series, r := range readings {
		with := metric.WithAttributes(series.attributes()...)
		o.ObserveInt64(g.used, r.used, with)
		o.ObserveInt64(g.size, r.size, with)
		o.ObserveInt64(g.queued, r.queued, with)
	}
	return nil
}

func (g *limitGauges) seriesOf(s polite.LimitStats) limitSeries {
	series := limitSeries{limit: unnamed}
	if name := s.Limit.String(); g.limits.admit(name + "\x00" + s.Rule) {
		series.limit, series.rule = name, s.Rule
	}
	if s.Owner != "" {
		series.owner = g.owners.bound(s.Owner)
	}
	return series
}

func (s limitSeries) attributes() []attribute.KeyValue {
	attrs := []attribute.KeyValue{limitKey.String(s.limit)}
	if s.rule != "" {
		attrs = append(attrs, ruleKey.String(s.rule))
	}
	if s.owner != "" {
		attrs = append(attrs, ownerKey.String(s.owner))
	}
	return attrs
}
