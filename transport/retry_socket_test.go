package transport_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
)

// dropFirst takes in the first request that has a body, drops its connection, and echoes all others.
func dropFirst() http.HandlerFunc {
	var dropped atomic.Bool
	return func(rw http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet || dropped.Swap(true) {
			ServeEcho(rw, req)
			return
		}
		_, _ = io.Copy(io.Discard, req.Body)
		req.Context().Value(ServerConnKey{}).(net.Conn).Close()
	}
}

func TestPostWhoseConnectionDropsIsAppliedOnce(t *testing.T) {
	t.Parallel()
	for name, earlier := range map[string]int64{"fresh": 0, "reused": 1} {
		for _, body := range []string{"", "pay", strings.Repeat("pay", 50_000)} {
			t.Run(fmt.Sprintf("%s/%d bytes", name, len(body)), func(t *testing.T) {
				OnBothProtocols(t, func(t *testing.T, p Protocol) {
					w := OverSocket(t, p, dropFirst())
					client := w.Client(polite.Policy{})
					for range earlier {
						w.WantBody(client, w.Get("/"), "")
					}
					if _, err := FetchAll(client, w.Post(strings.NewReader(body))); err == nil {
						t.Error("the call succeeded, want the error of the dropped connection")
					}
					w.WantSeen(earlier+1, 1)
				})
			})
		}
	}
}

func TestPutWhoseConnectionDropsIsSentAgainWhole(t *testing.T) {
	t.Parallel()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		w := OverSocket(t, p, dropFirst())
		body := strings.Repeat("put", 50_000)
		w.WantBody(w.Client(polite.Policy{}), w.Request(http.MethodPut, "/", strings.NewReader(body)), body)
		w.WantSeen(2, 2)
	})
}

func TestPostWhoseDialIsRefusedIsRetried(t *testing.T) {
	t.Parallel()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		w := OverSocket(t, p, ServeEcho)
		// The near end of a connection is a port that refuses, and that no other test can take.
		held, err := net.Dial("tcp", w.LoopbackListener().Addr().String())
		w.Must(err)
		defer held.Close()
		var dials atomic.Int64
		w.Base.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if dials.Add(1) <= 2 {
				addr = held.LocalAddr().String()
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
		w.WantBody(w.Client(polite.Policy{}), w.Post(strings.NewReader("pay")), "pay")
		w.WantSeen(1, 1)
	})
}

// Not parallel, since it measures the heap of the whole process.
func TestGibibyteUploadRunsInConstantMemory(t *testing.T) {
	const steps, allowed = 4, 16 << 20
	size := int64(1 << 30)
	if testprog.IsRace() {
		size = 64 << 20 // the race detector takes half a minute over a gibibyte
	}
	before := HeapInUse()
	OnBothProtocols(t, func(t *testing.T, p Protocol) {
		w := OverSocket(t, p, func(rw http.ResponseWriter, req *http.Request) {
			var total int64
			for range steps {
				n, _ := io.CopyN(io.Discard, req.Body, size/steps)
				total += n
				if grown := HeapInUse() - before; grown > allowed {
					t.Errorf("after %d MiB the heap has grown by %d MiB", total>>20, grown>>20)
				}
			}
			_, _ = fmt.Fprint(rw, total)
		})
		// A PUT, since that is what a retrier would be tempted to buffer. No deadline, since speed is not the point.
		req := w.Request(http.MethodPut, "/", io.LimitReader(Endless, size)).WithContext(t.Context())
		w.WantBody(w.Client(polite.Policy{}), req, fmt.Sprint(size))
		w.WantSeen(1, 1)
	})
}
