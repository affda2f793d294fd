package politeotel_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/polite/polite"
	"github.com/polite/polite/politeotel"
)

// A rig is an instrumented Config and the real SDK, with its output in memory.
type rig struct {
	*testing.T
	cfg     polite.Config
	reader  *sdkmetric.ManualReader
	meters  *sdkmetric.MeterProvider
	spans   *tracetest.SpanRecorder
	tracers *sdktrace.TracerProvider
}

func newRig(t *testing.T, cfg polite.Config, maxHosts int) *rig {
	r := &rig{T: t, reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	// The SDK's own limit would hide a fault in ours.
	r.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader), sdkmetric.WithCardinalityLimit(0))
	r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.cfg = polite.Must(politeotel.Instrument(cfg, politeotel.Options{MeterProvider: r.meters, MaxHosts: maxHosts}))
	return r
}

func (r *rig) polite(base http.RoundTripper) *polite.Transport {
	return polite.Must(polite.NewTransport(base, r.cfg))
}

func (r *rig) otelhttp(base http.RoundTripper) http.RoundTripper {
	return otelhttp.NewTransport(base, otelhttp.WithMeterProvider(r.meters), otelhttp.WithTracerProvider(r.tracers))
}

// send makes a call within a span named "job". Tests judge its outcome by the telemetry.
func (r *rig) send(rt http.RoundTripper, method, url string, header ...string) {
	ctx, span := r.tracers.Tracer("test").Start(r.Context(), "job")
	defer span.End()
	req := polite.Must(http.NewRequestWithContext(ctx, method, url, nil))
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	if resp, err := rt.RoundTrip(req); err == nil {
		_ = resp.Body.Close()
	}
}

// A point is a series. A counter has only a count, and a gauge only a sum.
type point struct {
	attrs string
	count int
	sum   float64
}

func text(set attribute.Set) string { return set.Encoded(attribute.DefaultEncoder()) }

func (r *rig) collect() map[string][]point {
	var rm metricdata.ResourceMetrics
	if err := r.reader.Collect(context.Background(), &rm); err != nil {
		r.Fatal(err)
	}
	all := map[string][]point{}
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(set attribute.Set, count int, sum float64) {
				all[m.Name] = append(all[m.Name], point{text(set), count, sum})
			}
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int(p.Count), p.Sum)
				}
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int(p.Value), 0)
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, 0, float64(p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, 0, p.Value)
				}
			}
		}
	}
	return all
}

// wantCount checks the total of a metric's series whose attributes contain part.
func (r *rig) wantCount(name, part string, want int) {
	r.Helper()
	got := 0
	for _, p := range r.collect()[name] {
		if strings.Contains(p.attrs, part) {
			got += p.count
		}
	}
	if got != want {
		r.Errorf("%s{%s} counts %d, want %d", name, part, got, want)
	}
}

func (r *rig) wantSeries(name string, want ...point) {
	r.Helper()
	got := r.collect()[name]
	slices.SortFunc(got, func(a, b point) int { return strings.Compare(a.attrs, b.attrs) })
	if !slices.Equal(got, want) {
		r.Errorf("%s:\n got %v\nwant %v", name, got, want)
	}
}

func events(span sdktrace.ReadOnlySpan) (lines []string) {
	for _, e := range span.Events() {
		lines = append(lines, e.Name+" "+text(attribute.NewSet(e.Attributes...)))
	}
	return lines
}
