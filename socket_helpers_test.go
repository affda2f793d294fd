package polite_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// A protocol is a major version of HTTP.
type protocol int

const (
	http1 protocol = 1
	http2 protocol = 2
)

func (p protocol) String() string { return map[protocol]string{http1: "HTTP1", http2: "HTTP2"}[p] }

// onBothProtocols runs two subtests at once. They mostly wait, so they are kept out of the -parallel limit.
func onBothProtocols(t *testing.T, story func(*testing.T, protocol)) {
	var wg sync.WaitGroup
	for _, p := range []protocol{http1, http2} {
		wg.Go(func() { t.Run(p.String(), func(t *testing.T) { story(t, p) }) })
	}
	wg.Wait()
}

// A wire is a net/http server that counts what it sees, and a base transport that reaches it.
type wire struct {
	*testing.T
	url             string
	base            *http.Transport
	requests, conns atomic.Int64
}

type serverConnKey struct{}

func (w *wire) server(p protocol, h http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
			if w.requests.Add(1); req.ProtoMajor != int(p) {
				w.Errorf("a request came over %s, want %v", req.Proto, p)
			}
			h(rw, req)
		}),
		BaseContext: func(net.Listener) context.Context { return w.Context() },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			w.conns.Add(1)
			return context.WithValue(ctx, serverConnKey{}, c)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}
}

// overSocket serves h on a loopback port: HTTP/1.1 in the clear, or HTTP/2 over TLS.
func overSocket(t *testing.T, p protocol, h http.HandlerFunc) *wire {
	return overSocketTLS(t, p, p == http2, h)
}

func overSocketTLS(t *testing.T, p protocol, secure bool, h http.HandlerFunc) *wire {
	w := &wire{T: t}
	s := httptest.NewUnstartedServer(nil)
	s.Config, s.EnableHTTP2 = w.server(p, h), p == http2
	if secure {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	w.url, w.base = s.URL, s.Client().Transport.(*http.Transport)
	return w
}

// overPipes runs a story on both protocols with net/http at both ends of in-memory
// connections, inside a synctest bubble, where a busy machine cannot trip a timeout.
func overPipes(t *testing.T, h http.HandlerFunc, story func(*wire)) {
	onBothProtocols(t, func(t *testing.T, p protocol) {
		synctest.Test(t, func(t *testing.T) {
			var only http.Protocols
			only.SetHTTP1(p == http1)
			only.SetUnencryptedHTTP2(p == http2)
			l := make(pipeListener)
			w := &wire{T: t, url: site, base: &http.Transport{DialContext: l.dial, Protocols: &only}}
			s := w.server(p, h)
			s.Protocols = &only
			go func() { _ = s.Serve(l) }()
			t.Cleanup(func() {
				synctest.Wait()
				_ = s.Close()
				time.Sleep(time.Hour) // handlers that are asleep must end inside the bubble
			})
			story(w)
		})
	})
}

type pipeListener chan net.Conn

func (l pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	l <- far
	return near, nil
}

func (l pipeListener) Accept() (net.Conn, error) {
	if c, open := <-l; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// client returns a polite client over the wire's base, with backoff too short to matter.
func (w *wire) client(p polite.Policy) *http.Client {
	p.Retry.BaseDelay = ms
	return polite.Must(polite.NewTransport(w.base, polite.Config{Default: p})).Client()
}

func (w *wire) request(method, path string, body io.Reader) *http.Request {
	// The deadline turns a hang into a failure.
	patience := 40 * sec
	if w.url == site {
		patience = 24 * time.Hour
	}
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	w.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, w.url+path, body)
	w.must(err)
	return req
}

func (w *wire) get(path string) *http.Request { return w.request(http.MethodGet, path, nil) }

func (w *wire) post(body io.Reader) *http.Request { return w.request(http.MethodPost, "/", body) }

// open returns a response whose body is yet to be read.
func (w *wire) open(c *http.Client, req *http.Request) *http.Response {
	w.Helper()
	resp, err := c.Do(req)
	w.must(err)
	w.Cleanup(func() { resp.Body.Close() })
	return resp
}

// fetchAll returns as much of the body as came, and the error of the call or of reading.
func fetchAll(c *http.Client, req *http.Request) (string, error) {
	resp, err := c.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func (w *wire) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *wire) wantBody(c *http.Client, req *http.Request, want string) {
	w.Helper()
	if got, err := fetchAll(c, req); err != nil || got != want {
		w.Fatalf("got body %q, error %v; want %q", got, err, want)
	}
}

// wantNext reads as many bytes as want has.
func (w *wire) wantNext(r io.Reader, want string) {
	w.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); err != nil || string(got) != want {
		w.Fatalf("read %q, error %v; want %q", got[:n], err, want)
	}
}

func (w *wire) wantSeen(requests, conns int64) {
	w.Helper()
	if r, c := w.requests.Load(), w.conns.Load(); r != requests || c != conns {
		w.Fatalf("the server saw %d requests on %d connections, want %d on %d", r, c, requests, conns)
	}
}

func (w *wire) wantTimeout(err error, field string) {
	w.Helper()
	ne, isNet := errors.AsType[net.Error](err)
	if !isNet || !ne.Timeout() || !errors.Is(err, polite.ErrTimeout) || !errors.Is(err, context.DeadlineExceeded) ||
		!strings.Contains(err.Error(), "Timeout."+field) {
		w.Fatalf("got error %v, want a timeout that names Timeout.%s", err, field)
	}
}

// flushText sends text to the client at once.
func flushText(rw http.ResponseWriter, text string) {
	_, _ = io.WriteString(rw, text)
	_ = http.NewResponseController(rw).Flush()
}

func serveNothing(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }

func serveHello(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, "hello") }

func serveEcho(rw http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	_, _ = rw.Write(body)
}

// serveDots sends n dots, each followed by a gap.
func serveDots(n int, gap time.Duration) http.HandlerFunc {
	return func(rw http.ResponseWriter, req *http.Request) {
		for i := 0; i < n && req.Context().Err() == nil; i++ {
			flushText(rw, ".")
			time.Sleep(gap)
		}
	}
}

// A sourceFunc is an upload source that cannot be rewound.
type sourceFunc func([]byte) (int, error)

func (f sourceFunc) Read(p []byte) (int, error) { return f(p) }

// endless yields whatever the buffer holds already.
var endless = sourceFunc(func(p []byte) (int, error) { return len(p), nil })
