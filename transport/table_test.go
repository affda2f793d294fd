package transport_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

// visitor returns a function that calls a URL, whose path picks the answer, and then lists the hosts that are kept.
func visitor(t *testing.T, maxHosts int) func(url string) []string {
	route, err := transport.NewRoute(transport.Breaker{Failures: 1}, transport.Concurrency{}, transport.RateLimit{})
	if err != nil {
		t.Fatal(err)
	}
	server := testserver.New(func(h testserver.Hit) testserver.Reply {
		return map[string]testserver.Reply{
			"/fail": testserver.Status(500), "/pause": testserver.Status(429, "Retry-After", "3000"), "/open": {Body: "left open"},
		}[h.Path]
	})
	r := transport.NewRouter(server, maxHosts, func(string, *http.Request) *transport.Route { return route })
	return func(url string) (kept []string) {
		if _, err := r.RoundTrip(httptest.NewRequest(http.MethodGet, "http://"+url, nil)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Millisecond)
		for _, h := range r.Stats().Hosts {
			kept = append(kept, h.Host)
		}
		return kept
	}
}

func wantKept(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("kept %v, want %v", got, want)
	}
}

func TestLaterCallsDropIdleHostsWithNothingToRemember(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		visit := visitor(t, 0)
		visit("idle")
		visit("paused/pause")
		time.Sleep(9 * time.Minute)
		wantKept(t, visit("recent"), "idle", "paused", "recent")
		time.Sleep(2 * time.Minute)
		wantKept(t, visit("new"), "new", "paused", "recent")
	})
}

func TestAtMaxHostsThoseWithLeastToRememberGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		visit := visitor(t, 5)
		visit("paused/pause")
		visit("busy/open")
		visit("broken/fail")
		for n := range 8 {
			visit(strconv.Itoa(n))
		}
		wantKept(t, visit("8"), "7", "8", "broken", "busy", "paused")
		for _, host := range []string{"a", "b", "c"} {
			visit(host + "/pause")
		}
		wantKept(t, visit("d/pause"), "a", "b", "busy", "c", "d", "paused")
	})
}
