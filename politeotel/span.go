package politeotel

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/polite/polite"
)

// addSpanEvent leaves the span's status and attributes to its owner.
func addSpanEvent(ctx context.Context, e polite.Event, attrs []attribute.KeyValue) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attrs = slices.Clip(attrs)
	if hasOutcome(e) && e.Attempt > 1 {
		attrs = append(attrs, semconv.HTTPRequestResendCount(e.Attempt-1))
	}
	if e.Wait > 0 {
		attrs = append(attrs, waitKey.Float64(e.Wait.Seconds()))
	}
	if e.Elapsed > 0 {
		attrs = append(attrs, elapsedKey.Float64(e.Elapsed.Seconds()))
	}
	if e.Rate > 0 {
		attrs = append(attrs, rateKey.Float64(float64(e.Rate)))
	}
	if e.Concurrency > 0 {
		attrs = append(attrs, concurrencyKey.Int(e.Concurrency))
	}
	span.AddEvent("polite."+e.Kind.String(), trace.WithAttributes(attrs...))
}
