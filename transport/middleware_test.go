package transport_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/transport"
)

// around makes a Middleware of a function.
func around(f func(next http.RoundTripper, req *http.Request) (*http.Response, error)) transport.Middleware {
	return func(next http.RoundTripper) http.RoundTripper {
		return BaseFunc(func(req *http.Request) (*http.Response, error) { return f(next, req) })
	}
}

func ownAnswer(req *http.Request, status int) (*http.Response, error) {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("own")), Request: req}, nil
}

func discard(resp *http.Response, err error) {
	if err == nil {
		resp.Body.Close()
	}
}

var (
	passOn = around(http.RoundTripper.RoundTrip)

	sendTwice = around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		discard(next.RoundTrip(req))
		return next.RoundTrip(req)
	})

	// sendThreeAtOnce returns the last response, once the others have ended.
	sendThreeAtOnce = around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { discard(next.RoundTrip(req.Clone(req.Context()))) })
		}
		defer wg.Wait()
		time.Sleep(Ms)
		return next.RoundTrip(req)
	})

	retryAtOnce = transport.Retry{Attempts: 3, Backoff: func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }}
)

// playChainAndRouter runs a story twice, since the two find their states differently.
func playChainAndRouter(t *testing.T, layers []transport.Layer, h func(Hit) Reply, story func(*Rig)) {
	t.Helper()
	t.Run("chain", func(t *testing.T) { playChain(t, layers, h, story) })
	t.Run("router", func(t *testing.T) {
		playRouting(t, everyHost(layers...), h, func(r *Rig, _ *transport.Router) { story(r) })
	})
}

func wantPeak(r *Rig, want int) {
	r.Helper()
	if now, peak := r.Open(); now != 0 || peak != want {
		r.Errorf("%d requests are open and at most %d were, want 0 and %d", now, peak, want)
	}
}

func wantIdle(r *Rig, router *transport.Router) {
	r.Helper()
	if total := router.Stats().Total; total.InFlight != 0 || total.Queued != 0 {
		r.Errorf("%d in flight and %d queued, want none", total.InFlight, total.Queued)
	}
}

func TestMiddlewareChangesTheRequest(t *testing.T) {
	rewrite := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		changed, err := http.NewRequestWithContext(req.Context(), http.MethodPut, Site+"/v2"+req.URL.Path, strings.NewReader("new"))
		if err != nil {
			return nil, err
		}
		changed.Header.Set("Signature", "abc")
		return next.RoundTrip(changed)
	})
	playChainAndRouter(t, stacked(rewrite, retryAtOnce, transport.Timeouts{}), Script(Status(503), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site+"/items"), 200)
		r.WantPaths("/v2/items", "/v2/items")
		for _, h := range r.Hits() {
			if h.Method != http.MethodPut || h.Body != "new" || h.Header.Get("Signature") != "abc" {
				r.Errorf("the server saw a %s with body %q and headers %v", h.Method, h.Body, h.Header)
			}
		}
	})
}

func TestMiddlewareBeneathRetryGetsTheBodyOfEachAttempt(t *testing.T) {
	playChainAndRouter(t, stacked(retryAtOnce, passOn), Script(Status(503), OK), func(r *Rig) {
		r.WantStatus(r.Do(r.Request(r.Context(), http.MethodPut, Site, strings.NewReader("data"))), 200)
		r.WantHits(2)
		for _, h := range r.Hits() {
			if h.Body != "data" {
				r.Errorf("request %d had the body %q", h.N, h.Body)
			}
		}
	})
}

func TestMiddlewaresOwnAnswerPaysNoTokenBeneathIt(t *testing.T) {
	cache := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		if req.URL.Path == "/cached" {
			return ownAnswer(req, 200)
		}
		return next.RoundTrip(req)
	})
	playChainAndRouter(t, stacked(cache, transport.RateLimit{Rate: 1}), Always(OK), func(r *Rig) {
		for range 2 {
			if a := r.Get(Site + "/cached"); a.Body != "own" || a.Elapsed != 0 {
				r.Fatalf("got %+v, want the middleware's body at once", a)
			}
			r.Get(Site)
		}
		r.WantArrivals(0, Sec)
	})
}

func TestMiddlewaresOwn503IsRetriedWithinAttempts(t *testing.T) {
	for _, tt := range []struct{ failures, status, hits int }{{2, 200, 1}, {50, 503, 0}} {
		uses := 0
		faulty := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
			if uses++; uses <= tt.failures {
				return ownAnswer(req, 503)
			}
			return next.RoundTrip(req)
		})
		playChain(t, stacked(retryAtOnce, faulty), Always(OK), func(r *Rig) {
			r.WantStatus(r.Get(Site), tt.status)
			r.WantHits(tt.hits)
			if uses != 3 {
				r.Errorf("the middleware ran %d times, want 3", uses)
			}
		})
	}
}

// The first use ends while the second waits. A third that passed the second would hold the only slot against it.
func TestUsesOfNextKeepTheirOrder(t *testing.T) {
	staggered := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		var wg sync.WaitGroup
		defer wg.Wait()
		for range 2 {
			wg.Go(func() { discard(next.RoundTrip(req.Clone(req.Context()))) })
			time.Sleep(Ms)
		}
		time.Sleep(100 * Ms)
		return next.RoundTrip(req)
	})
	layers := stacked(staggered, transport.Concurrency{Limit: 1}, transport.RateLimit{Rate: 1})
	playChainAndRouter(t, layers, func(Hit) Reply { return OK.With("body").After(10 * Ms) }, func(r *Rig) {
		if a := r.GetWithin(20 * Sec); a.Body != "body" {
			r.Fatalf("got %+v", a)
		}
		r.WantHits(3)
	})
}

func TestEachUseOfNextTakesATokenAndASlot(t *testing.T) {
	for name, m := range map[string]transport.Middleware{"in turn": sendTwice, "at once": sendThreeAtOnce} {
		t.Run(name, func(t *testing.T) {
			layers := stacked(m, transport.Concurrency{Limit: 1}, transport.RateLimit{Rate: 1})
			h := func(h Hit) Reply { return OK.With("body").After(time.Duration(h.N%2) * 2 * Sec) }
			playChainAndRouter(t, layers, h, func(r *Rig) {
				for range 2 {
					if a := r.GetWithin(20 * Sec); a.Body != "body" { // a leaked slot would be back only after 30s
						r.Fatalf("got %+v", a)
					}
				}
				r.WantHits(map[string]int{"in turn": 4, "at once": 6}[name])
				r.WantGapsOf(Sec)
				wantPeak(r, 1)
			})
		})
	}
}

func TestEachUseOfNextHasAllItsRetries(t *testing.T) {
	playChainAndRouter(t, stacked(sendTwice, retryAtOnce), Always(Status(500)), func(r *Rig) {
		r.WantStatus(r.Get(Site), 500)
		r.WantHits(6)
	})
}

func TestPauseDrawnByOneUseOfNextHoldsTheOther(t *testing.T) {
	playChainAndRouter(t, stacked(sendTwice, transport.RateLimit{}), Script(Status(429, "Retry-After", "10"), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site), 200)
		r.WantHits(2)
		r.WantGapsOf(10 * Sec)
	})
}

func TestHedgeThatLosesMayEndAfterTheCall(t *testing.T) {
	hedge := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		go func() { discard(next.RoundTrip(req.Clone(req.Context()))) }()
		time.Sleep(100 * Ms)
		return next.RoundTrip(req)
	})
	routing := everyHost(hedge, retryAtOnce, transport.Concurrency{Limit: 2}, transport.RateLimit{Rate: 1}, transport.Timeouts{})
	h := Script(Status(503).With("slow").After(5*Sec), OK.With("fast"))
	playRouting(t, routing, h, func(r *Rig, router *transport.Router) {
		if a := r.Get(Site + "/hedged"); a.Body != "fast" || a.Elapsed != Sec {
			r.Errorf("got %+v, want the fast body after 1s", a)
		}
		r.Get("http://other.test/other") // reuses whatever the first call has given back
		time.Sleep(10 * Sec)
		r.WantPaths("/hedged", "/hedged", "/other", "/other", "/hedged")
		wantPeak(r, 2)
		wantIdle(r, router)
	})
}

func TestNextMayBeUsedAfterTheCallHasEnded(t *testing.T) {
	refreshLater := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		later := req.Clone(context.WithoutCancel(req.Context()))
		for range 2 {
			time.AfterFunc(time.Hour, func() { discard(next.RoundTrip(later)) })
		}
		return ownAnswer(req, 200)
	})
	routing := everyHost(refreshLater, transport.Concurrency{Limit: 1}, transport.RateLimit{Rate: 1}, transport.Timeouts{})
	playRouting(t, routing, Always(OK.With("body")), func(r *Rig, router *transport.Router) {
		r.WantStatus(r.GetWithin(Sec), 200)
		time.Sleep(time.Hour + 5*Sec)
		r.WantArrivals(time.Hour, time.Hour+Sec)
		wantIdle(r, router)
	})
}

func TestNextTakesARequestWithAFreshContext(t *testing.T) {
	authorize := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		refresh := polite.Must(http.NewRequestWithContext(context.Background(), http.MethodGet, Site+"/token", nil))
		token, err := FetchAll(&http.Client{Transport: next}, refresh)
		if err != nil {
			return nil, err
		}
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", token)
		return next.RoundTrip(req)
	})
	layers := stacked(authorize, retryAtOnce, transport.Concurrency{Limit: 1}, transport.RateLimit{Rate: 1})
	playChainAndRouter(t, layers, Script(Status(503), OK.With("fresh"), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site+"/items"), 200)
		r.WantPaths("/token", "/token", "/items")
		r.WantArrivals(0, Sec, 2*Sec)
		if got := r.Hits()[2].Header.Get("Authorization"); got != "fresh" {
			r.Errorf("the call was sent with the token %q", got)
		}
	})
}

func TestMiddlewareIsConstructedOnceForEachChainOrRoute(t *testing.T) {
	var made atomic.Int64
	counted := transport.Middleware(func(next http.RoundTripper) http.RoundTripper {
		made.Add(1)
		return next
	})
	playChainAndRouter(t, stacked(retryAtOnce, counted, transport.RateLimit{}), Script(Status(503), OK), func(r *Rig) {
		for _, url := range []string{Site, Site, "http://other.test"} {
			r.WantStatus(r.Get(url), 200)
		}
		if n := made.Swap(0); n != 1 {
			r.Errorf("constructed %d times", n)
		}
	})
}

func TestMiddlewareSeesOnlyAUserAgentFromAbove(t *testing.T) {
	var seen string
	look := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		seen = req.UserAgent()
		return next.RoundTrip(req)
	})
	agent := transport.UserAgent(BotAgent)
	for want, layers := range map[string][]transport.Layer{BotAgent: {agent, look}, "": {look, agent}} {
		playChain(t, layers, Always(OK), func(r *Rig) {
			r.WantStatus(r.Get(Site), 200)
			if sent := r.Hits()[0].Header.Get("User-Agent"); seen != want || sent != BotAgent {
				r.Errorf("the middleware saw %q and the server %q, want %q and %q", seen, sent, want, BotAgent)
			}
		})
	}
}

func TestBreakerBeneathMiddlewareCountsOnlyACallsFirstFailure(t *testing.T) {
	layers := stacked(retryAtOnce, passOn, transport.Breaker{Failures: 2, Cooldown: time.Hour})
	playChainAndRouter(t, layers, Always(Status(500)), func(r *Rig) {
		r.WantStatus(r.Get(Site), 500)
		r.WantHits(3)
		r.Get(Site)
		r.WantRefusal(r.Get(Site), transport.ErrCircuitOpen)
		r.WantHits(4)
	})
}

func TestMiddlewareLeavesEachAttemptAndCallCountedOnce(t *testing.T) {
	for name, tt := range map[string]struct {
		layers   []transport.Layer
		attempts int64 // of two calls, the first of which meets a 503
	}{
		"above Retry":   {stacked(passOn, retryAtOnce), 3},
		"beneath Retry": {stacked(retryAtOnce, passOn), 3},
		"on both sides": {stacked(passOn, retryAtOnce, passOn, passOn), 3},
		"sending twice": {stacked(sendTwice, retryAtOnce), 5},
		"sending three": {stacked(sendThreeAtOnce, retryAtOnce), 7},
	} {
		t.Run(name, func(t *testing.T) {
			var attempts, dones atomic.Int64
			observe := transport.Observe{OnEvent: func(_ context.Context, e transport.Event) {
				switch e.Kind {
				case transport.EventAttempt:
					attempts.Add(1)
				case transport.EventDone:
					dones.Add(1)
				}
			}}
			routing := everyHost(append(append(stacked(observe), tt.layers...), transport.Concurrency{})...)
			playRouting(t, routing, Script(Status(503), OK), func(r *Rig, router *transport.Router) {
				r.Job(1, 2)
				r.WantHits(int(tt.attempts))
				if attempts.Load() != tt.attempts || dones.Load() != 2 {
					r.Errorf("%d attempt events and %d done events, want %d and 2", attempts.Load(), dones.Load(), tt.attempts)
				}
				if s := router.Stats().Total; s.Attempts != tt.attempts || s.Calls != 2 || s.Succeeded != 2 || s.Failed != 0 {
					r.Errorf("%d attempts and %d calls, of which %d succeeded and %d failed; want %d, 2, 2 and 0", s.Attempts, s.Calls, s.Succeeded, s.Failed, tt.attempts)
				}
			})
		})
	}
}

func TestNilMiddlewareIsAnError(t *testing.T) {
	for name, m := range map[string]transport.Middleware{
		"is nil":      nil,
		"returns nil": func(http.RoundTripper) http.RoundTripper { return nil },
	} {
		if _, err := transport.Chain(BaseFunc(nil), m); err == nil || !strings.Contains(err.Error(), "nil") {
			t.Errorf("a Middleware that %s: got error %v, want one that says so", name, err)
		}
	}
}

func TestPanicInMiddlewareFreesTheSlotsAboveIt(t *testing.T) {
	faulty := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		switch req.URL.Path {
		case "/before":
			panic("bug")
		case "/after":
			discard(next.RoundTrip(req))
			panic("bug")
		}
		return next.RoundTrip(req)
	})
	playChainAndRouter(t, stacked(transport.Concurrency{Limit: 1}, faulty), Always(OK.With("body")), func(r *Rig) {
		for _, path := range []string{"/before", "/after"} {
			func() {
				defer func() {
					if got := recover(); got != "bug" {
						r.Errorf("%s: the caller recovered %v, want the middleware's panic", path, got)
					}
				}()
				r.Get(Site + path)
			}()
			r.WantStatus(r.GetWithin(Sec), 200)
		}
	})
}
