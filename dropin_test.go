package polite_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

func TestCookiesOfARetriedResponseReachTheRetryAndTheJar(t *testing.T) {
	h := script(
		status(200, "Set-Cookie", "kept=1", "Set-Cookie", "changed=1", "Set-Cookie", "dropped=1"),
		status(503, "Set-Cookie", "changed=2", "Set-Cookie", "dropped=; Max-Age=0", "Set-Cookie", "elsewhere=1; Path=/other"),
		status(503, "Set-Cookie", "added=1"), ok)
	play(t, polite.Policy{}, h, func(r *rig) {
		r.client = polite.Must(polite.Wrap(&http.Client{Transport: r.Server, Jar: polite.Must(cookiejar.New(nil))}, polite.Config{}))
		r.get(site)
		req := r.request(r.Context(), "GET", site, nil)
		req.Header.Set("Cookie", "own=1")
		r.do(req)
		r.get(site)
		for i, want := range []string{"", "own=1; kept=1; changed=1; dropped=1", "own=1; kept=1; changed=2", "own=1; kept=1; changed=2; added=1", "kept=1; changed=2; added=1"} {
			if got := r.Hits()[i].Header.Get("Cookie"); got != want {
				r.Errorf("request %d had the cookies %q, want %q", i+1, got, want)
			}
		}
	})
}

func TestLongStreamGivesUpADefaultSlotOnly(t *testing.T) {
	t.Parallel()
	for concurrency, want := range map[int]time.Duration{0: 30 * sec, 100: 100 * sec} {
		overPipes(t, serveDots(10, 10*sec), func(w *wire) {
			client, began := w.client(polite.Policy{Concurrency: concurrency}), time.Now()
			var wg sync.WaitGroup
			defer wg.Wait()
			for range 100 {
				resp := w.open(client, w.get("/"))
				wg.Go(func() { _, _ = io.Copy(io.Discard, resp.Body) })
			}
			if w.open(client, w.get("/")); time.Since(began) != want {
				w.Errorf("Concurrency %d: the next call waited %v, want %v", concurrency, time.Since(began), want)
			}
		})
	}
}

func TestConditionalWriteIsNotRepeatedBlindly(t *testing.T) {
	for _, tt := range []struct {
		method, header string
		first          reply
		hits           int
	}{
		{"PUT", "If-None-Match", reply{Err: errReset}, 1},
		{"PUT", "if-match", status(502), 1},
		{"DELETE", "If-Unmodified-Since", reply{Err: errReset}, 1},
		{"PUT", "If-Match", status(429), 2},
		{"GET", "If-None-Match", reply{Err: errReset}, 2},
	} {
		play(t, polite.Policy{}, script(tt.first, status(412)), func(r *rig) {
			req := r.request(r.Context(), tt.method, site, nil)
			req.Header[tt.header] = []string{"*"}
			if r.do(req); len(r.Hits()) != tt.hits {
				r.Errorf("%s with %s: sent %d times, want %d", tt.method, tt.header, len(r.Hits()), tt.hits)
			}
		})
	}
}

func TestHostThatCutsEveryBodyOpensItsBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, hits, opened := time.Now(), 0, 0
		base := baseFunc(func(*http.Request) (*http.Response, error) {
			body := io.Reader(strings.NewReader("start"))
			if time.Since(began) < time.Minute {
				hits++
				body = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			return &http.Response{StatusCode: 200, Body: io.NopCloser(body)}, nil
		})
		cfg := polite.Config{OnEvent: onKind(polite.EventBreakerOpen, func(polite.Event) { opened++ })}
		r := &rig{T: t, client: polite.Must(polite.NewTransport(base, cfg)).Client()}
		for range 100 {
			r.get(site)
		}
		// Five open it, and then come the probes at 1, 3, 7, 15 and 31 s.
		if a := r.get(site); hits != 10 || opened != 6 || a.err != nil || a.elapsed != 0 {
			t.Errorf("%d bodies cut and %d openings, then %v after %v; want 10 and 6, then a success at once", hits, opened, a.err, a.elapsed)
		}
	})
}

func TestBodyThatTheCallerEndsIsNoFailure(t *testing.T) {
	t.Parallel()
	overPipes(t, serveStall, func(w *wire) {
		client := w.client(polite.Policy{Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}})
		client.Timeout = sec
		for range 3 {
			if _, err := fetchAll(client, w.get("/")); errors.Is(err, polite.ErrCircuitOpen) {
				w.Fatal(err)
			}
			resp := w.open(client, w.get("/"))
			time.AfterFunc(ms, func() { resp.Body.Close() })
			_, _ = io.ReadAll(resp.Body)
		}
	})
}

func TestResponseThatAsksForARetryIsNotCountedAsAccepted(t *testing.T) {
	byCheck := polite.Policy{Retry: polite.Retry{Check: retryEverything}}
	for _, tt := range []struct {
		policy polite.Policy
		reply  reply
	}{{polite.Policy{}, status(409, "X-Should-Retry", "true")}, {byCheck, status(409)}} {
		play(t, tt.policy, always(tt.reply), func(r *rig) {
			r.get(site)
			var accepted, refused uint32
			for _, s := range r.statsOf("site.test").Recent {
				accepted, refused = accepted+s.Accepted, refused+s.Refused
			}
			if accepted != 0 || refused != 5 {
				r.Errorf("%d attempts accepted and %d refused, want 0 and 5", accepted, refused)
			}
		})
	}
}

func TestSpentTokensOutliveTheirHostsEviction(t *testing.T) {
	for _, hosts := range []int{101, 1000} {
		cfg := polite.Config{MaxHosts: 100, Default: polite.Policy{Rate: polite.Per(1, time.Minute)}}
		playConfig(t, cfg, always(ok), func(r *rig) {
			for range 10 {
				for n := range hosts {
					ctx, cancel := context.WithTimeout(r.Context(), sec)
					r.getCtx(ctx, fmt.Sprintf("http://%d.test", n))
					cancel()
				}
				time.Sleep(5 * sec)
			}
			r.wantHits(hosts)
			time.Sleep(10 * sec)
			for n := range hosts {
				r.get(fmt.Sprintf("http://%d.test", n))
			}
			r.wantBetween("the second round ended at", r.Now(), time.Minute, time.Minute)
		})
	}
}

func onKind(kind polite.EventKind, f func(polite.Event)) func(context.Context, polite.Event) {
	return func(_ context.Context, e polite.Event) {
		if e.Kind == kind {
			f(e)
		}
	}
}

func retryEverything(context.Context, *http.Response, error) (bool, error) { return true, nil }
