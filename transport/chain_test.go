package transport_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

func TestOrderOfLayersDecidesWhatTheServerSees(t *testing.T) {
	retry := transport.Retry{Attempts: 3, Backoff: func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }}
	perSecond := transport.RateLimit{Rate: 1}
	breaker := transport.Breaker{Failures: 1, Cooldown: time.Hour}
	for name, tt := range map[string]struct {
		layers []transport.Layer
		hits   int           // of two calls
		last   time.Duration // arrival
	}{
		"retries pay tokens":            {[]transport.Layer{retry, perSecond}, 6, 5 * time.Second},
		"retries go unpaid":             {[]transport.Layer{perSecond, retry}, 6, time.Second},
		"the breaker stops retries":     {[]transport.Layer{retry, breaker, perSecond}, 1, 0},
		"the breaker hears whole calls": {[]transport.Layer{breaker, retry, perSecond}, 3, 2 * time.Second},
		"two rates both hold":           {[]transport.Layer{retry, transport.RateLimit{Rate: 0.1, Burst: 5}, perSecond}, 6, 10 * time.Second},
		"retries do not multiply":       {[]transport.Layer{retry, retry}, 6, 0},
		"no layers":                     {nil, 2, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := testserver.New(testserver.Always(testserver.Status(500)))
			rt, err := transport.Chain(server, tt.layers...)
			if err != nil {
				t.Fatal(err)
			}
			_, _ = get(rt, site)
			_, _ = get(rt, site)
			if n := len(server.Hits()); n != tt.hits || server.Now() != tt.last {
				t.Errorf("%s: %d hits in %v, want %d in %v", name, n, server.Now(), tt.hits, tt.last)
			}
		})
	}
}

func TestRetryAloneKeepsTheServersWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := testserver.New(testserver.Script(testserver.Status(429, "Retry-After", "7"), testserver.Status(200)))
		rt, _ := transport.Chain(server, transport.Retry{})
		if status, err := get(rt, site); status != 200 || server.Now() != 7*time.Second {
			t.Errorf("got %d, %v after %v", status, err, server.Now())
		}
	})
}

func TestBadLayerIsAnError(t *testing.T) {
	for want, layer := range map[string]transport.Layer{
		"RateLimit.Burst cannot be Off": transport.RateLimit{Burst: transport.Off},
		"Timeouts.Read is 5ns":          transport.Timeouts{Read: 5},
		"a layer is nil":                nil,
		"pass a value":                  &transport.Retry{},
	} {
		if _, err := transport.Chain(nil, layer); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTotalOverrideNeedsATimeoutsLayer(t *testing.T) {
	for layer, want := range map[transport.Layer]time.Duration{transport.Timeouts{}: time.Second, transport.Concurrency{}: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			server := testserver.New(testserver.Always(testserver.Status(200).After(time.Minute)))
			rt, _ := transport.Chain(server, layer)
			ctx := transport.WithOverride(t.Context(), transport.Override{Timeout: transport.Timeouts{Total: time.Second}})
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, site, nil)
			if resp, err := rt.RoundTrip(req); err == nil {
				resp.Body.Close()
			}
			if server.Now() != want {
				t.Errorf("under %T the call took %v, want %v", layer, server.Now(), want)
			}
		})
	}
}
