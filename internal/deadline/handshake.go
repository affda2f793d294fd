package deadline

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// handshakeGrace is how long a TLS handshake may run although its attempt is
// over, as net/http's stock limit allows: the pool can still use the connection.
const handshakeGrace = 10 * time.Second

// GuardHandshakes replaces t's one limit on TLS handshakes by one for each
// attempt: a handshake may take as long as its attempt waits for it. net/http
// does not end a dial with its request, so a stalled socket would otherwise stay.
func GuardHandshakes(t *http.Transport) {
	dial := t.DialContext
	if dial == nil {
		if t.Dial != nil { //nolint:staticcheck // net/http still uses it, and gives it no context
			return
		}
		dial = new(net.Dialer).DialContext
	}
	t.TLSHandshakeTimeout = 0
	t.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if tracer, ok := ctx.Value(tracerKey{}).(*tracer); ok && err == nil {
			tracer.dialed(conn)
		}
		return conn, err
	}
}

// endStalledDials ends the dials that no request waits for, if base would let them fill
// its pool for good. A retry would wait behind them, and that wait has no limit.
func endStalledDials(base http.RoundTripper) {
	if t, ok := base.(*http.Transport); ok && t.MaxConnsPerHost > 0 && t.TLSHandshakeTimeout == 0 {
		t.CloseIdleConnections()
	}
}

// A handshake closes an attempt's socket if TLS stalls on it. A nil one does nothing.
type handshake struct {
	mu    sync.Mutex
	conn  net.Conn
	alarm *time.Timer // not nil while TLS is under way
}

func (h *handshake) use(conn net.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conn = conn
}

func (h *handshake) start(attempt *timer) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// The hooks do not name their socket. Should an attempt have two under way, the end of either spares both.
	conn := h.conn
	var alarm *time.Timer
	alarm = time.AfterFunc(handshakeGrace, func() {
		h.mu.Lock()
		stalled := h.alarm == alarm
		waiting := stalled && attempt.isConnecting()
		if waiting {
			alarm.Reset(time.Second)
		}
		h.mu.Unlock()
		if stalled && !waiting {
			_ = conn.Close()
		}
	})
	h.alarm = alarm
}

func (h *handshake) done() {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.alarm != nil {
		h.alarm.Stop()
		h.alarm = nil
	}
}
