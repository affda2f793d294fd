package deadline_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// directAndProxied runs a story with a polite client, and with a plain one behind a reverse proxy that is polite.
func directAndProxied(t *testing.T, p Protocol, policy polite.Policy, h http.HandlerFunc, story func(*Wire, *http.Client)) {
	t.Run("direct", func(t *testing.T) {
		w := OverSocket(t, p, h)
		story(w, w.Client(policy))
	})
	t.Run("proxied", func(t *testing.T) {
		w := OverSocket(t, p, h).BehindProxy(p, policy)
		story(w, &http.Client{Transport: w.Base})
	})
}

func TestServerSentEventsArriveOneByOne(t *testing.T) {
	t.Parallel()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		events := []string{"data: 1\n\n", "data: 2\n\n", "data: 3\n\n"}
		heard := make(chan struct{}, len(events))
		// Each event waits until the one before was heard, so any buffering would hang.
		serve := func(rw http.ResponseWriter, req *http.Request) {
			rw.Header().Set("Content-Type", "text/event-stream")
			for _, event := range events {
				FlushText(rw, event)
				select {
				case <-heard:
				case <-req.Context().Done():
				}
			}
		}
		directAndProxied(t, p, polite.Policy{}, serve, func(w *Wire, client *http.Client) {
			resp := w.Open(client, w.Get("/"))
			for _, event := range events {
				w.WantNext(resp.Body, event)
				heard <- struct{}{}
			}
			_, err := io.ReadAll(resp.Body)
			w.Must(err)
		})
	})
}

func TestSparseEventsOutliveTheDefaultTimeouts(t *testing.T) {
	t.Parallel()
	OverPipes(t, ServeDots(12, 5*time.Minute), func(w *Wire) {
		w.WantBody(w.Client(polite.Policy{}), w.Get("/"), "............")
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

// HTTP/2 has no 101.
func TestUpgradeIsWritableAndHoldsNoSlot(t *testing.T) {
	t.Parallel()
	for name, timeouts := range map[string]polite.Timeouts{"defaults": {}, "Attempt and Total": {Attempt: time.Minute, Total: time.Minute}} {
		t.Run(name, func(t *testing.T) {
			policy := polite.Policy{Concurrency: 1, Timeout: timeouts}
			directAndProxied(t, HTTP1, policy, serveUpgrade, func(w *Wire, client *http.Client) {
				first, second := w.Upgrade(client), w.Upgrade(client)
				w.WantEcho(second)
				w.WantEcho(first)
				half, can := first.(interface{ CloseWrite() error })
				if !can {
					w.Fatalf("%T has no CloseWrite", first)
				}
				w.Must(half.CloseWrite())
				w.WantNext(first, "bye")
			})
		})
	}
}

func TestUpgradeOutlivesEveryTimeoutOnASocket(t *testing.T) {
	t.Parallel()
	const limit = 1500 * Ms // ample for the handshake, which the timeouts do cover
	policy := polite.Policy{Timeout: polite.Timeouts{Header: limit, Read: Ms, Attempt: limit, Total: limit}}
	origin := OverSocket(t, HTTP1, serveUpgrade)
	front := origin.BehindProxy(HTTP1, policy)
	direct, proxied := origin.Upgrade(origin.Client(policy)), front.Upgrade(&http.Client{Transport: front.Base})
	time.Sleep(limit + 200*Ms)
	origin.WantEcho(direct)
	front.WantEcho(proxied)
}
