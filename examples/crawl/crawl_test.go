package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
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
	resp := recorder.Result()
	resp.Request = req
	return resp, nil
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
	return crawlWith(ctx, t, polite.Must(newTransport(serve, opts)).Client(), opts, list)
}

func crawlWith(ctx context.Context, t *testing.T, client *http.Client, opts options, list string) ([]result, tally) {
	t.Helper()
	var out bytes.Buffer
	rep := newReport(&out, io.Discard, io.Discard)
	err := crawl(ctx, client, opts, strings.NewReader(list), rep)
	count := rep.end()
	if err != nil {
		t.Fatal(err)
	}
	results := make([]result, strings.Count(list, "\n"))
	for line := range bytes.Lines(out.Bytes()) {
		var r result
		if err := json.Unmarshal(line, &r); err != nil || results[r.Line-1].Line != 0 {
			t.Fatalf("%s is a second result for its line, or %v", line, err)
		}
		results[r.Line-1] = r
	}
	if n := count.fetched + count.disallowed + count.failed + count.interrupted + count.repeated; n != len(results) {
		t.Fatalf("%d results for %d URLs", n, len(results))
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

func TestListOutlastsMorePausesThanPatienceWouldCover(t *testing.T) {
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
			if r.Status != 429 && !strings.Contains(r.Error, "-patience") || r.RetryAt.Sub(start) < 30*time.Minute {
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
		if r := results[0]; r.Status != 429 || r.Requeues != 4 || hits.Load() != 5 {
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

func TestResultTellsWhereThePageWasAndItsBodyIsSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "pages")
		list := "http://a.test/old\nhttp://a.test/missing\nhttp://a.test/huge\nhttp://a.test/../../odd\n"
		results, _ := crawlList(t.Context(), t, list, func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/old":
				http.Redirect(w, r, "http://b.test/new", http.StatusFound)
			case "/new":
				time.Sleep(250 * time.Millisecond)
				w.Header().Set("Content-Type", "text/html; charset=utf-8")
				_, _ = io.WriteString(w, "<p>Hello")
			case "/huge":
				_, _ = w.Write(make([]byte, 32<<20+1))
			case "/missing":
				http.NotFound(w, r)
			default:
				w.Header().Set("Content-Type", "../../html")
			}
		}, "-out", dir)
		page := results[0]
		if saved, _ := os.ReadFile(page.File); page.FinalURL != "http://b.test/new" || page.Type != "text/html" || page.Seconds != 0.25 ||
			string(saved) != "<p>Hello" || filepath.Ext(page.File) != ".html" {
			t.Errorf("got %+v, and the file holds %q", page, saved)
		}
		if huge := results[2]; !strings.Contains(huge.Error, "too large") || huge.File != "" || results[1].File != "" {
			t.Errorf("got %+v, want no file for a failure", results)
		}
		if files, _ := os.ReadDir(dir); len(files) != 2 || filepath.Dir(results[3].File) != dir {
			t.Errorf("the folder holds %v, and the last result is %+v", files, results[3])
		}
	})
}

func TestBodyThatCannotBeSavedStopsTheCrawl(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "pages")
		client := &http.Client{Transport: inMemory(func(http.ResponseWriter, *http.Request) { _ = os.Remove(dir) })}
		rep := newReport(io.Discard, io.Discard, io.Discard)
		defer rep.end()
		err := crawl(t.Context(), client, options{file: "-", out: dir}, strings.NewReader(pages("a.test", 3)), rep)
		if err == nil || !strings.Contains(err.Error(), "give -out a folder") {
			t.Errorf("got %v", err)
		}
	})
}

func TestRepeatedURLIsFetchedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hits atomic.Int32
		list := "http://a.test/\nhttp://A.test\nhttp://a.test/#top\nhttp://a.test/?page=2\nhttp://a.test/\n"
		_, count := crawlList(t.Context(), t, list, func(http.ResponseWriter, *http.Request) { hits.Add(1) })
		if want := (tally{fetched: 2, repeated: 3}); count != want || hits.Load() != 2 {
			t.Errorf("%v after %d hits, want %v", count, hits.Load(), want)
		}
	})
}

func TestCrawlStartsOnTheFirstLineAndShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, typed := io.Pipe()
		defer func() { _ = typed.Close() }()
		go func() { _, _ = io.WriteString(typed, pages("a.test", 3)) }()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(2500*time.Millisecond, cancel)
		client := polite.Must(polite.NewTransport(inMemory(func(http.ResponseWriter, *http.Request) {}), polite.Config{Default: polite.Policy{Rate: 0.1}})).Client()
		var screen strings.Builder
		rep := newReport(io.Discard, io.Discard, &screen)
		err := crawl(ctx, client, options{file: "-"}, in, rep)
		if count := rep.end(); err != nil || count != (tally{fetched: 1, interrupted: 2}) {
			t.Errorf("got %v, %v", count, err)
		}
		if got := screen.String(); !strings.Contains(got, eraseLine+"1 fetched, 0 failed, 2 to go, 2s"+eraseLine) || !strings.HasSuffix(got, eraseLine) {
			t.Errorf("the terminal got %q", got)
		}
	})
}
