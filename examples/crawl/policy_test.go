package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

func savePolicy(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Error(err)
	}
}

func TestPolicyFileAppliesOverTheFlags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "policy.yaml")
		savePolicy(t, path, "hosts: {a.test: {rate: 10}}")

		server := testserver.New(testserver.Always(testserver.Reply{Body: "User-agent: bot\nDisallow: /99"}))
		opts := polite.Must(parseFlags([]string{"-policy", path, "-rate", "0.5", "-user-agent", "bot/1", "-"}, io.Discard))
		transport := polite.Must(newTransport(server, opts))
		_, count := crawlWith(t.Context(), t, transport.Client(), opts, pages("a.test", 100)+pages("b.test", 100))
		if want := (tally{fetched: 198, disallowed: 2}); count != want {
			t.Errorf("%v, want %v", count, want)
		}

		last := map[string]time.Duration{}
		for _, h := range server.Hits() {
			least := 2 * time.Second
			if h.Host == "a.test" {
				least = 100 * time.Millisecond
			}
			if before, ok := last[h.Host]; ok && h.At-before < least || h.Header.Get("User-Agent") != "bot/1" {
				t.Errorf("%+v follows a hit at %v, want bot/1 and a gap of %v", h, before, least)
			}
			last[h.Host] = h.At
		}
		// 100 gaps of at most 200ms with their jitter.
		if got := last["a.test"]; got > 20*time.Second {
			t.Errorf("a.test took %v: its own rate was not used", got)
		}
	})
}

func TestHostsOfOneDomainShareALimit(t *testing.T) {
	for _, c := range []struct{ rate, file, want string }{
		{"1", "", "[10/s per domain]"},
		{"24.5", "", "[25/s per domain]"},
		{"1", "{}", "[10/s per domain]"},
		{"1", "default: {limits: [900/day]}", "[900/day 10/s per domain]"},
		{"1", "default: {limits: [3/s per domain]}", "[3/s per domain]"},
		{"1", "default: {limits: off}", "[]"},
		{"1", "hosts: {www.a.test: {limits: off}}", "[]"},
	} {
		args := []string{"-rate", c.rate, "-"}
		if path := filepath.Join(t.TempDir(), "policy.yaml"); c.file != "" {
			savePolicy(t, path, c.file)
			args = append([]string{"-policy", path}, args...)
		}
		transport := polite.Must(newTransport(nil, polite.Must(parseFlags(args, io.Discard))))
		p := transport.PolicyFor(httptest.NewRequest(http.MethodGet, "http://www.a.test/", nil))
		if got := fmt.Sprint(p.Limits); got != c.want || p.AutoConcurrency != polite.On || p.MaxBody != 32<<20 {
			t.Errorf("%+v: got %s, and AutoConcurrency %v", c, got, p.AutoConcurrency)
		}
	}
}

func TestUnusablePolicyFileStopsTheCrawlBeforeItStarts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	savePolicy(t, path, "default: {rat: 2}")
	for _, path := range []string{path, path + ".missing"} {
		code, stdout, stderr := command(t.Context(), "", "-policy", path, "-")
		if code != exitUnusable || stdout != "" || !strings.Contains(stderr, path) {
			t.Errorf("got status %d, %q, %q, want an error that names %s", code, stdout, stderr, path)
		}
	}
}
