package deadline

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
)

// maxSends is how often the base may send the request of one attempt. One resend
// gets past a connection that went stale; net/http would go on without limit.
const maxSends = 2

// maxRequests bounds all sends of a base that may make several requests for one, as for
// tokens and redirects. A resend after a 1xx response looks like such a request.
const maxRequests = 16

// errResend is the cause of an attempt that was stopped before a further send.
var errResend = errors.New("the server dropped the request on one connection after another")

// A tracer follows what the base does with a request, through httptrace. It
// moves the timer from phase to phase, and stops resends beyond the first.
type tracer struct {
	timer     *timer
	unwrapped *upload // stands in for a request body that is sent as it is
	uploads   bool    // the request has a wrapped body
	direct    bool    // the request goes straight to the base, so a second send is a resend
	once      bool    // HTTP/2 may not resend it at all; see Send
	bare      bool    // the base is an http.Transport, which makes no requests of its own

	mayPool atomic.Bool // the base acts as net/http does, so its dial will show
	pooling atomic.Bool // the timer is in that phase
	made    sync.Once
	trace   httptrace.ClientTrace

	mu        sync.Mutex
	progress  progress
	handshake *handshake // nil unless the dialer is from GuardHandshakes
}

// progress is how far the base got with a request.
type progress struct {
	conn    net.Conn // of the latest send
	sends   int16    // since the latest response, as a base may make several requests for one
	total   int16    // all sends
	asked   bool     // the base asked for a connection,
	got     bool     // and got one
	reused  bool     // conn had carried other requests
	stopped bool     // a further send was prevented
}

// multiplexed reports whether a request that the base wants to resend was on an
// HTTP/2 connection. Without TLS to ask, it goes by HTTP/1 resending only after a reused one.
func (p progress) multiplexed() bool {
	if conn, ok := p.conn.(*tls.Conn); ok {
		return conn.ConnectionState().NegotiatedProtocol == "h2"
	}
	return !p.reused
}

// hooks returns the trace for the base, joined with that of parent. It is made when first asked for.
func (t *tracer) hooks(parent context.Context) *httptrace.ClientTrace {
	outer := httptrace.ContextClientTrace(parent) // asked each time, so that an attempt above sees the dial too
	t.made.Do(func() {
		t.trace.GetConn, t.trace.GotConn = t.getConn, t.gotConn
		if !t.bare {
			t.trace.GotFirstResponseByte = t.gotAnswer
		}
		// A trace that the base adds hides the context from the dialer, but calls these.
		t.trace.ConnectStart = func(_, _ string) { t.dialing() }
		t.trace.TLSHandshakeStart = t.handshakeStart
		t.trace.TLSHandshakeDone = func(tls.ConnectionState, error) { t.currentHandshake().done() }
		if t.uploads {
			t.trace.WroteRequest = func(httptrace.WroteRequestInfo) { t.timer.uploadEnded(nil) }
		}
		if u := t.unwrapped; u != nil {
			t.trace.WroteHeaders = func() { u.beginRead() }
			t.trace.WroteRequest = func(httptrace.WroteRequestInfo) { u.endRead(nil) }
		}
		if outer != nil {
			httptrace.WithClientTrace(parent, &t.trace) // which adds the parent's hooks to ours
		}
	})
	return &t.trace
}

func (t *tracer) getConn(string) {
	switch {
	case !t.maySend(nil):
	case t.mayPool.Load():
		t.timer.enter(pooling)
		t.pooling.Store(true)
	default:
		t.timer.enter(connecting)
	}
}

// dialing notes that the wait for the pool, if there was one, is over.
func (t *tracer) dialing() {
	if t.pooling.Load() && t.pooling.Swap(false) {
		t.timer.advance(pooling, connecting)
	}
}

func (t *tracer) gotConn(info httptrace.GotConnInfo) {
	t.pooling.Store(false)
	if t.maySend(&info) {
		t.timer.gotConnection()
	} else if info.Conn != nil {
		// HTTP/2 heeds the cancellation before it writes. HTTP/1 does not, but has
		// the connection to itself, and has not flushed the headers when this runs.
		t.trace.WroteHeaders = func() { _ = info.Conn.Close() }
	}
}

// maySend counts a send on got, or with nil the wish for one. It cancels the attempt if that is one too many.
func (t *tracer) maySend(got *httptrace.GotConnInfo) bool {
	t.mu.Lock()
	p := &t.progress
	p.asked = true
	if t.direct && (p.sends >= maxSends || p.total >= maxRequests || p.sends > 0 && t.once && p.multiplexed()) {
		p.stopped = true
	} else if got != nil {
		p.conn, p.reused, p.got = got.Conn, got.Reused, true
		p.sends++
		p.total++
	}
	stopped := p.stopped
	t.mu.Unlock()
	if stopped {
		t.timer.cancel(errResend)
	}
	return !stopped
}

func (t *tracer) gotAnswer() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.sends = 0
}

func (t *tracer) soFar() progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress
}

func (t *tracer) hasConnected() bool { return t.soFar().got }

// dialed notes a socket that was opened for the attempt.
func (t *tracer) dialed(conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.handshake == nil {
		t.handshake = new(handshake)
	}
	t.handshake.use(conn)
}

func (t *tracer) currentHandshake() *handshake {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.handshake
}

func (t *tracer) handshakeStart() {
	t.dialing()
	t.currentHandshake().start(t.timer)
}
