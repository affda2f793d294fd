package deadline

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/verdict"
)

// Send makes one attempt on base. With a response, the caller goes on to
// [Attempt.Respond]. With an error, the outcome says what it means.
func Send(base http.RoundTripper, req *http.Request, o Options) (*Attempt, *http.Response, verdict.Outcome, error) {
	a := begin(req, o, true)
	// HTTP/2 resends after a GOAWAY or REFUSED_STREAM, which prove that the request
	// was not processed, and after a PROTOCOL_ERROR, which does not. It tells which
	// only when it cannot resend. So where that matters, the resend is made here.
	a.ctx.tracer.once = !o.Idempotent && !verdict.IsIdempotent(req) && verdict.CanRewind(req)
	resp, err := a.send(base)
	if err == nil {
		return a, resp, verdict.Outcome{}, nil
	}
	if p := a.ctx.tracer.soFar(); p.stopped && p.sends < maxSends && p.total < maxRequests {
		if last, ok := lastCopy(a, req); ok {
			a = begin(last, o, true)
			a.body.req, a.ctx.tracer.once = req, true
			if resp, err = a.send(base); err == nil {
				return a, resp, verdict.Outcome{}, nil
			}
		}
	}
	outcome, err := a.explain(base, err)
	return a, nil, outcome, err
}

// lastCopy returns req with a body that net/http cannot rewind.
func lastCopy(a *Attempt, req *http.Request) (*http.Request, bool) {
	last := *req
	last.Body, last.GetBody = io.NopCloser(strings.NewReader("")), nil
	if !verdict.HasBody(req) {
		return &last, true
	}
	var err error
	last.Body, err = a.Rewind(req.Context(), req)
	return &last, err == nil
}

// retireConnection makes HTTP/2 send no new request on conn, and close it once
// those on it have ended. Closing it here would cut them, and it may be healthy.
//
// net/http does that for a request that says "Connection: close", before it checks
// the headers. A probe then fails that check, and so nothing is sent.
func retireConnection(pool *Pool, base http.RoundTripper, req *http.Request, conn net.Conn) {
	if last := pool.retired.Load(); !reflect.ValueOf(conn).Comparable() || last != nil && *last == conn {
		return
	}
	// x/net's transport gives such a request a connection of its own, so the probe says "close" only
	// once it has conn. A base that copies headers misses that, and has to be told from the start.
	met, err := probe(base, req, conn, "keep-alive")
	if met && (err == nil || !strings.Contains(err.Error(), `"close"`)) {
		met, _ = probe(base, req, conn, "close")
	}
	if met {
		pool.retired.Store(&conn)
	}
}

// probe gives base a request that cannot be sent, and reports whether it was given conn.
// Its Connection header is as given at first, and "close" from then on.
func probe(base http.RoundTripper, req *http.Request, conn net.Conn, connection string) (bool, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(req.Context()), time.Second)
	defer cancel()
	values := []string{connection, connection} // two are invalid
	unsendable := &http.Request{
		Method: http.MethodHead, URL: req.URL, Host: req.Host, Header: http.Header{"Connection": values},
		ContentLength: 1, // without a body, so that HTTP/1 cannot send it either
	}
	var met atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if got.Conn == conn {
			values[0] = "close"
			met.Store(true)
		} else if got.Reused { // one that was dialed for the probe alone would stay open if it were cancelled
			cancel()
		}
	}}
	resp, err := base.RoundTrip(unsendable.WithContext(httptrace.WithClientTrace(untraced{ctx}, trace)))
	if err == nil && resp != nil && resp.Body != nil {
		_ = resp.Body.Close()
	}
	return met.Load(), err
}

// untraced is a context without the caller's trace.
type untraced struct{ context.Context }

func (c untraced) Value(key any) any {
	if key == traceKey {
		return nil
	}
	return c.Context.Value(key)
}
