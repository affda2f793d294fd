package testrig

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

// Short units of time, and the usual round trip and host of a story.
const (
	Ms  = time.Millisecond //nolint:staticcheck // it is the unit itself
	Sec = time.Second      //nolint:staticcheck // it is the unit itself
	RTT = 22 * Ms

	Site = "http://site.test"
)

type (
	// A Hit is one request as the server saw it.
	Hit = testserver.Hit
	// A Reply is the server's answer.
	Reply = testserver.Reply
)

// Short names for writing what the server answers.
var (
	Status = testserver.Status
	Always = testserver.Always
	Script = testserver.Script
	OK     = Reply{}

	ErrReset = errors.New("connection reset by peer")
)

// BaseFunc is a base transport for what the recording server cannot play.
type BaseFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f BaseFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A Rig is a polite client in front of a recording server, inside a synctest bubble.
type Rig struct {
	*testing.T
	*testserver.Server
	Transport *polite.Transport
	Client    *http.Client
}

// Play runs a story about a client with the given default policy.
func Play(t *testing.T, p polite.Policy, h testserver.Handler, story func(*Rig)) {
	t.Helper()
	PlayConfig(t, polite.Config{Default: p}, h, story)
}

// PlayConfig is Play for a whole configuration.
func PlayConfig(t *testing.T, cfg polite.Config, h testserver.Handler, story func(*Rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := testserver.New(h)
		transport, err := polite.NewTransport(server, cfg)
		if err != nil {
			t.Fatal(err)
		}
		story(&Rig{t, server, transport, transport.Client()})
	})
}

// An Answer is how a call ended, with its body read and closed.
type Answer struct {
	Status  int
	Body    string
	Err     error // of the call, or of reading the body
	Elapsed time.Duration
}

// Request returns a new request, or ends the test.
func (r *Rig) Request(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		r.Fatal(err)
	}
	return req
}

// Do makes a call and reads its body to the end.
func (r *Rig) Do(req *http.Request) Answer {
	began := time.Now()
	resp, err := r.Client.Do(req)
	if err != nil {
		return Answer{Err: err, Elapsed: time.Since(began)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return Answer{resp.StatusCode, string(body), err, time.Since(began)}
}

// Get makes a GET call under the test's context.
func (r *Rig) Get(url string) Answer { return r.GetCtx(r.Context(), url) }

// GetCtx makes a GET call under ctx.
func (r *Rig) GetCtx(ctx context.Context, url string) Answer {
	return r.Do(r.Request(ctx, http.MethodGet, url, nil))
}

// GetWithin makes a call to Site with a deadline.
func (r *Rig) GetWithin(d time.Duration) Answer {
	ctx, cancel := context.WithTimeout(r.Context(), d)
	defer cancel()
	return r.GetCtx(ctx, Site)
}

// Start begins a call, lets it run as far as it can, and returns a function that waits for its end.
func (r *Rig) Start(ctx context.Context, url string) func() Answer {
	done := make(chan Answer, 1)
	go func() { done <- r.GetCtx(ctx, url) }()
	synctest.Wait()
	return func() Answer { return <-done }
}

// Job has workers share calls to Site, and returns how many did not end in a 200.
func (r *Rig) Job(workers, calls int) (lost int) {
	return r.JobOver(workers, calls, func(int) string { return Site })
}

// JobOver is Job with a URL for each call.
func (r *Rig) JobOver(workers, calls int, url func(n int) string) (lost int) {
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
				a := r.Get(url(n))
				mu.Lock()
				if a.Status != http.StatusOK {
					lost++
				}
			}
		})
	}
	wg.Wait()
	return lost
}

// Once is a policy part that makes one attempt a call.
var Once = polite.Retry{Attempts: 1}
