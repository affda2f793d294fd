package soak

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite"
)

const (
	callHeader    = "Soak-Call"
	attemptHeader = "Soak-Attempt"

	phaseTimeout = time.Second // the shortest timeout of all
	totalTimeout = 3 * time.Second
)

// A call is one request of a worker's. The server reads it too, through its attempts.
type call struct {
	id      string
	host    *host
	ctx     context.Context
	cutoff  time.Time // Timeout.Total ends it no sooner; zero if it has none
	applied atomic.Int32

	ready   time.Time // the next attempt cannot have had its turn earlier
	latest  *attempt
	sending bool // polite has yet to report the latest attempt
}

type callKey struct{}

// An attempt is one request from polite to its base.
type attempt struct {
	call        *call
	ctx         context.Context
	ready, left time.Time // its turn came between these
	ended       atomic.Bool
	resend      bool // polite makes the one resend of a POST itself

	// Guarded by the host's lock.
	arrivals  int
	waitUntil time.Time // if the server throttled it
}

// wanted reports whether the client has yet to give a up, so that a must have a slot.
func (a *attempt) wanted() bool {
	c := a.call
	return !a.ended.Load() && a.ctx.Err() == nil && c.ctx.Err() == nil && (c.cutoff.IsZero() || time.Now().Before(c.cutoff))
}

// work makes calls until the time is up.
func (s *soak) work(until time.Time) {
	for time.Now().Before(until) && !s.t.Failed() {
		time.Sleep(rand.N(500 * time.Millisecond))
		s.count("calls: " + s.call(s.hosts[rand.N(len(s.hosts))]))
	}
}

// call makes one call of a random kind, and returns how it ended.
func (s *soak) call(h *host) string {
	began := time.Now()
	c := &call{id: s.newID(), host: h, ready: began}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), callKey{}, c))
	defer cancel()
	switch rand.N(10) {
	case 0, 1:
		defer time.AfterFunc(rand.N(2*time.Second), cancel).Stop()
	case 2:
		ctx, cancel = context.WithTimeout(ctx, rand.N(3*time.Second))
		defer cancel()
	case 3:
		c.cutoff = began.Add(totalTimeout)
		ctx = polite.WithOverride(ctx, polite.Override{Timeout: polite.Timeouts{Total: totalTimeout}})
	}
	c.ctx = ctx

	method, upload := http.MethodGet, io.Reader(nil)
	switch rand.N(8) {
	case 0, 1:
		method, upload = http.MethodPost, strings.NewReader(c.id)
	case 2:
		method, upload = http.MethodPost, io.MultiReader(strings.NewReader(c.id)) // cannot be rewound
	case 3:
		method, upload = http.MethodPut, strings.NewReader(strings.Repeat(c.id, 10_000))
	}
	req := polite.Must(http.NewRequestWithContext(ctx, method, h.server.URL, upload))
	req.Header.Set(callHeader, c.id)

	resp, err := s.transport.Client().Do(req)
	if err != nil {
		return c.failure(err)
	}
	if method == http.MethodPost && resp.StatusCode == http.StatusOK && c.applied.Load() == 0 {
		h.errorf("a POST got a 200 and was never applied")
	}
	if rand.N(20) == 0 {
		return "body left to the context"
	}
	defer resp.Body.Close()
	if rand.N(20) == 0 {
		return "body closed unread"
	}
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return c.failure(err)
	}
	if want := strings.Repeat(c.id, pieces); string(body) != want && ctx.Err() == nil {
		h.errorf("the body is %q, want %q", body, want)
	}
	return "status " + strconv.Itoa(resp.StatusCode)
}

func (c *call) failure(err error) string {
	switch _, ours := errors.AsType[*polite.Error](err); {
	case errors.Is(err, polite.ErrTimeout):
		return "timed out"
	case c.ctx.Err() != nil:
		return "cancelled"
	case ours:
		return "refused"
	}
	return "network error"
}

// onEvent hears of an attempt after all layers have, and before the next one queues.
func (s *soak) onEvent(ctx context.Context, e polite.Event) {
	c, _ := ctx.Value(callKey{}).(*call)
	if e.Kind != polite.EventAttempt {
		return
	}
	if e.Status == http.StatusTooManyRequests {
		c.host.heardThrottle(c.latest)
	}
	c.ready, c.sending = time.Now(), false
}

// RoundTrip makes s the base transport, which labels each attempt for the server.
func (s *soak) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodHead { // it retires a connection; unlabelled, it fails the test if it arrives
		s.count("probes that retire a connection")
		return s.base.RoundTrip(req)
	}
	ctx := req.Context()
	c, _ := ctx.Value(callKey{}).(*call)
	a, id := &attempt{call: c, ctx: ctx, ready: c.ready, left: time.Now()}, s.newID()
	if a.resend = c.sending; a.resend {
		a.arrivals = 1
	}
	c.latest, c.sending = a, true
	c.host.expect(id, a)
	req = req.Clone(ctx)
	req.Header.Set(attemptHeader, id)

	resp, err := s.base.RoundTrip(req)
	if err != nil {
		a.end()
		return nil, err
	}
	resp.Body = &attemptBody{resp.Body, a}
	return resp, nil
}

// end also catches a timer that has cut the wrong attempt.
func (a *attempt) end() {
	a.ended.Store(true)
	if cause := context.Cause(a.ctx); errors.Is(cause, polite.ErrTimeout) && time.Since(a.ready) < phaseTimeout {
		if cutoff := a.call.cutoff; cutoff.IsZero() || time.Now().Before(cutoff) {
			a.call.host.errorf("after only %v: %v", time.Since(a.ready), cause)
		}
	}
}

type attemptBody struct {
	io.ReadCloser
	attempt *attempt
}

func (b *attemptBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.attempt.end()
	}
	return n, err
}

func (b *attemptBody) Close() error {
	b.attempt.end()
	return b.ReadCloser.Close()
}

// dial counts the client's open connections.
func (s *soak) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s.count("connections")
	s.clientConns.Add(1)
	return &countedConn{conn, sync.OnceFunc(func() { s.clientConns.Add(-1) })}, nil
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
