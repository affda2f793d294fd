package polite_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/politedebug"
	"github.com/polite/polite/politeotel"
)

// Every secret holds this word, so one search finds them all.
const hush = "hush"

// basicSecret is the userinfo of secretURL as http.Client sends it.
var basicSecret = base64.StdEncoding.EncodeToString([]byte("hush-user:hush-password"))

func secretURL(host, path string) string {
	return "http://hush-user:hush-password@" + host + path + "?key=hush-query&sig=hush%2Fescaped#hush-fragment"
}

// chattyBase fails for some hosts, with an error that quotes all it knows of the request.
func chattyBase(server *testserver.Server) BaseFunc {
	return func(req *http.Request) (*http.Response, error) {
		if strings.HasPrefix(req.URL.Host, "chatty") && req.URL.Path != "/robots.txt" {
			return nil, fmt.Errorf("no luck with %s, %q, %v and %v", req.URL, req.URL.RequestURI(), req.URL.Query(), req.Header)
		}
		return server.RoundTrip(req)
	}
}

// secretReplies has a host for each other way in which a call can go.
func secretReplies(h Hit) Reply {
	if h.Path == "/robots.txt" {
		return OK.With("User-agent: *\nDisallow: /barred")
	}
	return map[string]Reply{
		"fine":      Status(200, "Set-Cookie", "id=hush-response"),
		"failing":   Status(500).With("hush-body"),
		"throttled": Status(429),
		"paused":    Status(429, "Retry-After", "3000"),
		"banned":    Status(403),
		"slow":      OK.After(time.Hour),
		"counted":   Status(200, "X-RateLimit-Bucket", "route", "X-RateLimit-Limit", "2", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset-After", "3000"),
		"limited":   Status(429, "Retry-After", "3000"),
		"moved":     Status(302, "Location", "http://hush-other:hush-word@chatty/next?token=hush-location"),
	}[h.Host]
}

// outputs gathers all that a client says, by where it says it.
type outputs struct {
	mu   sync.Mutex
	text map[string]string
}

func (o *outputs) add(name, format string, args ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text[name] += fmt.Sprintf(format, args...) + "\n"
}

func TestNoOutputHoldsASecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := outputs{text: map[string]string{}}
		var log bytes.Buffer
		reader, spans := sdkmetric.NewManualReader(), tracetest.NewSpanRecorder()
		cfg, err := politeotel.Instrument(polite.Config{
			Default: polite.Policy{
				Rate: 5, SplitBy: []string{"Authorization", "X-Api-Key"}, Robots: polite.On, UserAgent: "bot",
				Retry: polite.Retry{Attempts: 3}, Timeout: polite.Timeouts{Attempt: Sec}, Blocked: polite.Blocked{After: 1},
			},
			Hosts: Hosts{
				"chatty-down": {Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}},
				"counted":     {SplitBy: []string{}}, "limited": {SplitBy: []string{}, Blocked: polite.Blocked{After: polite.Off}},
			},
			Logger:  slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
			OnEvent: func(_ context.Context, e polite.Event) { out.add("events", "%+v", e) },
		}, politeotel.Options{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
		if err != nil {
			t.Fatal(err)
		}
		server := testserver.New(secretReplies)
		transport := polite.Must(polite.NewTransport(chattyBase(server), cfg))
		r := &Rig{T: t, Server: server, Transport: transport, Client: transport.Client()}

		ctx, span := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("test").Start(t.Context(), "job")
		for _, host := range strings.Fields("fine failing throttled paused banned slow moved chatty chatty-down") {
			for _, path := range []string{"/first", "/second", "/barred"} {
				req := r.Request(ctx, http.MethodGet, secretURL(host, path), nil)
				req.Header.Set("X-Api-Key", "hush-header")
				req.Header.Set("Cookie", "a=hush-cookie; b=hush-crumb")
				if e, ours := errors.AsType[*polite.Error](r.Do(req).Err); ours {
					out.add("errors", "%v %+v", e, *e)
				}
			}
		}
		// Without SplitBy, a quota or a throttle gives each credential a row of its own.
		for _, place := range []string{"Authorization", "X-Goog-Api-Key", "Private-Token", "?access_token=", "?key="} {
			for _, url := range []string{"http://counted/webhooks/1/", "http://limited/"} {
				for range 2 {
					req := r.Request(ctx, http.MethodGet, url, nil)
					if query, ok := strings.CutPrefix(place, "?"); ok {
						req.URL.RawQuery = query + "hush-credential"
					} else {
						req.Header.Set(place, "hush-credential-in-"+place)
					}
					if e, ours := errors.AsType[*polite.Error](r.Do(req).Err); ours {
						out.add("errors", "%v %+v", e, *e)
					}
				}
			}
		}
		span.End()

		out.add("log", "%s", &log)
		out.add("stats", "%+v", transport.Stats())
		for _, format := range []string{"html", "json"} {
			page := httptest.NewRecorder()
			politedebug.Handler(transport).ServeHTTP(page, r.Request(ctx, http.MethodGet, "/?format="+format, nil))
			out.add(format, "%s", page.Body)
		}
		var metrics metricdata.ResourceMetrics
		if err := reader.Collect(ctx, &metrics); err != nil {
			t.Fatal(err)
		}
		out.add("metrics", "%s", polite.Must(json.Marshal(metrics.ScopeMetrics)))
		out.add("spans", "%s", polite.Must(json.Marshal(spans.Ended()[0].Events())))

		if sent := fmt.Sprint(r.Hits()); !strings.Contains(sent, "hush-header") || !strings.Contains(sent, basicSecret) {
			t.Error("the secrets were never sent")
		}
		// What each output must hold shows that the search is not of an empty text.
		for name, marks := range map[string][]string{
			"log":     {"no luck", "retrying", "host paused", "refused", "/next"},
			"events":  {"no luck", "Cause:timeout", "Cause:throttled", "Kind:blocked", "Kind:breaker_open", "/next"},
			"errors":  {"last attempt: no luck", "timeout", "is paused", "block us", "quota is spent", "robots.txt"},
			"stats":   {"chatty-down", "PauseCause:blocked", "Bucket:route:1"},
			"html":    {"chatty-down", "tenant ", "credential ", "route:1"},
			"json":    {"chatty-down", `"tenant"`, `"credential"`, "route:1"},
			"metrics": {"chatty-down", "polite.retries"},
			"spans":   {"chatty-down", "polite.retry"},
		} {
			text := out.text[name]
			for _, mark := range marks {
				if !strings.Contains(text, mark) {
					t.Errorf("%s: nothing says %q", name, mark)
				}
			}
			for _, secret := range []string{hush, basicSecret} {
				if i := strings.Index(text, secret); i >= 0 {
					t.Errorf("%s: a secret in ...%s...", name, text[max(i-150, 0):min(i+50, len(text))])
				}
			}
		}
	})
}
