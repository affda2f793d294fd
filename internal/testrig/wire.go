package testrig

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// A Protocol is a major version of HTTP.
type Protocol int

// The protocols.
const (
	HTTP1 Protocol = 1
	HTTP2 Protocol = 2
)

func (p Protocol) String() string { return map[Protocol]string{HTTP1: "HTTP1", HTTP2: "HTTP2"}[p] }

// OnBothProtocols runs two subtests at once. They mostly wait, so they are kept out of the -parallel limit.
func OnBothProtocols(t *testing.T, story func(*testing.T, Protocol)) {
	var wg sync.WaitGroup
	for _, p := range []Protocol{HTTP1, HTTP2} {
		wg.Go(func() { t.Run(p.String(), func(t *testing.T) { story(t, p) }) })
	}
	wg.Wait()
}

// A Wire is a net/http server that counts what it sees, and a base transport that reaches it.
type Wire struct {
	*testing.T
	URL             string
	Base            *http.Transport
	Requests, Conns atomic.Int64
}

// ServerConnKey is the context key under which a handler finds its connection.
type ServerConnKey struct{}

func (w *Wire) server(p Protocol, h http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, req *http.Request) {
			if w.Requests.Add(1); req.ProtoMajor != int(p) {
				w.Errorf("a request came over %s, want %v", req.Proto, p)
			}
			h(rw, req)
		}),
		BaseContext: func(net.Listener) context.Context { return w.Context() },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			w.Conns.Add(1)
			return context.WithValue(ctx, ServerConnKey{}, c)
		},
		ErrorLog: log.New(io.Discard, "", 0),
	}
}

// OverSocket serves h on a loopback port: HTTP/1.1 in the clear, or HTTP/2 over TLS.
func OverSocket(t *testing.T, p Protocol, h http.HandlerFunc) *Wire {
	return OverSocketTLS(t, p, p == HTTP2, h)
}

// OverSocketTLS is OverSocket with a choice of TLS.
func OverSocketTLS(t *testing.T, p Protocol, secure bool, h http.HandlerFunc) *Wire {
	w := &Wire{T: t}
	s := httptest.NewUnstartedServer(nil)
	s.Config, s.EnableHTTP2 = w.server(p, h), p == HTTP2
	if secure {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	w.URL, w.Base = s.URL, s.Client().Transport.(*http.Transport)
	return w
}

// OverPipes runs a story on both protocols with net/http at both ends of in-memory
// connections, inside a synctest bubble, where a busy machine cannot trip a timeout.
func OverPipes(t *testing.T, h http.HandlerFunc, story func(*Wire)) {
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		synctest.Test(t, func(t *testing.T) {
			var only http.Protocols
			only.SetHTTP1(p == HTTP1)
			only.SetUnencryptedHTTP2(p == HTTP2)
			l := make(pipeListener)
			w := &Wire{T: t, URL: Site, Base: &http.Transport{DialContext: l.dial, Protocols: &only}}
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

func (l pipeListener) Close() error { close(l); return nil }

func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// Client returns a polite client over the wire's base, with backoff too short to matter.
func (w *Wire) Client(p polite.Policy) *http.Client {
	p.Retry.BaseDelay = Ms
	return polite.Must(polite.NewTransport(w.Base, polite.Config{Default: p})).Client()
}

// Request returns a request to the server, with a generous deadline.
func (w *Wire) Request(method, path string, body io.Reader) *http.Request {
	// The deadline turns a hang into a failure.
	patience := 40 * Sec
	if w.URL == Site {
		patience = 24 * time.Hour
	}
	ctx, cancel := context.WithTimeout(w.Context(), patience)
	w.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, w.URL+path, body)
	w.Must(err)
	return req
}

// Get returns a GET request for path.
func (w *Wire) Get(path string) *http.Request { return w.Request(http.MethodGet, path, nil) }

// Post returns a POST request with the body.
func (w *Wire) Post(body io.Reader) *http.Request { return w.Request(http.MethodPost, "/", body) }

// Open returns a response whose body is yet to be read.
func (w *Wire) Open(c *http.Client, req *http.Request) *http.Response {
	w.Helper()
	resp, err := c.Do(req)
	w.Must(err)
	w.Cleanup(func() { resp.Body.Close() })
	return resp
}

// FetchAll returns as much of the body as came, and the error of the call or of reading.
func FetchAll(c *http.Client, req *http.Request) (string, error) {
	resp, err := c.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// Must ends the test if err is not nil.
func (w *Wire) Must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// WantBody makes a call and checks its whole body.
func (w *Wire) WantBody(c *http.Client, req *http.Request, want string) {
	w.Helper()
	if got, err := FetchAll(c, req); err != nil || got != want {
		w.Fatalf("got body %q, error %v; want %q", got, err, want)
	}
}

// WantNext reads as many bytes as want has.
func (w *Wire) WantNext(r io.Reader, want string) {
	w.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(r, got); err != nil || string(got) != want {
		w.Fatalf("read %q, error %v; want %q", got[:n], err, want)
	}
}

// WantSeen checks how many requests and connections the server saw.
func (w *Wire) WantSeen(requests, conns int64) {
	w.Helper()
	if r, c := w.Requests.Load(), w.Conns.Load(); r != requests || c != conns {
		w.Fatalf("the server saw %d requests on %d connections, want %d on %d", r, c, requests, conns)
	}
}

// WantTimeout checks that err is a timeout by every usual test, and names the field of Timeout.
func (w *Wire) WantTimeout(err error, field string) {
	w.Helper()
	ne, isNet := errors.AsType[net.Error](err)
	if !isNet || !ne.Timeout() || !errors.Is(err, polite.ErrTimeout) || !errors.Is(err, context.DeadlineExceeded) ||
		!strings.Contains(err.Error(), "Timeout."+field) {
		w.Fatalf("got error %v, want a timeout that names Timeout.%s", err, field)
	}
}

// FlushText sends text to the client at once.
func FlushText(rw http.ResponseWriter, text string) {
	_, _ = io.WriteString(rw, text)
	_ = http.NewResponseController(rw).Flush()
}

// ServeNothing stays silent until the client goes away.
func ServeNothing(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }

// ServeHello answers "hello".
func ServeHello(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, "hello") }

// ServeEcho answers with the request's body.
func ServeEcho(rw http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	_, _ = rw.Write(body)
}

// ServeDots sends n dots, each followed by a gap.
func ServeDots(n int, gap time.Duration) http.HandlerFunc {
	return func(rw http.ResponseWriter, req *http.Request) {
		for i := 0; i < n && req.Context().Err() == nil; i++ {
			FlushText(rw, ".")
			time.Sleep(gap)
		}
	}
}

// A SourceFunc is an upload source that cannot be rewound.
type SourceFunc func([]byte) (int, error)

func (f SourceFunc) Read(p []byte) (int, error) { return f(p) }

// Endless yields whatever the buffer holds already.
var Endless = SourceFunc(func(p []byte) (int, error) { return len(p), nil })

// SwapDefaultTransport is for tests that are not parallel.
func SwapDefaultTransport(t *testing.T, with http.RoundTripper) {
	original := http.DefaultTransport
	http.DefaultTransport = with
	t.Cleanup(func() { http.DefaultTransport = original })
}

// Upgrade switches to the echo protocol and returns the connection.
func (w *Wire) Upgrade(client *http.Client) io.ReadWriter {
	w.Helper()
	req := w.Get("/")
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp := w.Open(client, req)
	conn, writable := resp.Body.(io.ReadWriter)
	if resp.StatusCode != http.StatusSwitchingProtocols || !writable {
		w.Fatalf("got status %d and a body of type %T, want 101 and a writable one", resp.StatusCode, resp.Body)
	}
	return conn
}

// WantEcho checks that what is written to conn comes back.
func (w *Wire) WantEcho(conn io.ReadWriter) {
	w.Helper()
	_, err := io.WriteString(conn, "ping")
	w.Must(err)
	w.WantNext(conn, "ping")
}

// BehindProxy returns a reverse proxy for w, whose transport is polite.
func (w *Wire) BehindProxy(p Protocol, policy polite.Policy) *Wire {
	proxy := httputil.NewSingleHostReverseProxy(polite.Must(url.Parse(w.URL)))
	proxy.Transport = w.Client(policy).Transport
	return OverSocket(w.T, p, proxy.ServeHTTP)
}

// LoopbackListener returns a port that takes connections and never says a word.
func (w *Wire) LoopbackListener() net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	w.Must(err)
	w.Cleanup(func() { l.Close() })
	return l
}

// ServeStall sends "start" and then stays silent until the client goes away.
func ServeStall(rw http.ResponseWriter, req *http.Request) {
	FlushText(rw, "start")
	ServeNothing(rw, req)
}
