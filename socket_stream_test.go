package polite_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/polite/polite"
)

// directAndProxied runs a story with a polite client, and with a plain one behind a reverse proxy that is polite.
func directAndProxied(t *testing.T, p protocol, policy polite.Policy, h http.HandlerFunc, story func(*wire, *http.Client)) {
	t.Run("direct", func(t *testing.T) {
		w := overSocket(t, p, h)
		story(w, w.client(policy))
	})
	t.Run("proxied", func(t *testing.T) {
		w := overSocket(t, p, h).behindProxy(p, policy)
		story(w, &http.Client{Transport: w.base})
	})
}

func TestServerSentEventsArriveOneByOne(t *testing.T) {
	t.Parallel()
	onBothProtocols(t, func(t *testing.T, p protocol) {
		events := []string{"data: 1\n\n", "data: 2\n\n", "data: 3\n\n"}
		heard := make(chan struct{}, len(events))
		// Each event waits until the one before was heard, so any buffering would hang.
		serve := func(rw http.ResponseWriter, req *http.Request) {
			rw.Header().Set("Content-Type", "text/event-stream")
			for _, event := range events {
				flushText(rw, event)
				select {
				case <-heard:
				case <-req.Context().Done():
				}
			}
		}
		directAndProxied(t, p, polite.Policy{}, serve, func(w *wire, client *http.Client) {
			resp := w.open(client, w.get("/"))
			for _, event := range events {
				w.wantNext(resp.Body, event)
				heard <- struct{}{}
			}
			_, err := io.ReadAll(resp.Body)
			w.must(err)
		})
	})
}

func TestSparseEventsOutliveTheDefaultTimeouts(t *testing.T) {
	t.Parallel()
	overPipes(t, serveDots(12, 5*time.Minute), func(w *wire) {
		w.wantBody(w.client(polite.Policy{}), w.get("/"), "............")
	})
}

// serveUpgrade echoes on an upgraded connection, and says "bye" when the client has finished.
func serveUpgrade(rw http.ResponseWriter, _ *http.Request) {
	conn, buffered, err := http.NewResponseController(rw).Hijack()
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	_, _ = fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
	_, _ = io.Copy(conn, buffered.Reader)
	_, _ = fmt.Fprint(conn, "bye")
}

func (w *wire) upgrade(client *http.Client) io.ReadWriter {
	w.Helper()
	req := w.get("/")
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp := w.open(client, req)
	conn, writable := resp.Body.(io.ReadWriter)
	if resp.StatusCode != http.StatusSwitchingProtocols || !writable {
		w.Fatalf("got status %d and a body of type %T, want 101 and a writable one", resp.StatusCode, resp.Body)
	}
	return conn
}

func (w *wire) wantEcho(conn io.ReadWriter) {
	w.Helper()
	_, err := io.WriteString(conn, "ping")
	w.must(err)
	w.wantNext(conn, "ping")
}

// HTTP/2 has no 101.
func TestUpgradeIsWritableAndHoldsNoSlot(t *testing.T) {
	t.Parallel()
	for name, timeouts := range map[string]polite.Timeouts{"defaults": {}, "Attempt and Total": {Attempt: time.Minute, Total: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			policy := polite.Policy{Concurrency: 1, Timeout: timeouts}
			directAndProxied(t, http1, policy, serveUpgrade, func(w *wire, client *http.Client) {
				first, second := w.upgrade(client), w.upgrade(client)
				w.wantEcho(second)
				w.wantEcho(first)
				half, can := first.(interface{ CloseWrite() error })
				if !can {
					w.Fatalf("%T has no CloseWrite", first)
				}
				w.must(half.CloseWrite())
				w.wantNext(first, "bye")
			})
		})
	}
}

func TestUpgradeOutlivesEveryTimeoutOnASocket(t *testing.T) {
	t.Parallel()
	const limit = 1500 * ms // ample for the handshake, which the timeouts do cover
	policy := polite.Policy{Timeout: polite.Timeouts{Header: limit, Read: ms, Attempt: limit, Total: limit}}
	origin := overSocket(t, http1, serveUpgrade)
	front := origin.behindProxy(http1, policy)
	direct, proxied := origin.upgrade(origin.client(policy)), front.upgrade(&http.Client{Transport: front.base})
	time.Sleep(limit + 200*ms)
	origin.wantEcho(direct)
	front.wantEcho(proxied)
}

// behindProxy returns a reverse proxy for w, whose transport is polite.
func (w *wire) behindProxy(p protocol, policy polite.Policy) *wire {
	proxy := httputil.NewSingleHostReverseProxy(polite.Must(url.Parse(w.url)))
	proxy.Transport = w.client(policy).Transport
	return overSocket(w.T, p, proxy.ServeHTTP)
}
