package prometheus_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprom "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/polite/polite"
	"github.com/polite/polite/politeotel"
)

func Example() {
	registry := prometheus.NewRegistry()
	exporter := polite.Must(otelprom.New(otelprom.WithRegisterer(registry), otelprom.WithoutScopeInfo()))
	provider := metric.NewMeterProvider(metric.WithReader(exporter))
	defer func() { _ = provider.Shutdown(context.Background()) }()
	metrics := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer metrics.Close()

	cfg := polite.Must(politeotel.Instrument(polite.Config{}, politeotel.Options{MeterProvider: provider}))
	client := polite.Must(polite.NewClient(cfg))

	// This site fails once.
	var hits atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if hits.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer site.Close()
	get(client, site.URL)

	// Scrape as Prometheus would. Durations and the port differ from run to run.
	counts := regexp.MustCompile(`(?m)^polite_(attempt_\w+_count|call_\w+_count|retries_total).*`)
	port := regexp.MustCompile(`,server_port="\d+"`)
	for _, line := range counts.FindAllString(get(metrics.Client(), metrics.URL), -1) {
		fmt.Println(port.ReplaceAllString(line, ""))
	}
	// Output:
	// polite_attempt_duration_seconds_count{http_request_method="GET",http_response_status_code="200",server_address="127.0.0.1"} 1
	// polite_attempt_duration_seconds_count{error_type="502",http_request_method="GET",http_response_status_code="502",polite_cause="status",server_address="127.0.0.1"} 1
	// polite_call_duration_seconds_count{http_request_method="GET",http_response_status_code="200",server_address="127.0.0.1"} 1
	// polite_retries_total{http_request_method="GET",http_response_status_code="200",server_address="127.0.0.1"} 1
}

func get(client *http.Client, url string) string {
	resp := polite.Must(client.Get(url))
	defer func() { _ = resp.Body.Close() }()
	return string(polite.Must(io.ReadAll(resp.Body)))
}
