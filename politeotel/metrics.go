package politeotel

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/polite/polite"
)

// buckets are those of the HTTP conventions, in seconds, continued to the hour that a pause can last.
var buckets = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 30, 60, 120, 600, 3600}

type metrics struct {
	call, attempt, delay, wait, pause metric.Float64Histogram
	retries, events                   metric.Int64Counter
	learned                           *learned
}

func newMetrics(meter metric.Meter) (*metrics, error) {
	var errs []error
	seconds := func(name, about string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(about), metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return h
	}
	counter := func(name, unit, about string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(about))
		errs = append(errs, err)
		return c
	}
	learned, err := newLearned(meter)
	errs = append(errs, err)
	m := &metrics{
		call:    seconds("polite.call.duration", "Time to a call's final response headers or error, waits and retries included."),
		attempt: seconds("polite.attempt.duration", "Time from sending a request to its response headers or error."),
		delay:   seconds("polite.retry.delay", "The least delay that was set before a retry."),
		wait:    seconds("polite.wait.duration", "Time that a call was held back, by cause."),
		pause:   seconds("polite.pause.duration", "The length of a pause of a whole host, recorded as it begins."),
		retries: counter("polite.retries", "{attempt}", "Attempts other than a call's first."),
		events:  counter("polite.events", "{event}", "Refusals, breaker changes and other events that have no duration."),
		learned: learned,
	}
	return m, errors.Join(errs...)
}

// record counts e. Named says that attrs stand for one host alone.
func (m *metrics) record(ctx context.Context, e polite.Event, attrs []attribute.KeyValue, named bool) {
	with := func(more ...attribute.KeyValue) metric.MeasurementOption {
		return metric.WithAttributeSet(attribute.NewSet(append(attrs, more...)...))
	}
	switch e.Kind {
	case polite.EventDone:
		m.call.Record(ctx, e.Elapsed.Seconds(), with())
	case polite.EventAttempt:
		set := with()
		m.attempt.Record(ctx, e.Elapsed.Seconds(), set)
		if e.Attempt > 1 { // an EventRetry is only a plan, which may come to nothing
			m.retries.Add(ctx, 1, set)
		}
	case polite.EventRetry:
		m.delay.Record(ctx, e.Wait.Seconds(), with())
	case polite.EventWait:
		m.wait.Record(ctx, e.Wait.Seconds(), with())
	case polite.EventPause:
		m.pause.Record(ctx, e.Wait.Seconds(), with())
	case polite.EventBlocked:
		m.pause.Record(ctx, e.Wait.Seconds(), with(causeKey.String("blocked")))
	case polite.EventLearned:
		if named { // the last limit of any of many hosts would mean nothing
			m.learned.set(attribute.NewSet(slices.Clone(attrs)...), e)
		}
		fallthrough
	default:
		m.events.Add(ctx, 1, with(eventKey.String(e.Kind.String())))
	}
}
