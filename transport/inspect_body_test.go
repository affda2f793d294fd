package transport_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func readsAll(resp *http.Response, _ *polite.Signal) { _, _ = io.ReadAll(resp.Body) }

// answering returns a client whose every request gets a body of unknown length.
func answering(p polite.Policy, status int, kind string, body func() io.ReadCloser) *http.Client {
	base := BaseFunc(func(req *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {kind}}, ContentLength: -1, Body: body(), Request: req}, nil
	})
	return polite.Must(polite.NewTransport(base, polite.Config{Default: p})).Client()
}

func TestBodiesThatAreCutWhileAHookReadsOpenTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		served := 0
		client := answering(polite.Policy{Inspect: readsAll, Breaker: polite.Breaker{Wait: polite.Off}}, 200, "application/json", func() io.ReadCloser {
			served++
			return io.NopCloser(io.MultiReader(strings.NewReader("{"), iotest.ErrReader(ErrReset)))
		})
		for range 20 {
			if _, err := FetchAll(client, polite.Must(http.NewRequest("GET", Site, nil))); err == nil {
				t.Fatal("the caller did not hear of the cut")
			}
		}
		if served > 6 {
			t.Errorf("the host was called %d times", served)
		}
	})
}

// This one is for the race detector.
func TestBodyMayEndJustAsAHookGivesUpOnIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := answering(polite.Policy{Inspect: readsAll}, 200, "application/json", func() io.ReadCloser {
			return io.NopCloser(SourceFunc(func(p []byte) (int, error) {
				time.Sleep(250 * Ms)
				return copy(p, "{}"), io.EOF
			}))
		})
		for range 200 {
			if body, err := FetchAll(client, polite.Must(http.NewRequest("GET", Site, nil))); body != "{}" || err != nil {
				t.Fatalf("got %q, %v", body, err)
			}
		}
	})
}

func TestHookReadsAnErrorInAStreamButDoesNotWaitForItsEnd(t *testing.T) {
	OverPipes(t, func(rw http.ResponseWriter, req *http.Request) {
		rw.Header().Set("Content-Type", "text/event-stream")
		rw.WriteHeader(http.StatusBadRequest)
		ServeDots(100, Sec)(rw, req)
	}, func(w *Wire) {
		var seen []byte
		began, hook := time.Now(), func(resp *http.Response, _ *polite.Signal) { seen, _ = io.ReadAll(resp.Body) }
		resp := w.Open(w.Client(polite.Policy{Inspect: hook}), w.Get("/"))
		if took := time.Since(began); took > 250*Ms || string(seen) != "." {
			w.Errorf("the hook read %d bytes in %v", len(seen), took)
		}
		w.WantNext(resp.Body, "...")
	})
}
