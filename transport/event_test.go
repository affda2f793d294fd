package transport_test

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
	. "github.com/polite/polite/internal/testrig"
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
	p := polite.Policy{MaxPause: 5 * Sec, Breaker: polite.Breaker{Failures: 1}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }
	h := Script(Status(429, "Retry-After", "9").After(RTT), Status(500), OK)
	PlayConfig(t, polite.Config{Default: p, Logger: textLogger(&log)}, h, func(r *Rig) { r.Get(Site + "/p") })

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

func TestLogNamesTheLimit(t *testing.T) {
	var log bytes.Buffer
	p := polite.Policy{Limits: []polite.Limit{{Max: 1, Window: time.Minute}, {Name: "daily plan", Max: 2, Window: 24 * time.Hour}}}
	PlayConfig(t, polite.Config{Default: p, Logger: textLogger(&log)}, Always(OK), func(r *Rig) {
		for range 3 {
			r.Get(Site)
		}
	})
	text := log.String()
	if !strings.Contains(text, "cause=limit limit=1/min\n") || !strings.Contains(text, `cause=limit limit="daily plan" error=`) || strings.Count(text, "limit=") != 2 {
		t.Errorf("got\n%s", text)
	}
}

func TestEventsLogsAndErrorsHoldNoSecret(t *testing.T) {
	var out bytes.Buffer
	cfg := polite.Config{Logger: textLogger(&out), OnEvent: func(_ context.Context, e polite.Event) { fmt.Fprintf(&out, "%+v\n", e) }}
	cfg.Default.Breaker = polite.Breaker{Failures: 1, Cooldown: time.Hour}
	const url = "http://SECRETuser:SECRETpass@site.test/p?key=SECRETkey&k=SECRET"
	Play(t, polite.Policy{}, Always(OK), func(r *Rig) {
		chatty := BaseFunc(func(req *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("%s with %v, bad key SECRETkey or SECRETtoken, then https://id:SECRET@auth.test/token?code=SECRET: %w", req.URL, req.Header, ErrReset)
		})
		req := r.Request(r.Context(), "GET", url, nil)
		req.Header.Set("Authorization", "Bearer SECRETtoken")
		_, err := polite.Must(polite.NewTransport(chatty, cfg)).RoundTrip(req)
		r.WantError(Answer{Err: err}, polite.ErrCircuitOpen, ErrReset)
		fmt.Fprint(&out, err)
	})
	if text := out.String(); strings.Contains(text, "SECRET") || !strings.Contains(text, ErrReset.Error()) {
		t.Errorf("got\n%s", text)
	}
}

func TestHookMayCallBackIntoTheTransport(t *testing.T) {
	var client *Rig
	cfg := polite.Config{Default: polite.Policy{Concurrency: 1}}
	cfg.OnEvent = func(ctx context.Context, e polite.Event) {
		if e.Kind == polite.EventRetry {
			client.GetCtx(ctx, Site+"/report")
		}
	}
	PlayConfig(t, cfg, Script(Status(500).With("oops"), OK), func(r *Rig) {
		client = r
		r.WantBetween("the call took", r.Get(Site+"/a").Elapsed, 0, 200*Ms)
		r.WantPaths("/a", "/report", "/a")
	})
}
