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
	. "github.com/polite/polite/internal/testrig"
)

func TestCookiesOfARetriedResponseReachTheRetryAndTheJar(t *testing.T) {
	h := Script(
		Status(200, "Set-Cookie", "kept=1", "Set-Cookie", "changed=1", "Set-Cookie", "dropped=1"),
		Status(503, "Set-Cookie", "changed=2", "Set-Cookie", "dropped=; Max-Age=0", "Set-Cookie", "elsewhere=1; Path=/other"),
		Status(503, "Set-Cookie", "added=1"), OK)
	Play(t, polite.Policy{}, h, func(r *Rig) {
		r.Client = polite.Must(polite.Wrap(&http.Client{Transport: r.Server, Jar: polite.Must(cookiejar.New(nil))}, polite.Config{}))
		r.Get(Site)
		req := r.Request(r.Context(), "GET", Site, nil)
		req.Header.Set("Cookie", "own=1")
		r.Do(req)
		r.Get(Site)
		for i, want := range []string{"", "own=1; kept=1; changed=1; dropped=1", "own=1; kept=1; changed=2", "own=1; kept=1; changed=2; added=1", "kept=1; changed=2; added=1"} {
			if got := r.Hits()[i].Header.Get("Cookie"); got != want {
				r.Errorf("request %d had the cookies %q, want %q", i+1, got, want)
			}
		}
	})
}

func TestLongStreamGivesUpADefaultSlotOnly(t *testing.T) {
	t.Parallel()
	for concurrency, want := range map[int]time.Duration{0: 30 * Sec, 100: 100 * Sec} {
		OverPipes(t, ServeDots(10, 10*Sec), func(w *Wire) {
			client, began := w.Client(polite.Policy{Concurrency: concurrency}), time.Now()
			var wg sync.WaitGroup
			defer wg.Wait()
			for range 100 {
				resp := w.Open(client, w.Get("/"))
				wg.Go(func() { _, _ = io.Copy(io.Discard, resp.Body) })
			}
			if w.Open(client, w.Get("/")); time.Since(began) != want {
				w.Errorf("Concurrency %d: the next call waited %v, want %v", concurrency, time.Since(began), want)
			}
		})
	}
}

func TestConditionalWriteIsNotRepeatedBlindly(t *testing.T) {
	for _, tt := range []struct {
		method, header string
		first          Reply
		hits           int
	}{
		{"PUT", "If-None-Match", Reply{Err: ErrReset}, 1},
		{"PUT", "if-match", Status(502), 1},
		{"DELETE", "If-Unmodified-Since", Reply{Err: ErrReset}, 1},
		{"PUT", "If-Match", Status(429), 2},
		{"GET", "If-None-Match", Reply{Err: ErrReset}, 2},
	} {
		Play(t, polite.Policy{}, Script(tt.first, Status(412)), func(r *Rig) {
			req := r.Request(r.Context(), tt.method, Site, nil)
			req.Header[tt.header] = []string{"*"}
			if r.Do(req); len(r.Hits()) != tt.hits {
				r.Errorf("%s with %s: sent %d times, want %d", tt.method, tt.header, len(r.Hits()), tt.hits)
			}
		})
	}
}

func TestHostThatCutsEveryBodyOpensItsBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, hits, opened := time.Now(), 0, 0
		base := BaseFunc(func(*http.Request) (*http.Response, error) {
			body := io.Reader(strings.NewReader("start"))
			if time.Since(began) < time.Minute {
				hits++
				body = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			return &http.Response{StatusCode: 200, Body: io.NopCloser(body)}, nil
		})
		cfg := polite.Config{OnEvent: onKind(polite.EventBreakerOpen, func(polite.Event) { opened++ })}
		r := &Rig{T: t, Client: polite.Must(polite.NewTransport(base, cfg)).Client()}
		for range 100 {
			r.Get(Site)
		}
		// Five open it, and then come the probes at 1, 3, 7, 15 and 31 s.
		if a := r.Get(Site); hits != 10 || opened != 6 || a.Err != nil || a.Elapsed != 0 {
			t.Errorf("%d bodies cut and %d openings, then %v after %v; want 10 and 6, then a success at once", hits, opened, a.Err, a.Elapsed)
		}
	})
}

func TestBodyThatTheCallerEndsIsNoFailure(t *testing.T) {
	t.Parallel()
	OverPipes(t, ServeStall, func(w *Wire) {
		client := w.Client(polite.Policy{Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}})
		client.Timeout = Sec
		for range 3 {
			if _, err := FetchAll(client, w.Get("/")); errors.Is(err, polite.ErrCircuitOpen) {
				w.Fatal(err)
			}
			resp := w.Open(client, w.Get("/"))
			time.AfterFunc(Ms, func() { resp.Body.Close() })
			_, _ = io.ReadAll(resp.Body)
		}
	})
}

func TestResponseThatAsksForARetryIsNotCountedAsAccepted(t *testing.T) {
	byCheck := polite.Policy{Retry: polite.Retry{Check: retryEverything}}
	for _, tt := range []struct {
		policy polite.Policy
		reply  Reply
	}{{polite.Policy{}, Status(409, "X-Should-Retry", "true")}, {byCheck, Status(409)}} {
		Play(t, tt.policy, Always(tt.reply), func(r *Rig) {
			r.Get(Site)
			var accepted, refused uint32
			for _, s := range r.StatsOf("site.test").Recent {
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
		PlayConfig(t, cfg, Always(OK), func(r *Rig) {
			for range 10 {
				for n := range hosts {
					ctx, cancel := context.WithTimeout(r.Context(), Sec)
					r.GetCtx(ctx, fmt.Sprintf("http://%d.test", n))
					cancel()
				}
				time.Sleep(5 * Sec)
			}
			r.WantHits(hosts)
			time.Sleep(10 * Sec)
			for n := range hosts {
				r.Get(fmt.Sprintf("http://%d.test", n))
			}
			r.WantBetween("the second round ended at", r.Now(), time.Minute, time.Minute)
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
