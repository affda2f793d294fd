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
	. "github.com/polite/polite/internal/testrig"
)

// everyWrapper is a policy under which requests and bodies are wrapped as much as they can be.
var everyWrapper = polite.Policy{UserAgent: "test", Timeout: polite.Timeouts{Attempt: time.Hour, Total: time.Hour}}

func TestTrailersCrossASocketBothWays(t *testing.T) {
	t.Parallel()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		w := OverSocket(t, p, func(rw http.ResponseWriter, req *http.Request) {
			ServeEcho(rw, req)
			FlushText(rw, "")
			rw.Header().Set(http.TrailerPrefix+"Checked", req.Trailer.Get("Sum"))
		})
		trailer := http.Header{"Sum": nil}
		req := w.Post(io.MultiReader(strings.NewReader("data"), SourceFunc(func([]byte) (int, error) {
			trailer.Set("Sum", "42")
			return 0, io.EOF
		})))
		req.Trailer = trailer
		resp := w.Open(w.Client(everyWrapper), req)
		body, err := io.ReadAll(resp.Body)
		if got := resp.Trailer.Get("Checked"); err != nil || string(body) != "data" || got != "42" {
			t.Errorf("got body %q, trailer %q, error %v; want data and 42", body, got, err)
		}
	})
}

func TestCallersTraceSeesEveryAttemptOnOneConnection(t *testing.T) {
	t.Parallel()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		w := OverSocket(t, p, func(rw http.ResponseWriter, _ *http.Request) { http.Error(rw, "down", http.StatusBadGateway) })
		var asked, got, answered atomic.Int64
		req := w.Get("/")
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			GetConn:              func(string) { asked.Add(1) },
			GotConn:              func(httptrace.GotConnInfo) { got.Add(1) },
			GotFirstResponseByte: func() { answered.Add(1) },
		}))
		w.WantBody(w.Client(everyWrapper), req, "down\n")
		w.WantSeen(5, 1)
		if asked.Load() != 5 || got.Load() != 5 || answered.Load() != 5 {
			t.Errorf("GetConn, GotConn and GotFirstResponseByte fired %d, %d and %d times, want 5 each", asked.Load(), got.Load(), answered.Load())
		}
	})
}

func TestResponsesRequestCanBeSentAgainOnTheSameConnection(t *testing.T) {
	t.Parallel()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		w := OverSocket(t, p, func(rw http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/old" {
				http.Redirect(rw, req, "/new", http.StatusFound)
				return
			}
			_, _ = io.WriteString(rw, req.URL.Path)
		})
		client := w.Client(everyWrapper)
		resp := w.Open(client, w.Get("/old"))
		_, err := io.ReadAll(resp.Body)
		w.Must(errors.Join(err, resp.Body.Close()))
		w.WantBody(client, resp.Request, "/new")
		w.WantSeen(3, 1)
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
			ServeHello(rw, req)
		}
	}
	OverPipes(t, serve, func(w *Wire) {
		client, began := w.Client(polite.Policy{Concurrency: 1}), time.Now()
		for _, req := range []*http.Request{w.Get("/204"), w.Get("/304"), w.Get("/empty"), w.Request(http.MethodHead, "/hello", nil), w.Get("/hello")} {
			if w.Open(client, req); time.Since(began) > 0 {
				w.Fatalf("%s %s waited %v for a slot", req.Method, req.URL.Path, time.Since(began))
			}
		}
	})
}

func TestSetUpErrorsAreFinalAndUnwrapped(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*Wire, *http.Request){
		"unknown authority": func(w *Wire, _ *http.Request) { w.Base.TLSClientConfig.RootCAs = x509.NewCertPool() },
		"wrong name":        func(w *Wire, _ *http.Request) { w.Base.TLSClientConfig.ServerName = "other.test" },
		"unknown scheme":    func(_ *Wire, req *http.Request) { req.URL.Scheme = "gopher" },
		"bad header":        func(_ *Wire, req *http.Request) { req.Header.Set("Name", "two\nlines") },
		"https to plain": func(w *Wire, req *http.Request) {
			req.URL.Host = strings.TrimPrefix(OverSocket(w.T, HTTP1, ServeHello).URL, "http://")
		},
	} {
		t.Run(name, func(t *testing.T) {
			OnBothProtocols(t, func(t *testing.T, p Protocol) {
				w := OverSocketTLS(t, p, true, ServeHello)
				req := w.Get("/")
				spoil(w, req)
				var fromBase []error
				transport := polite.Must(polite.NewTransport(BaseFunc(func(req *http.Request) (*http.Response, error) {
					resp, err := w.Base.RoundTrip(req)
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
	for name, serve := range map[string]http.HandlerFunc{"headers": ServeNothing, "body": ServeStall} {
		t.Run(name, func(t *testing.T) {
			OverPipes(t, serve, func(w *Wire) {
				client := polite.Must(polite.Wrap(&http.Client{Transport: w.Base, Timeout: 5 * Sec}, polite.Config{}))
				began := time.Now()
				_, err := FetchAll(client, w.Get("/"))
				if ne, is := errors.AsType[net.Error](err); !is || !ne.Timeout() || errors.Is(err, polite.ErrTimeout) || time.Since(began) != 5*Sec {
					w.Errorf("got error %v after %v, want the client's own timeout after 5s", err, time.Since(began))
				}
				w.WantSeen(1, 1)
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
	w := OverSocket(t, HTTP1, func(rw http.ResponseWriter, req *http.Request) {
		n := arrived.Add(1) - 1
		if n%slots == slots-1 {
			close(full[n/slots])
		}
		select {
		case <-full[n/slots]:
		case <-req.Context().Done():
		}
		ServeHello(rw, req)
	})
	client := polite.Must(polite.NewClient(polite.Config{Default: polite.Policy{Concurrency: slots}}))
	for range waves {
		var wg sync.WaitGroup
		for range slots {
			req := w.Get("/")
			wg.Go(func() {
				if _, err := FetchAll(client, req); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
	}
	// net/http drops the odd connection on a busy machine. The stock pool would need 56.
	if n := w.Conns.Load(); n > slots*3/2 {
		t.Errorf("%d waves of %d calls took %d connections, want about %[2]d", waves, slots, n)
	}
}

func TestNilBaseIsACloneThatSpeaksHTTP2WithPings(t *testing.T) {
	w := OverSocket(t, HTTP2, ServeHello)
	SwapDefaultTransport(t, w.Base)
	transport := polite.Must(polite.NewTransport(nil, polite.Config{}))
	w.WantBody(transport.Client(), w.Get("/"), "hello")
	transport.CloseIdleConnections()
	if clone := transport.Unwrap().(*http.Transport); clone == w.Base || clone.HTTP2.SendPingTimeout <= 0 || w.Base.HTTP2 != nil {
		t.Errorf("the base has %+v and the original %+v, want pings on a clone alone", clone.HTTP2, w.Base.HTTP2)
	}
}

func TestNilBaseFollowsAReplacedDefaultTransportOntoASocket(t *testing.T) {
	w := OverSocket(t, HTTP2, ServeHello) // only w.base trusts its certificate
	SwapDefaultTransport(t, BaseFunc(w.Base.RoundTrip))
	w.WantBody(polite.Must(polite.NewClient(polite.Config{})), w.Get("/"), "hello")
	w.WantSeen(1, 1)
}

func TestTransportCanBecomeTheDefaultTransport(t *testing.T) {
	w := OverSocket(t, HTTP2, ServeHello)
	SwapDefaultTransport(t, w.Base)
	SwapDefaultTransport(t, polite.Must(polite.NewTransport(nil, polite.Config{Default: polite.Policy{Concurrency: 1}})))
	w.WantBody(&http.Client{Timeout: 20 * Sec}, w.Get("/"), "hello")
	http.DefaultClient.CloseIdleConnections()
}
