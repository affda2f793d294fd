package polite

import (
	"net/http"
	"time"

	"github.com/polite/polite/internal/deadline"
)

// HTTP/2 pings find a dead connection, which would otherwise swallow every retry.
const (
	pingAfter   = 30 * time.Second
	pingTimeout = 15 * time.Second
)

// maxPool bounds the idle connections kept for one host.
const maxPool = 10_000

// defaultBase returns what a nil base stands for. It reads http.DefaultTransport
// once, so that a program can go on to put the polite transport there.
func defaultBase(policies []Policy) http.RoundTripper {
	original, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport // a test has replaced it
	}
	t := original.Clone()
	for _, p := range policies {
		// The stock pool keeps two connections a host, and closes the rest after one use.
		if p.Concurrency == Off {
			p.Concurrency = maxPool
		}
		t.MaxIdleConnsPerHost = max(t.MaxIdleConnsPerHost, min(p.Concurrency, maxPool))
	}
	deadline.GuardHandshakes(t) // the base's own limit must not undercut Timeout.Connect
	if t.MaxIdleConns > 0 {
		t.MaxIdleConns = max(t.MaxIdleConns, 4*t.MaxIdleConnsPerHost)
	}
	if t.HTTP2 == nil {
		t.HTTP2 = new(http.HTTP2Config)
	}
	if t.HTTP2.SendPingTimeout == 0 {
		t.HTTP2.SendPingTimeout, t.HTTP2.PingTimeout = pingAfter, pingTimeout
	}
	return t
}
