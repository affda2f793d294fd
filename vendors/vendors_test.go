package vendors_test

import (
	"compress/gzip"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testvendor"
	"github.com/polite/polite/vendors"
)

// presets has each one by a path whose 200s it reads, if there is one.
var presets = map[string]polite.Policy{
	"/graphql": vendors.GitHub(), completions: vendors.OpenAI(), messages: vendors.Anthropic(), "/api/users.list": vendors.Slack(),
	channel(1): vendors.Discord(), shopGraphQL: vendors.Shopify(), pro: vendors.Google(), "/": vendors.AWS(),
}

func TestPresetsSetOnlyHooks(t *testing.T) {
	for path, p := range presets {
		if p.Inspect, p.Key, p.Cost = nil, nil, nil; !reflect.ValueOf(p).IsZero() {
			t.Errorf("%s: %+v", path, p)
		}
	}
}

func TestStreamsAreNeitherDelayedNorBuffered(t *testing.T) {
	for path, p := range presets {
		for _, kind := range []string{"text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream"} {
			synctest.Test(t, func(t *testing.T) {
				events, send := io.Pipe()
				base := BaseFunc(func(req *http.Request) (*http.Response, error) {
					return &http.Response{StatusCode: 200, Header: http.Header{"Content-Type": {kind}}, Body: events, ContentLength: -1, Request: req}, nil
				})
				began := time.Now()
				resp, err := polite.Must(polite.NewTransport(base, polite.Config{Default: p})).Client().Post(Site+path, "application/json", strings.NewReader("{}"))
				if err != nil {
					t.Fatal(err)
				}
				defer resp.Body.Close()
				go func() { _, _ = io.WriteString(send, "first") }() // an error shows in what is read
				got := make([]byte, 5)
				if _, err := io.ReadFull(resp.Body, got); err != nil || string(got) != "first" || time.Since(began) > 0 {
					t.Errorf("%s, %s: got %q and %v after %v", path, kind, got, err, time.Since(began))
				}
			})
		}
	}
}

func TestOddBodiesReachTheCallerWhole(t *testing.T) {
	bodies := []string{
		"", "null", "[", "<html>", `{"error":7,"errors":"no","usage":[],"extensions":{"cost":1}}`, `{"data":"` + strings.Repeat("x", 200_000) + `"}`,
		`{"retry_after":1e300,"usage":{"input_tokens":-9},"extensions":{"cost":{"actualQueryCost":-1e300,"throttleStatus":{"restoreRate":1e-300,"maximumAvailable":1e300}}}}`,
	}
	for path, p := range presets {
		p.Retry = Once
		for _, status := range []int{200, 400, 403, 429, 503} {
			for _, body := range bodies {
				for _, encoding := range []string{"identity", "gzip"} {
					Play(t, p, Always(Status(status, "Content-Type", "application/json", "Content-Encoding", encoding).With(body)), func(r *Rig) {
						if a := as(r).send(path, `{"model":[],"channel":1}`); a.Err != nil || a.Status != status || a.Body != body {
							r.Errorf("%s, %d %.40q: got %d %.40q and %v", path, status, body, a.Status, a.Body, a.Err)
						}
					})
				}
			}
		}
	}
}

func TestCompressedErrorIsRead(t *testing.T) {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	if _, err := io.WriteString(w, `{"error":{"type":"insufficient_quota"}}`); err != nil || w.Close() != nil {
		t.Fatal("cannot compress")
	}
	Play(t, vendors.OpenAI(), Always(Status(429, "Content-Encoding", "gzip").With(packed.String())), func(r *Rig) {
		as(r).wantFinal(completions, "{}", 429, packed.String())
	})
}

func TestPresetInARuleCombinesWithTheDefaultAndWithPathRules(t *testing.T) {
	cfg := polite.Config{
		Default: polite.Policy{UserAgent: "mine"},
		Hosts:   Hosts{"site.test": vendors.GitHub(), "site.test/graphql": {Retry: polite.Retry{Attempts: 2}}},
	}
	PlayConfig(t, cfg, Always(Status(200).With(`{"errors":[{"type":"RATE_LIMITED"}]}`).After(testvendor.RTT)), func(r *Rig) {
		as(r).send("/graphql", mutation)
		r.WantHits(2)
		r.WantBetween("the retry came at", r.Arrivals()[1], time.Minute, 61*Sec)
		if got := r.Hits()[0].Header.Get("User-Agent"); got != "mine" {
			r.Errorf("the User-Agent is %q", got)
		}
	})
}
