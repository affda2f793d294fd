package politeotel

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/polite/polite"
)

// learned holds the limit that was last learned for each named host. Its gauges are observed and not
// recorded, because only then can a series end, as a rate's must when a concurrency takes its place.
type learned struct {
	rate        metric.Float64ObservableGauge
	concurrency metric.Int64ObservableGauge

	mu     sync.Mutex
	limits map[attribute.Distinct]limit
}

type limit struct {
	host        attribute.Set
	rate        polite.Rate
	concurrency int
}

func newLearned(meter metric.Meter) (*learned, error) {
	rate, rateErr := meter.Float64ObservableGauge("polite.learned_rate", metric.WithUnit("{attempt}/s"),
		metric.WithDescription("The rate that was last learned for a host."))
	concurrency, concurrencyErr := meter.Int64ObservableGauge("polite.learned_concurrency", metric.WithUnit("{attempt}"),
		metric.WithDescription("The number of attempts in flight that was last learned for a host."))
	if err := errors.Join(rateErr, concurrencyErr); err != nil {
		return nil, err
	}
	l := &learned{rate: rate, concurrency: concurrency, limits: map[attribute.Distinct]limit{}}
	_, err := meter.RegisterCallback(l.observe, rate, concurrency)
	return l, err
}

func (l *learned) set(host attribute.Set, e polite.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limits[host.Equivalent()] = limit{host, e.Rate, e.Concurrency}
}

func (l *learned) observe(_ context.Context, o metric.Observer) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, last := range l.limits {
		if last.rate > 0 {
			o.ObserveFloat64(l.rate, float64(last.rate), metric.WithAttributeSet(last.host))
		}
		if last.concurrency > 0 {
			o.ObserveInt64(l.concurrency, int64(last.concurrency), metric.WithAttributeSet(last.host))
		}
	}
	return nil
}
