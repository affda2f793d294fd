package polite_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
)

func textLogger(out *bytes.Buffer) *slog.Logger {
	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

func TestLogTellsTheStoryOfACall(t *testing.T) {
	var log bytes.Buffer
	p := polite.Policy{MaxPause: 5 * sec, Breaker: polite.Breaker{Failures: 1}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }
	h := script(status(429, "Retry-After", "9").After(rtt), status(500), ok)
	playConfig(t, polite.Config{Default: p, Logger: textLogger(&log)}, h, func(r *rig) { r.get(site + "/p") })

	want := `level=DEBUG msg="polite: attempt" status=429 attempt=1 wait=0s elapsed=22ms cause=throttled
level=WARN msg="polite: host paused" status=429 attempt=1 wait=5s cause=throttled
level=INFO msg="polite: retrying" status=429 attempt=1 wait=5s cause=throttled
level=INFO msg="polite: waited" status=0 attempt=1 wait=5s cause=pause
level=DEBUG msg="polite: attempt" status=500 attempt=2 wait=5s elapsed=0s cause=status
level=WARN msg="polite: breaker open" status=500 attempt=2 wait=1s cause=status
level=INFO msg="polite: retrying" status=500 attempt=2 wait=0s cause=status
level=INFO msg="polite: waited" status=0 attempt=2 wait=1s cause=breaker
level=DEBUG msg="polite: attempt" status=200 attempt=3 wait=1s elapsed=0s
level=WARN msg="polite: breaker closed" status=200 attempt=3 wait=0s
`
	want = strings.ReplaceAll(want, " status=", " host=site.test method=GET path=/p status=")
	if log.String() != want {
		t.Errorf("got\n%swant\n%s", &log, want)
	}
}

func TestEventsLogsAndErrorsHoldNoSecret(t *testing.T) {
	var out bytes.Buffer
	cfg := polite.Config{Logger: textLogger(&out), OnEvent: func(_ context.Context, e polite.Event) { fmt.Fprintf(&out, "%+v\n", e) }}
	cfg.Default.Breaker = polite.Breaker{Failures: 1, Cooldown: time.Hour}
	const url = "http://SECRETuser:SECRETpass@site.test/p?key=SECRETkey&k=SECRET"
	play(t, polite.Policy{}, always(ok), func(r *rig) {
		chatty := baseFunc(func(req *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("%s with %v, bad key SECRETkey or SECRETtoken, then https://id:SECRET@auth.test/token?code=SECRET: %w", req.URL, req.Header, errReset)
		})
		req := r.request(r.Context(), "GET", url, nil)
		req.Header.Set("Authorization", "Bearer SECRETtoken")
		_, err := polite.Must(polite.NewTransport(chatty, cfg)).RoundTrip(req)
		r.wantError(answer{err: err}, polite.ErrCircuitOpen, errReset)
		fmt.Fprint(&out, err)
	})
	if text := out.String(); strings.Contains(text, "SECRET") || !strings.Contains(text, errReset.Error()) {
		t.Errorf("got\n%s", text)
	}
}

func TestHookMayCallBackIntoTheTransport(t *testing.T) {
	var client *rig
	cfg := polite.Config{Default: polite.Policy{Concurrency: 1}}
	cfg.OnEvent = func(ctx context.Context, e polite.Event) {
		if e.Kind == polite.EventRetry {
			client.getCtx(ctx, site+"/report")
		}
	}
	playConfig(t, cfg, script(status(500).With("oops"), ok), func(r *rig) {
		client = r
		r.wantBetween("the call took", r.get(site+"/a").elapsed, 0, 200*ms)
		r.wantPaths("/a", "/report", "/a")
	})
}
