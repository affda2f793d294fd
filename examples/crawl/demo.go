package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite"
)

// Both clients get the same pages, workers and time at each site.
const (
	demoPages   = 30
	demoWorkers = 8
	demoTime    = 6 * time.Second
	naiveSleep  = 50 * time.Millisecond
)

// demoPolicy is the same for every site: polite is not told of any limit.
var demoPolicy = polite.Policy{Rate: 20, Concurrency: 3, Robots: polite.On, UserAgent: "polite-demo/1.0"}

// A fetcher reports whether it got the page at url.
type fetcher func(ctx context.Context, url string) bool

// once makes a single call, and leaves any retrying to the client.
func once(client *http.Client) fetcher {
	return func(ctx context.Context, url string) bool {
		resp, err := get(ctx, client, url)
		if err != nil {
			return false
		}
		_ = resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	}
}

func get(ctx context.Context, client *http.Client, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return client.Do(req)
}

// naively is the loop that gets programs banned.
func naively(client *http.Client) fetcher {
	return func(ctx context.Context, url string) bool {
		for ctx.Err() == nil {
			if once(client)(ctx, url) {
				return true
			}
			select {
			case <-time.After(naiveSleep):
			case <-ctx.Done():
			}
		}
		return false
	}
}

// A visit is what came of one client's time at one site.
type visit struct {
	seen
	pages int
	took  time.Duration
}

// demo gives each client up to limit at the local sites, and prints a table.
func demo(ctx context.Context, out io.Writer, limit time.Duration) error {
	client, err := polite.NewClient(polite.Config{Default: demoPolicy})
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, "Each client has %d workers and %v to get %d pages from each local site:\n\n", demoWorkers, limit, demoPages)
	for _, s := range newSites() {
		_, _ = fmt.Fprintf(out, "  %-13s %s\n", s.name, s.about)
	}
	_, _ = fmt.Fprintf(out, "\nRunning naive: a loop that sleeps %v and tries again...\n", naiveSleep)
	naive := visitAll(ctx, naively(&http.Client{}), limit)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	_, _ = fmt.Fprintf(out, "Running polite: Rate %g, Concurrency %d and Robots On for every site...\n\n", float64(demoPolicy.Rate), demoPolicy.Concurrency)
	paced := visitAll(ctx, once(client), limit)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	_, err = io.WriteString(out, table(naive, paced))
	return err
}

// visitAll starts the sites on loopback and visits them all at once.
func visitAll(ctx context.Context, fetch fetcher, limit time.Duration) []visit {
	sites := newSites()
	visits := make([]visit, len(sites))
	var wg sync.WaitGroup
	for i, s := range sites {
		wg.Go(func() {
			server := httptest.NewServer(s)
			defer server.Close()
			visits[i] = s.visit(ctx, fetch, server.URL, limit)
		})
	}
	wg.Wait()
	return visits
}

// visit fetches the pages of s, which is served at base.
func (s *site) visit(ctx context.Context, fetch fetcher, base string, limit time.Duration) visit {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	start := time.Now()
	var next, got atomic.Int32
	var wg sync.WaitGroup
	for range demoWorkers {
		wg.Go(func() {
			for page := next.Add(1); page <= demoPages; page = next.Add(1) {
				if fetch(ctx, fmt.Sprintf("%s/page/%d", base, page)) {
					got.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return visit{s.saw(), int(got.Load()), time.Since(start)}
}

func table(naive, paced []visit) string {
	var b strings.Builder
	b.WriteString("                      ----------- the site saw ----------   - the client got -\n")
	b.WriteString("site          client  requests  errors  too early  barred      pages   seconds\n")
	row := func(site, client string, v visit) {
		fmt.Fprintf(&b, "%-13s %-6s %9d %7d %10d %7d %7d/%d %9.1f\n",
			site, client, v.requests, v.errors, v.tooEarly, v.barred, v.pages, demoPages, v.took.Seconds())
	}
	for i, s := range newSites() {
		row(s.name, "naive", naive[i])
		row("", "polite", paced[i])
	}
	b.WriteString("\nerrors     requests answered with 429 or 5xx\n")
	b.WriteString("too early  requests that arrived before a Retry-After had run out\n")
	b.WriteString("barred     requests for pages that robots.txt disallows\n")
	b.WriteString("\nTo fetch your own list of URLs: go run ./examples/crawl FILE (-h lists the flags)\n")
	return b.String()
}
