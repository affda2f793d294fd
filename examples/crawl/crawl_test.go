package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// inMemory serves requests without a socket, so that synctest's clock runs.
type inMemory http.HandlerFunc

func (serve inMemory) RoundTrip(req *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	serve(recorder, req)
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func pages(host string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "http://%s/%d\n", host, i)
	}
	return b.String()
}

// crawlList is crawlSites for sites that have no robots.txt.
func crawlList(ctx context.Context, t *testing.T, list string, serve inMemory, flags ...string) ([]result, tally) {
	t.Helper()
	return crawlSites(ctx, t, list, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/robots.txt" {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		serve(w, r)
	}, flags...)
}

// crawlSites returns the results in the list's order, once it has checked that
// each line has exactly one.
func crawlSites(ctx context.Context, t *testing.T, list string, serve inMemory, flags ...string) ([]result, tally) {
	t.Helper()
	opts := polite.Must(parseFlags(append(flags, "-"), io.Discard))
	targets, _, err := readList("-", strings.NewReader(list))
	if err != nil {
		t.Fatal(err)
	}
	client := polite.Must(polite.NewTransport(serve, opts.config())).Client()
	results := make([]result, len(targets))
	var count tally
	for r := range newCrawler(client, opts).crawl(ctx, targets) {
		if results[r.Line-1].Line != 0 {
			t.Errorf("line %d has two results", r.Line)
		}
		results[r.Line-1] = r
		count.add(r)
	}
	if n := count.fetched + count.disallowed + count.failed + count.interrupted; n != len(targets) {
		t.Fatalf("%d results for %d URLs", n, len(targets))
	}
	return results, count
}

func throttle(w http.ResponseWriter, seconds string) {
	w.Header().Set("Retry-After", seconds)
	w.WriteHeader(http.StatusTooManyRequests)
}

func TestSlowAndPausedHostsHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		list := pages("slow.test", 20) + pages("paused.test", 20) + pages("fine.test", 5)
		_, count := crawlList(t.Context(), t, list, func(w http.ResponseWriter, r *http.Request) {
			switch at := time.Since(start); {
			case r.Host == "slow.test":
				time.Sleep(20 * time.Second)
			case r.Host == "paused.test" && at < time.Minute:
				throttle(w, "60")
			case r.Host == "fine.test" && at > 10*time.Second:
				t.Errorf("%v had to wait %v", r.URL, at)
			}
		}, "-workers", "4", "-rate", "2") // with jitter, at most a second from one page to the next
		if count.fetched != 45 {
			t.Errorf("%v, want all 45 fetched", count)
		}
	})
}

func TestListOutlastsMorePausesThanAURLHasRequeues(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusNotFound} {
		synctest.Test(t, func(t *testing.T) {
			var hits atomic.Int32
			results, _ := crawlList(t.Context(), t, pages("a.test", 100), func(w http.ResponseWriter, _ *http.Request) {
				if hits.Add(1)%5 == 0 {
					throttle(w, "60")
				} else {
					w.WriteHeader(status)
				}
			})
			for _, r := range results {
				if r.Status != status || r.Error != "" {
					t.Fatalf("got %+v, want status %d", r, status)
				}
			}
		})
	}
}

func TestPauseBeyondPatienceIsReportedWithItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var hits atomic.Int32
		results, _ := crawlList(t.Context(), t, pages("a.test", 20), func(w http.ResponseWriter, _ *http.Request) {
			hits.Add(1)
			throttle(w, "1800")
		})
		if took := time.Since(start); hits.Load() != 1 || took > 5*time.Second {
			t.Errorf("%d hits in %v, want 1 and no long wait", hits.Load(), took)
		}
		for _, r := range results {
			if !strings.Contains(r.Error, "-patience") || r.RetryAt.Sub(start) < 30*time.Minute {
				t.Errorf("got %+v, want a failure with the pause's end", r)
			}
		}
	})
}

func TestURLThatIsAlwaysThrottledIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hits atomic.Int32
		results, _ := crawlList(t.Context(), t, pages("a.test", 1), func(w http.ResponseWriter, _ *http.Request) {
			hits.Add(1)
			throttle(w, "1")
		})
		if r := results[0]; r.Status != 429 || r.Requeues != maxRequeues || hits.Load() > 5+maxRequeues {
			t.Errorf("got %+v after %d hits, want a 429 and one hit for each requeue", r, hits.Load())
		}
	})
}

func TestDeadHostIsGivenUpWithinPatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var hits atomic.Int32
		_, count := crawlList(t.Context(), t, pages("a.test", 500), func(w http.ResponseWriter, _ *http.Request) {
			hits.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		if took := time.Since(start); count.failed != 500 || hits.Load() > 35 || took > 150*time.Second {
			t.Errorf("%v after %d hits in %v", count, hits.Load(), took)
		}
	})
}

func TestUnreachableRobotsFileIsWaitedForAndThenObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		results, count := crawlSites(t.Context(), t, pages("a.test", 5), func(w http.ResponseWriter, r *http.Request) {
			switch down := time.Since(start) < 50*time.Second; {
			case r.URL.Path == "/robots.txt" && down:
				w.WriteHeader(http.StatusInternalServerError)
			case r.URL.Path == "/robots.txt":
				_, _ = io.WriteString(w, "User-agent: polite-crawl\nDisallow: /0\nDisallow: /4")
			case down || r.URL.Path == "/0" || r.URL.Path == "/4":
				t.Errorf("%v was sent after %v", r.URL, time.Since(start))
			}
		})
		if want := (tally{fetched: 3, disallowed: 2}); count != want || results[0].Requeues != 1 || results[4].Requeues != 0 {
			t.Errorf("%v, want %v and a requeue only for the outage: %+v", count, want, results)
		}
	})
}

func TestRobotsFileThatStaysUnreachableIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, _ := crawlSites(t.Context(), t, pages("a.test", 5), func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusInternalServerError)
		})
		for _, r := range results {
			if r.Disallowed || r.RetryAt.IsZero() || !strings.Contains(r.Error, "robots.txt") {
				t.Errorf("got %+v, want a failure with its cause and a time to come back", r)
			}
		}
	})
}

func TestInterruptAccountsForEveryURL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stopAt = 4500 * time.Millisecond
		start := time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(stopAt, cancel)
		list := pages("fine.test", 20) + pages("paused.test", 20) + pages("stalled.test", 20)
		var served atomic.Int32 // how many depends on the jitter
		_, count := crawlList(ctx, t, list, func(w http.ResponseWriter, r *http.Request) {
			switch r.Host {
			case "fine.test":
				served.Add(1)
			case "paused.test":
				throttle(w, "60")
			case "stalled.test":
				<-r.Context().Done()
			}
		})
		n := int(served.Load())
		if want := (tally{fetched: n, interrupted: 60 - n}); n < 2 || count != want || time.Since(start) != stopAt {
			t.Errorf("%v after %v, want %v after %v", count, time.Since(start), want, stopAt)
		}
	})
}
