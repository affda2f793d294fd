package deadline_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"

	"github.com/polite/polite"
)

type baseFunc func(*http.Request) (*http.Response, error)

func (f baseFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// cloning stands for a base that adds a header, as one for OAuth does.
func cloning(base http.RoundTripper) http.RoundTripper {
	return baseFunc(func(req *http.Request) (*http.Response, error) { return base.RoundTrip(req.Clone(req.Context())) })
}

// serve starts HTTP/2 over TLS, and returns its URL and a transport that trusts it.
func serve(t *testing.T, h http.HandlerFunc, configure func(*http.Server)) (string, *http.Transport) {
	s := httptest.NewUnstartedServer(h)
	s.EnableHTTP2 = true
	if configure != nil {
		configure(s.Config)
	}
	s.StartTLS()
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s.URL, s.Client().Transport.(*http.Transport)
}

func over(base http.RoundTripper, p polite.Policy) *polite.Transport {
	p.Retry.BaseDelay = time.Millisecond
	return polite.Must(polite.NewTransport(base, polite.Config{Default: p}))
}

// fetch returns the body of the response. Its deadline turns a hang into a failure.
func fetch(rt http.RoundTripper, method, url string, body io.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	resp, err := rt.RoundTrip(polite.Must(http.NewRequestWithContext(ctx, method, url, body)))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}

func echo(rw http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	_, _ = rw.Write(body)
}

type breakableConn struct {
	net.Conn
	breakNext *atomic.Bool
}

func (c breakableConn) Write(p []byte) (int, error) {
	if len(p) > 500 && c.breakNext.Swap(false) { // spares the frames that acknowledge settings
		return 0, errors.New("broken pipe")
	}
	return c.Conn.Write(p)
}

func TestRetryFollowsAFailedWriteOfTheHeaders(t *testing.T) {
	t.Parallel()
	url, base := serve(t, echo, nil)
	var breakNext atomic.Bool
	base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return breakableConn{conn, &breakNext}, err
	}
	rt := over(base, polite.Policy{})
	polite.Must(fetch(rt, http.MethodGet, url, nil))
	breakNext.Store(true)
	if got, err := fetch(rt, http.MethodPut, url+"/"+strings.Repeat("x", 1000), strings.NewReader("small")); got != "small" {
		t.Errorf("got %q, %v; want the body back", got, err)
	}
}

func TestBaseMayCopyTheBodyAfterARequestOfItsOwn(t *testing.T) {
	t.Parallel()
	url, base := serve(t, echo, nil)
	signer := baseFunc(func(req *http.Request) (*http.Response, error) {
		token := polite.Must(http.NewRequestWithContext(req.Context(), http.MethodGet, url, nil))
		polite.Must(base.RoundTrip(token)).Body.Close()
		toHash := polite.Must(req.GetBody())
		_, _ = io.Copy(io.Discard, toHash)
		toHash.Close()
		return base.RoundTrip(req)
	})
	want := strings.Repeat("pay", 15_000)
	if got, err := fetch(over(signer, polite.Policy{}), http.MethodPost, url, strings.NewReader(want)); got != want {
		t.Errorf("got %d bytes, %v; want %d", len(got), err, len(want))
	}
}

func TestInterimResponseEarnsNoFurtherResend(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"100", "103"} {
		for _, method := range []string{http.MethodPost, http.MethodPut} {
			var requests atomic.Int64
			speak := func(_ *http.Server, c *tls.Conn, _ http.Handler) {
				_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
				f := http2.NewFramer(c, c)
				_ = f.WriteSettings()
				for {
					frame, err := f.ReadFrame()
					if err != nil {
						return
					}
					if last, ok := frame.(interface{ StreamEnded() bool }); ok && last.StreamEnded() && requests.Add(1) < 50 {
						stream := frame.Header().StreamID
						_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte("\x08\x03" + status), EndHeaders: true})
						_ = f.WriteRSTStream(stream, http2.ErrCodeProtocol)
					}
				}
			}
			url, base := serve(t, nil, func(s *http.Server) {
				s.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": speak}
			})
			rt := over(base, polite.Policy{Retry: polite.Retry{Attempts: 1}, Timeout: polite.Timeouts{Header: time.Second}})
			if _, err := fetch(rt, method, url, bytes.NewReader([]byte("pay"))); err == nil || requests.Load() != 2 {
				t.Errorf("%s after %s: the server saw %d requests and the error is %v, want 2 and an error", method, status, requests.Load(), err)
			}
			if method == http.MethodPost {
				requests.Store(0)
				if _, err := fetch(over(cloning(base), polite.Policy{}), method, url, nil); err == nil || requests.Load() != 16 {
					t.Errorf("after %s over a wrapped base: the server saw %d requests and the error is %v, want 16 and an error", status, requests.Load(), err)
				}
			}
		}
	}
}

func TestRetryLeavesASilentConnectionOverAnyBase(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(*http.Transport) http.RoundTripper{
		"net/http":         func(t *http.Transport) http.RoundTripper { return t },
		"cloning net/http": func(t *http.Transport) http.RoundTripper { return cloning(t) },
		"polite":           func(t *http.Transport) http.RoundTripper { return over(t, polite.Policy{}) },
		"x/net":            func(t *http.Transport) http.RoundTripper { return &http2.Transport{TLSClientConfig: t.TLSClientConfig} }, //nolint:staticcheck // deprecated, but users still have it as their base
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			type numberKey struct{}
			var conns, requests atomic.Int64
			url, base := serve(t, func(_ http.ResponseWriter, req *http.Request) {
				if requests.Add(1) > 1 && req.Context().Value(numberKey{}) == int64(1) {
					<-req.Context().Done()
				}
			}, func(s *http.Server) {
				s.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
					return context.WithValue(ctx, numberKey{}, conns.Add(1))
				}
			})
			rt := over(wrap(base), polite.Policy{Retry: polite.Retry{Attempts: 2}, Timeout: polite.Timeouts{Header: time.Second}})
			polite.Must(fetch(rt, http.MethodGet, url, nil))
			if _, err := fetch(rt, http.MethodGet, url, nil); err != nil || requests.Load() != 3 || conns.Load() != 2 {
				t.Errorf("%d requests on %d connections, error %v; want 3 on 2", requests.Load(), conns.Load(), err)
			}
		})
	}
}

func TestPoolWaitBehindAStalledHandshakeEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := &http.Transport{MaxConnsPerHost: 1, DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			t.Cleanup(func() { far.Close() })
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}}
		client := polite.Must(polite.Wrap(&http.Client{Transport: base, Timeout: 24 * time.Hour}, polite.Config{}))
		began := time.Now()
		if _, err := client.Get("https://stalled.test"); time.Since(began) > 2*time.Minute {
			t.Errorf("got %v after %v, want five Connect timeouts", err, time.Since(began))
		}
	})
}
