package policyfile_test

import (
	"errors"
	"net/http"
	"os"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/policyfile"
)

// A recipe is a file from the docs, in force over a recording server.
type recipe struct {
	*testing.T
	server *testserver.Server
	client *http.Client
	cost   polite.Cost // of each call
}

func runRecipe(t *testing.T, heading string, serve testserver.Handler, test func(recipe)) {
	t.Helper()
	page := polite.Must(os.ReadFile("../docs/rules.md"))
	block := regexp.MustCompile("(?s)### " + heading + "\r?\n.*?```yaml(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/rules.md has no recipe under %q", heading)
	}
	cfg, err := policyfile.Parse(block[1])
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		server := testserver.New(serve)
		test(recipe{t, server, polite.Must(polite.NewTransport(server, cfg)).Client(), nil})
	})
}

func (r recipe) send(method, url, token string) error {
	ctx, _ := polite.WithCost(r.Context(), r.cost)
	req := polite.Must(http.NewRequestWithContext(ctx, method, url, nil))
	req.Header.Set("Authorization", token)
	resp, err := r.client.Do(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// wantSpan makes n calls at once, and checks when the server sees the last.
func (r recipe) wantSpan(want time.Duration, n int, method, url, token string) {
	r.Helper()
	start := r.server.Now()
	var wg sync.WaitGroup
	for range n {
		wg.Go(func() {
			if err := r.send(method, url, token); err != nil {
				r.Error(err)
			}
		})
	}
	wg.Wait()
	hits := r.server.Hits()
	if got := hits[len(hits)-1].At - start; (got - want).Abs() > time.Millisecond {
		r.Errorf("the last of %d calls to %s as %s arrived after %v, want %v", n, url, token, got, want)
	}
}

func TestGitHubRecipeKeepsSearchApartFromCore(t *testing.T) {
	runRecipe(t, "GitHub", func(h testserver.Hit) testserver.Reply {
		if h.Path == "/search/spent" {
			return testserver.Status(429, "Retry-After", "600")
		}
		return testserver.Reply{}
	}, func(r recipe) {
		const search, core = "https://api.github.com/search/", "https://api.github.com/repos/a/b"
		r.wantSpan(time.Minute, 31, "GET", search+"issues", "ann")
		_ = r.send("GET", search+"spent", "ann")
		if err := r.send("GET", search+"issues", "ann"); !errors.Is(err, polite.ErrPaused) {
			r.Errorf("got %v, want search to be paused", err)
		}
		r.wantSpan(0, 1, "GET", search+"issues", "bob")
		r.wantSpan(0, 100, "GET", core, "ann")
		r.wantSpan(36*time.Second, 50, "GET", core, "ann")
	})
}

func TestLLMRecipeWaitsForTokensAndAnswersButNotForTheModelList(t *testing.T) {
	const answer = 12 * time.Minute
	runRecipe(t, "An LLM API", testserver.Always(testserver.Reply{Delay: answer}), func(r recipe) {
		r.cost = polite.Cost{"tokens": 2000}
		r.wantSpan(time.Minute, 30, "POST", "https://llm.example.com/v1/chat", "key")
		r.cost = nil
		start := time.Now()
		err := r.send("GET", "https://llm.example.com/v1/models", "key")
		if took := time.Since(start); !errors.Is(err, polite.ErrTimeout) || took > 35*time.Second {
			r.Errorf("got %v after %v, want a timeout after at most three attempts of 10s", err, took)
		}
	})
}

func TestTenantRecipeCountsEachTokenAcrossRegions(t *testing.T) {
	runRecipe(t, "A service with many tenants", testserver.Script(testserver.Status(429, "Retry-After", "60"), testserver.Reply{}), func(r recipe) {
		const eu, us = "https://eu.vendor.example/", "https://us.vendor.example/"
		_ = r.send("GET", eu, "ann")
		err := r.send("GET", us, "ann")
		if e, ok := errors.AsType[*polite.Error](err); !ok || time.Until(e.RetryAt) < time.Minute || r.server.Now() != 0 {
			r.Errorf("got %v at %v, want a refusal at once with the pause's end", err, r.server.Now())
		}
		r.wantSpan(2*time.Second, 5, "GET", eu, "bob")
		r.wantSpan(time.Second/2, 1, "GET", us, "bob")
		r.wantSpan(0, 1, "GET", us, "cy")
	})
}

func TestSmallServiceRecipeKeepsItsCeiling(t *testing.T) {
	runRecipe(t, "A small service of unknown size", testserver.Always(testserver.Status(200).After(time.Second)), func(r recipe) {
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				if err := r.send("GET", "http://reports.example.com/", ""); err != nil {
					r.Error(err)
				}
			})
		}
		wg.Wait()
		if _, peak := r.server.Open(); peak > 32 {
			r.Errorf("%d requests at once, want at most 32", peak)
		}
	})
}
