package polite_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	rtt = 22 * ms

	site = "http://site.test"
)

type (
	hit   = testserver.Hit
	reply = testserver.Reply
)

var (
	status = testserver.Status
	always = testserver.Always
	script = testserver.Script
	ok     = reply{}

	errReset = errors.New("connection reset by peer")
)

// baseFunc is a base transport for what the recording server cannot play.
type baseFunc func(*http.Request) (*http.Response, error)

func (f baseFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A rig is a polite client in front of a recording server, inside a synctest bubble.
type rig struct {
	*testing.T
	*testserver.Server
	transport *polite.Transport
	client    *http.Client
}

// play runs a story about a client with the given default policy.
func play(t *testing.T, p polite.Policy, h testserver.Handler, story func(*rig)) {
	t.Helper()
	playConfig(t, polite.Config{Default: p}, h, story)
}

func playConfig(t *testing.T, cfg polite.Config, h testserver.Handler, story func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := testserver.New(h)
		transport, err := polite.NewTransport(server, cfg)
		if err != nil {
			t.Fatal(err)
		}
		story(&rig{t, server, transport, transport.Client()})
	})
}

// An answer is how a call ended, with its body read and closed.
type answer struct {
	status  int
	body    string
	err     error // of the call, or of reading the body
	elapsed time.Duration
}

func (r *rig) request(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		r.Fatal(err)
	}
	return req
}

func (r *rig) do(req *http.Request) answer {
	began := time.Now()
	resp, err := r.client.Do(req)
	if err != nil {
		return answer{err: err, elapsed: time.Since(began)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, string(body), err, time.Since(began)}
}

func (r *rig) get(url string) answer { return r.getCtx(r.Context(), url) }

func (r *rig) getCtx(ctx context.Context, url string) answer {
	return r.do(r.request(ctx, http.MethodGet, url, nil))
}

// getWithin makes a call to site with a deadline.
func (r *rig) getWithin(d time.Duration) answer {
	ctx, cancel := context.WithTimeout(r.Context(), d)
	defer cancel()
	return r.getCtx(ctx, site)
}

// start begins a call, lets it run as far as it can, and returns a function that waits for its end.
func (r *rig) start(ctx context.Context, url string) func() answer {
	done := make(chan answer, 1)
	go func() { done <- r.getCtx(ctx, url) }()
	synctest.Wait()
	return func() answer { return <-done }
}

// job has workers share calls to site, and returns how many did not end in a 200.
func (r *rig) job(workers, calls int) (lost int) {
	return r.jobOver(workers, calls, func(int) string { return site })
}

func (r *rig) jobOver(workers, calls int, url func(n int) string) (lost int) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	next := 0
	for range workers {
		wg.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for next < calls {
				n := next
				next++
				mu.Unlock()
				a := r.get(url(n))
				mu.Lock()
				if a.status != http.StatusOK {
					lost++
				}
			}
		})
	}
	wg.Wait()
	return lost
}

func (r *rig) arrivals() (at []time.Duration) {
	for _, h := range r.Hits() {
		at = append(at, h.At)
	}
	return at
}

func (r *rig) paths() (paths []string) {
	for _, h := range r.Hits() {
		paths = append(paths, h.Path)
	}
	return paths
}

// count returns how many requests got the status.
func (r *rig) count(status int) (n int) {
	for _, h := range r.Hits() {
		if h.Reply.Status == status {
			n++
		}
	}
	return n
}

func (r *rig) wantHits(n int) {
	r.Helper()
	if got := len(r.Hits()); got != n {
		r.Fatalf("the server saw %d requests, want %d", got, n)
	}
}

func (r *rig) wantArrivals(want ...time.Duration) {
	r.Helper()
	if got := r.arrivals(); !slices.Equal(got, want) {
		r.Fatalf("requests arrived at %v, want %v", got, want)
	}
}

func (r *rig) wantPaths(want ...string) {
	r.Helper()
	if got := r.paths(); !slices.Equal(got, want) {
		r.Fatalf("the server saw %v, want %v", got, want)
	}
}

func (r *rig) wantGapsOf(least time.Duration) {
	r.Helper()
	at := r.arrivals()
	for i := 1; i < len(at); i++ {
		if at[i]-at[i-1] < least {
			r.Fatalf("requests arrived at %v and %v, less than %v apart", at[i-1], at[i], least)
		}
	}
}

func (r *rig) wantBetween(what string, got, least, most time.Duration) {
	r.Helper()
	if got < least || got > most {
		r.Fatalf("%s: %v, want %v to %v", what, got, least, most)
	}
}

func (r *rig) wantStatus(a answer, status int) {
	r.Helper()
	if a.err != nil || a.status != status {
		r.Fatalf("got status %d, error %v; want status %d", a.status, a.err, status)
	}
}

// wantError checks that the call ended in a *polite.Error that matches all targets.
func (r *rig) wantError(a answer, targets ...error) *polite.Error {
	r.Helper()
	e, ok := errors.AsType[*polite.Error](a.err)
	if !ok {
		r.Fatalf("got status %d, error %v; want a *polite.Error matching %v", a.status, a.err, targets)
	}
	for _, target := range targets {
		if !errors.Is(a.err, target) {
			r.Fatalf("error %q does not match %q", a.err, target)
		}
	}
	return e
}

// wantRefusal is wantError for a call that must not have waited.
func (r *rig) wantRefusal(a answer, targets ...error) *polite.Error {
	r.Helper()
	e := r.wantError(a, targets...)
	if a.elapsed != 0 || e.RetryableError() || !e.RetryAt.After(time.Now()) {
		r.Fatalf("%v: came after %v, retryable %v, RetryAt in %v; want a refusal at once", e, a.elapsed, e.RetryableError(), time.Until(e.RetryAt))
	}
	return e
}

// once is a policy part that makes one attempt a call.
var once = polite.Retry{Attempts: 1}
