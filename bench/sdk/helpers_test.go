package sdk

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
)

// patience only ends a test that hangs. Nothing is asserted to be fast.
const patience = time.Minute

type hit struct {
	at     time.Time
	header http.Header
	body   string
}

// A server records what arrives.
type server struct {
	url  string
	mu   sync.Mutex
	seen []hit
}

// serve starts a server. Its handler is told the number of each request, from 1.
func serve(t *testing.T, handle func(n int, w http.ResponseWriter, r *http.Request)) *server {
	s := new(server)
	ts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.seen = append(s.seen, hit{time.Now(), r.Header.Clone(), string(body)})
		n := len(s.seen)
		s.mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		handle(n, w, r)
	}))
	t.Cleanup(ts.Close)
	s.url = ts.URL + "/"
	return s
}

func (s *server) hits() []hit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func (s *server) wantHits(t *testing.T, want int) {
	t.Helper()
	if got := len(s.hits()); got != want {
		t.Errorf("the server got %d requests, want %d", got, want)
	}
}

func succeed(w http.ResponseWriter) { _, _ = io.WriteString(w, "{}") }

// fail answers with an error that each of the SDKs can read.
func fail(w http.ResponseWriter, status int, message string) {
	w.Header().Set("X-Amzn-Errortype", "InternalServerException")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"message":%q,"Message":%[1]q,"error":{"type":"api_error","message":%[1]q}}`, message)
}

func unavailable(n int, w http.ResponseWriter, _ *http.Request) {
	fail(w, http.StatusServiceUnavailable, fmt.Sprint("failure ", n))
}

// quick is the default configuration with shorter sleeps between attempts.
func quick() polite.Config {
	return polite.Config{Default: polite.Policy{Retry: polite.Retry{BaseDelay: time.Millisecond}}}
}

func (s scene) client(cfg polite.Config) *http.Client {
	if s.build != nil {
		return polite.Must(s.build(cfg))
	}
	return polite.Must(polite.NewClient(cfg))
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// each runs all the scenes at once. They mostly sleep, and t.Parallel would run only one a core.
func each(t *testing.T, scenes []scene, test func(*testing.T, scene)) {
	var wg sync.WaitGroup
	for _, s := range scenes {
		wg.Go(func() { t.Run(s.name, func(t *testing.T) { test(t, s) }) })
	}
	wg.Wait()
}
