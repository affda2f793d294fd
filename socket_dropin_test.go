package polite_test

import (
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
)

// everyWrapper is a policy under which requests and bodies are wrapped as much as they can be.
var everyWrapper = polite.Policy{UserAgent: "test", Timeout: polite.Timeouts{Attempt: time.Hour, Total: time.Hour}}

func TestTrailersCrossASocketBothWays(t *testing.T) {
	t.Parallel()
	onBothProtocols(t, func(t *testing.T, p protocol) {
		w := overSocket(t, p, func(rw http.ResponseWriter, req *http.Request) {
			serveEcho(rw, req)
			flushText(rw, "")
			rw.Header().Set(http.TrailerPrefix+"Checked", req.Trailer.Get("Sum"))
		})
		trailer := http.Header{"Sum": nil}
		req := w.post(io.MultiReader(strings.NewReader("data"), sourceFunc(func([]byte) (int, error) {
			trailer.Set("Sum", "42")
			return 0, io.EOF
		})))
		req.Trailer = trailer
		resp := w.open(w.client(everyWrapper), req)
		body, err := io.ReadAll(resp.Body)
		if got := resp.Trailer.Get("Checked"); err != nil || string(body) != "data" || got != "42" {
			t.Errorf("got body %q, trailer %q, error %v; want data and 42", body, got, err)
		}
	})
}

func TestCallersTraceSeesEveryAttemptOnOneConnection(t *testing.T) {
	t.Parallel()
	onBothProtocols(t, func(t *testing.T, p protocol) {
		w := overSocket(t, p, func(rw http.ResponseWriter, _ *http.Request) { http.Error(rw, "down", http.StatusBadGateway) })
		var asked, got, answered atomic.Int64
		req := w.get("/")
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			GetConn:              func(string) { asked.Add(1) },
			GotConn:              func(httptrace.GotConnInfo) { got.Add(1) },
			GotFirstResponseByte: func() { answered.Add(1) },
		}))
		w.wantBody(w.client(everyWrapper), req, "down\n")
		w.wantSeen(5, 1)
		if asked.Load() != 5 || got.Load() != 5 || answered.Load() != 5 {
			t.Errorf("GetConn, GotConn and GotFirstResponseByte fired %d, %d and %d times, want 5 each", asked.Load(), got.Load(), answered.Load())
		}
	})
}

func TestResponsesRequestCanBeSentAgainOnTheSameConnection(t *testing.T) {
	t.Parallel()
	onBothProtocols(t, func(t *testing.T, p protocol) {
		w := overSocket(t, p, func(rw http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/old" {
				http.Redirect(rw, req, "/new", http.StatusFound)
				return
			}
			_, _ = io.WriteString(rw, req.URL.Path)
		})
		client := w.client(everyWrapper)
		resp := w.open(client, w.get("/old"))
		_, err := io.ReadAll(resp.Body)
		w.must(errors.Join(err, resp.Body.Close()))
		w.wantBody(client, resp.Request, "/new")
		w.wantSeen(3, 1)
	})
}

func TestEmptyBodyFreesItsSlotWithoutBeingClosed(t *testing.T) {
	t.Parallel()
	serve := func(rw http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/204":
			rw.WriteHeader(http.StatusNoContent)
		case "/304":
			rw.WriteHeader(http.StatusNotModified)
		case "/hello":
			serveHello(rw, req)
		}
	}
	overPipes(t, serve, func(w *wire) {
		client, began := w.client(polite.Policy{Concurrency: 1}), time.Now()
		for _, req := range []*http.Request{w.get("/204"), w.get("/304"), w.get("/empty"), w.request(http.MethodHead, "/hello", nil), w.get("/hello")} {
			if w.open(client, req); time.Since(began) > 0 {
				w.Fatalf("%s %s waited %v for a slot", req.Method, req.URL.Path, time.Since(began))
			}
		}
	})
}

func TestSetUpErrorsAreFinalAndUnwrapped(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*wire, *http.Request){
		"unknown authority": func(w *wire, _ *http.Request) { w.base.TLSClientConfig.RootCAs = x509.NewCertPool() },
		"wrong name":        func(w *wire, _ *http.Request) { w.base.TLSClientConfig.ServerName = "other.test" },
		"unknown scheme":    func(_ *wire, req *http.Request) { req.URL.Scheme = "gopher" },
		"bad header":        func(_ *wire, req *http.Request) { req.Header.Set("Name", "two\nlines") },
		"https to plain": func(w *wire, req *http.Request) {
			req.URL.Host = strings.TrimPrefix(overSocket(w.T, http1, serveHello).url, "http://")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, p protocol) {
				w := overSocketTLS(t, p, true, serveHello)
				req := w.get("/")
				spoil(w, req)
				var fromBase []error
				transport := polite.Must(polite.NewTransport(baseFunc(func(req *http.Request) (*http.Response, error) {
					resp, err := w.base.RoundTrip(req)
					fromBase = append(fromBase, err)
					return resp, err
				}), polite.Config{Default: everyWrapper}))
				_, err := transport.RoundTrip(req)
				if err == nil || len(fromBase) != 1 || err != fromBase[0] { //nolint:errorlint // a wrapped error must not pass
					t.Errorf("got error %v after the base returned %v; want its one error as it is", err, fromBase)
				}
			})
		})
	}
}

func TestClientTimeoutEndsTheCallWithoutARetry(t *testing.T) {
	t.Parallel()
	for name, serve := range map[string]http.HandlerFunc{"headers": serveNothing, "body": serveStall} {
		t.Run(name, func(t *testing.T) {
			overPipes(t, serve, func(w *wire) {
				client := polite.Must(polite.Wrap(&http.Client{Transport: w.base, Timeout: 5 * sec}, polite.Config{}))
				began := time.Now()
				_, err := fetchAll(client, w.get("/"))
				if ne, is := errors.AsType[net.Error](err); !is || !ne.Timeout() || errors.Is(err, polite.ErrTimeout) || time.Since(began) != 5*sec {
					w.Errorf("got error %v after %v, want the client's own timeout after 5s", err, time.Since(began))
				}
				w.wantSeen(1, 1)
			})
		})
	}
}

func TestNilBaseKeepsAConnectionForEverySlot(t *testing.T) {
	t.Parallel()
	const slots, waves = 20, 3
	var arrived atomic.Int64
	full := [waves]chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{})}
	// A wave is answered only once all of it is there, so it needs a connection for each call.
	w := overSocket(t, http1, func(rw http.ResponseWriter, req *http.Request) {
		n := arrived.Add(1) - 1
		if n%slots == slots-1 {
			close(full[n/slots])
		}
		select {
		case <-full[n/slots]:
		case <-req.Context().Done():
		}
		serveHello(rw, req)
	})
	client := polite.Must(polite.NewClient(polite.Config{Default: polite.Policy{Concurrency: slots}}))
	for range waves {
		var wg sync.WaitGroup
		for range slots {
			req := w.get("/")
			wg.Go(func() {
				if _, err := fetchAll(client, req); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
	// net/http drops the odd connection on a busy machine. The stock pool would need 56.
	if n := w.conns.Load(); n > slots*3/2 {
		t.Errorf("%d waves of %d calls took %d connections, want about %[2]d", waves, slots, n)
	}
}

// swapDefaultTransport is for tests that are not parallel.
func swapDefaultTransport(t *testing.T, with http.RoundTripper) {
	original := http.DefaultTransport
	http.DefaultTransport = with
	t.Cleanup(func() { http.DefaultTransport = original })
}

func TestNilBaseIsACloneThatSpeaksHTTP2WithPings(t *testing.T) {
	w := overSocket(t, http2, serveHello)
	swapDefaultTransport(t, w.base)
	transport := polite.Must(polite.NewTransport(nil, polite.Config{}))
	w.wantBody(transport.Client(), w.get("/"), "hello")
	transport.CloseIdleConnections()
	if clone := transport.Unwrap().(*http.Transport); clone == w.base || clone.HTTP2.SendPingTimeout <= 0 || w.base.HTTP2 != nil {
		t.Errorf("the base has %+v and the original %+v, want pings on a clone alone", clone.HTTP2, w.base.HTTP2)
	}
}

func TestNilBaseFollowsAReplacedDefaultTransportOntoASocket(t *testing.T) {
	w := overSocket(t, http2, serveHello) // only w.base trusts its certificate
	swapDefaultTransport(t, baseFunc(w.base.RoundTrip))
	w.wantBody(polite.Must(polite.NewClient(polite.Config{})), w.get("/"), "hello")
	w.wantSeen(1, 1)
}

func TestTransportCanBecomeTheDefaultTransport(t *testing.T) {
	w := overSocket(t, http2, serveHello)
	swapDefaultTransport(t, w.base)
	swapDefaultTransport(t, polite.Must(polite.NewTransport(nil, polite.Config{Default: polite.Policy{Concurrency: 1}})))
	w.wantBody(&http.Client{Timeout: 20 * sec}, w.get("/"), "hello")
	http.DefaultClient.CloseIdleConnections()
}
