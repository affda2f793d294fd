package sdk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/polite/polite"
)

func TestRetryAfterHoldsEveryGoroutine(t *testing.T) {
	const others = 4
	each(t, recipes, func(t *testing.T, s scene) {
		srv := serve(t, func(n int, w http.ResponseWriter, _ *http.Request) {
			if n > 1 {
				succeed(w)
				return
			}
			w.Header().Set("Retry-After", "1")
			if s.name == "github" {
				fail(w, http.StatusForbidden, "secondary rate limit")
				return
			}
			w.Header().Set("X-Amzn-Errortype", "RequestThrottledException")
			w.WriteHeader(http.StatusTooManyRequests)
			succeed(w)
		})
		ctx := bounded(t)
		heard, hear := context.WithCancel(ctx)
		defer hear()
		cfg := quick()
		cfg.OnEvent = func(_ context.Context, e polite.Event) {
			if e.Kind == polite.EventPause || e.Kind == polite.EventDone {
				hear()
			}
		}
		client := s.client(cfg)
		call := func() {
			if err := s.call(ctx, client, srv.url); err != nil {
				t.Error(err)
			}
		}

		var wg sync.WaitGroup
		wg.Go(call)
		<-heard.Done()
		for range others {
			wg.Go(call)
		}
		wg.Wait()

		srv.wantHits(t, 2+others)
		hits := srv.hits()
		for i, h := range hits {
			if gap := h.at.Sub(hits[0].at); i > 0 && gap < time.Second {
				t.Errorf("request %d came %v into a pause of 1s", i+1, gap)
			}
		}
	})
}

func TestLastResponseBecomesTheSDKsOwnError(t *testing.T) {
	each(t, recipes, func(t *testing.T, s scene) {
		srv := serve(t, unavailable)
		err := s.call(bounded(t), s.client(quick()), srv.url)
		if got, want := s.message(err), fmt.Sprint("failure ", len(srv.hits())); got != want {
			t.Errorf("the typed error says %q, want %q; the error is %T: %[3]v", got, want, err)
		}
	})
}

func TestHitsOnADeadHost(t *testing.T) {
	for name, dead := range map[string]func(int, http.ResponseWriter, *http.Request){
		"503":     unavailable,
		"dropped": func(int, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, slices.Concat(recipes, retriesLeftOn), func(t *testing.T, s scene) {
				srv := serve(t, dead)
				if s.call(bounded(t), s.client(quick()), srv.url) == nil {
					t.Error("the call succeeded")
				}
				want := s.deadHits
				if name == "dropped" {
					want = cmp.Or(s.dropHits, want)
				}
				srv.wantHits(t, want)
				hits := srv.hits()
				for i, h := range hits {
					if h.body != hits[0].body || h.header.Get("Idempotency-Key") != hits[0].header.Get("Idempotency-Key") {
						t.Errorf("request %d is not a repeat of the first: %v, then %v", i+1, hits[0], h)
					}
				}
			})
		})
	}
}

func TestRefusalCanBeToldThroughTheSDK(t *testing.T) {
	each(t, recipes, func(t *testing.T, s scene) {
		srv := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3600")
			fail(w, http.StatusTooManyRequests, "come back in an hour")
		})
		client := s.client(quick())
		if s.call(bounded(t), client, srv.url) == nil {
			t.Error("the throttled call succeeded")
		}
		err := s.call(bounded(t), client, srv.url)
		if e, ok := errors.AsType[*polite.Error](err); !ok || !errors.Is(err, polite.ErrPaused) || e.RetryAt.IsZero() {
			t.Errorf("got %v, want ErrPaused with a RetryAt", err)
		}
		srv.wantHits(t, 1)
	})
}

func TestGitHubStillReportsASpentQuota(t *testing.T) {
	reset := time.Now().Add(30 * time.Minute).Unix()
	srv := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset", fmt.Sprint(reset))
		fail(w, http.StatusForbidden, "API rate limit exceeded")
	})
	err := githubUser(bounded(t), polite.Must(polite.NewClient(quick())), srv.url)
	if e, ok := errors.AsType[*github.RateLimitError](err); !ok || e.Rate.Reset.Unix() != reset {
		t.Errorf("got %v, want a RateLimitError with the server's reset", err)
	}
	srv.wantHits(t, 1)
}

func TestRestyRecipeKeepsCookies(t *testing.T) {
	srv := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "a=b") })
	sdk := newResty(polite.Must(polite.NewClient(quick())))
	for range 2 {
		polite.Must(sdk.R().SetContext(bounded(t)).Get(srv.url))
	}
	if got := srv.hits()[1].header.Get("Cookie"); got != "a=b" {
		t.Errorf("the second request has the cookies %q, want a=b", got)
	}
}

func TestAWSRecipeFollowsNoRedirect(t *testing.T) {
	srv := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/elsewhere", http.StatusMovedPermanently)
	})
	if awsStart(bounded(t), polite.Must(polite.NewClient(quick())), srv.url) == nil {
		t.Error("the call succeeded")
	}
	srv.wantHits(t, 1)
}
