package polite

import (
	"net/http"
	"time"
)

// HTTP/2 pings find a dead connection, which would otherwise swallow every retry.
const (
	pingAfter   = 30 * time.Second
	pingTimeout = 15 * time.Second
)

// maxPool bounds the idle connections kept for one host.
const maxPool = 10_000

// A defaultBase stands for a nil base. It is a tuned clone of
// http.DefaultTransport, or that variable itself while a test has replaced it.
type defaultBase struct {
	original *http.Transport
	clone    *http.Transport
}

func newDefaultBase(policies []Policy) http.RoundTripper {
	original, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return nil // the router then looks at the variable for each call
	}
	t := original.Clone()
	for _, p := range policies {
		// The stock pool keeps two connections a host, and closes the rest after one use.
		if p.Concurrency == Off {
			p.Concurrency = maxPool
		}
		t.MaxIdleConnsPerHost = max(t.MaxIdleConnsPerHost, min(p.Concurrency, maxPool))
		// The base's own limit must not undercut Timeout.Connect.
		if p.Timeout.Connect == Off {
			t.TLSHandshakeTimeout = 0
		} else if t.TLSHandshakeTimeout > 0 {
			t.TLSHandshakeTimeout = max(t.TLSHandshakeTimeout, p.Timeout.Connect+time.Second)
		}
	}
	if t.MaxIdleConns > 0 {
		t.MaxIdleConns = max(t.MaxIdleConns, 4*t.MaxIdleConnsPerHost)
	}
	if t.HTTP2 == nil {
		t.HTTP2 = new(http.HTTP2Config)
	}
	if t.HTTP2.SendPingTimeout == 0 {
		t.HTTP2.SendPingTimeout, t.HTTP2.PingTimeout = pingAfter, pingTimeout
	}
	return &defaultBase{original, t}
}

func (b *defaultBase) current() http.RoundTripper {
	if http.DefaultTransport != http.RoundTripper(b.original) {
		return http.DefaultTransport
	}
	return b.clone
}

func (b *defaultBase) RoundTrip(req *http.Request) (*http.Response, error) {
	return b.current().RoundTrip(req)
}

func (b *defaultBase) CloseIdleConnections() { b.clone.CloseIdleConnections() }
