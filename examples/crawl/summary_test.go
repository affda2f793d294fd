package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

func TestSummaryIsShortAndPutsTroubledHostsFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies := map[string]testserver.Reply{
			"x-down":   testserver.Status(500),
			"y-paused": testserver.Status(429, "Retry-After", "600"),
		}
		server := testserver.New(func(h testserver.Hit) testserver.Reply { return replies[h.Host] })
		transport := polite.Must(polite.NewTransport(server, polite.Config{Default: polite.Policy{Retry: polite.Retry{Attempts: 2}}}))
		fetch := once(transport.Client())
		for n := range 30 {
			fetch(t.Context(), fmt.Sprintf("http://fine-%02d", n))
		}
		for _, host := range []string{"x-down", "x-down", "x-down", "y-paused", "y-paused"} {
			fetch(t.Context(), "http://"+host)
		}

		got := summary(transport.Stats())
		want := `host      requests  retries  throttled  succeeded  failed  refused  state
y-paused  1         0        1          0          1       1        paused for 10m0s (throttled)
x-down    6         3        0          0          3       0        -
fine-00   1         0        0          1          0       0        -
`
		if !strings.HasPrefix(got, want) || !strings.HasSuffix(got, "\nand 22 more\n") || strings.Count(got, "\n") != summaryRows+2 {
			t.Errorf("got\n%swant it to start\n%s", got, want)
		}
	})
}

func TestSummaryShowsALearnedConcurrency(t *testing.T) {
	got := summary(polite.Stats{Hosts: []polite.HostStats{
		{Host: "fine", Breaker: "closed"},
		{Host: "held", Breaker: "closed", LearnedConcurrency: 2},
		{Host: "both", Breaker: "closed", LearnedConcurrency: 1, Rate: 4, LearnedRate: 4, ConfiguredRate: 9},
	}})
	rows := strings.Split(got, "\n")[1:]
	for i, want := range []string{"  held to 2 in flight", "  slowed to 4/s, held to 1 in flight", "  -"} {
		if !strings.HasSuffix(rows[i], want) {
			t.Errorf("row %d is %q, want it to end in %q", i, rows[i], want)
		}
	}
}
