package compare

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocolly/colly/v2"
	"github.com/gocolly/colly/v2/queue"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	"github.com/polite/polite/internal/testserver"
)

const listHosts, listPages, listWorkers = 60, 50, 10

// A lister fetches the URLs from base, at one request a second to each host.
type lister func(t *testing.T, base http.RoundTripper, urls []string)

func oneASecond(base http.RoundTripper) *http.Client {
	return polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{Rate: 1}})).Client()
}

func withBatch(t *testing.T, base http.RoundTripper, urls []string) {
	var requests []*http.Request
	for _, url := range urls {
		requests = append(requests, polite.Must(http.NewRequest(http.MethodGet, url, nil)))
	}
	err := batch.Run(t.Context(), oneASecond(base), slices.Values(requests), func(r *batch.Result) error {
		if r.Err != nil {
			return r.Err
		}
		_, err := io.Copy(io.Discard, r.Response.Body)
		return err
	}, batch.Options{Workers: listWorkers})
	if err != nil {
		t.Error(err)
	}
}

func withPool(t *testing.T, base http.RoundTripper, urls []string) {
	client, next := oneASecond(base), make(chan string)
	var wg sync.WaitGroup
	for range listWorkers {
		wg.Go(func() {
			for url := range next {
				get(t.Context(), client, url)
			}
		})
	}
	for _, url := range urls {
		next <- url
	}
	close(next)
	wg.Wait()
}

// collector returns a colly with a rule for each host, since all the hosts that match one rule share its limit.
func collector(t *testing.T, base http.RoundTripper, options ...colly.CollectorOption) *colly.Collector {
	c := colly.NewCollector(options...)
	c.WithTransport(base)
	for host := range listHosts {
		if err := c.Limit(&colly.LimitRule{DomainGlob: fmt.Sprintf("h%d.test", host), Delay: time.Second, Parallelism: 1}); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func withCollyQueue(t *testing.T, base http.RoundTripper, urls []string) {
	q := polite.Must(queue.New(listWorkers, nil))
	for _, url := range urls {
		if err := q.AddURL(url); err != nil {
			t.Fatal(err)
		}
	}
	if err := q.Run(collector(t, base)); err != nil {
		t.Error(err)
	}
}

func withCollyAsync(t *testing.T, base http.RoundTripper, urls []string) {
	c := collector(t, base, colly.Async())
	for _, url := range urls {
		if err := c.Visit(url); err != nil {
			t.Error(err)
		}
	}
	c.Wait()
}

func TestListSortedByHost(t *testing.T) {
	var urls []string
	for n := range listHosts * listPages {
		urls = append(urls, fmt.Sprintf("http://h%d.test/%d", n/listPages, n))
	}
	table := "\n| Client | Time | Times the ideal | Most in flight | Most goroutines |\n|---|---|---|---|---|\n"
	for i, c := range []struct {
		name  string
		fetch lister
	}{
		{"`batch.Run`, 10 workers", withBatch},
		{"a pool of 10 workers over polite", withPool},
		{"colly's queue, 10 threads", withCollyQueue},
		{"colly with `Async`", withCollyAsync},
	} {
		synctest.Test(t, func(t *testing.T) {
			before, goroutines, last := runtime.NumGoroutine(), 0, map[string]time.Duration{}
			server := testserver.New(func(h testserver.Hit) testserver.Reply {
				if at, ok := last[h.Host]; ok && h.At-at < time.Second {
					t.Errorf("%s: %s was called at %v and %v", c.name, h.Host, at, h.At)
				}
				last[h.Host], goroutines = h.At, max(goroutines, runtime.NumGoroutine()-before)
				return testserver.Reply{Delay: 22 * time.Millisecond, Body: "page"}
			})
			c.fetch(t, server, urls)
			ratio := server.Now().Seconds() / listPages
			if n := len(server.Hits()); n != len(urls) || i == 0 && ratio > 1.1 {
				t.Errorf("%s: %d of %d requests in %v", c.name, n, len(urls), server.Now())
			}
			_, inFlight := server.Open()
			table += fmt.Sprintf("| %s | %.1f s | %.2f | %d | %d |\n", c.name, server.Now().Seconds(), ratio, inFlight, goroutines)
		})
	}
	t.Log(table)
}
