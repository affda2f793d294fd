// Package rivals builds polite and its alternatives from the same settings, so
// that they can be measured side by side.
//
// All make 5 attempts. The alternatives obey Retry-After, otherwise back off
// from 1 s to 30 s, and return the last response when they give up. Where they
// have the parts, they wait for a slot, then for a token, and only then ask the
// breaker, so that calls which queued before it opened are stopped too. The
// breaker opens for 30 s after 5 failures in a row, and an attempt has a minute.
package rivals

import (
	"net/http"
	"time"

	"github.com/polite/polite"
)

const (
	attempts       = 5
	baseDelay      = time.Second
	maxDelay       = 30 * time.Second
	failures       = 5
	cooldown       = 30 * time.Second
	attemptTimeout = time.Minute
)

// Settings are the limits that a client is told of. Zero means none.
type Settings struct {
	Rate               float64 // attempts a second
	Burst, Concurrency int
	// SharedPause has ByHand and Failsafe hold all calls for the Retry-After seconds of a 429.
	SharedPause bool
}

// Polite returns polite with its defaults, apart from s. It panics if s is invalid.
func Polite(base http.RoundTripper, s Settings) http.RoundTripper {
	p := polite.Policy{
		Rate: polite.Rate(s.Rate), Burst: s.Burst, Concurrency: s.Concurrency,
		Retry: polite.Retry{Attempts: attempts},
	}
	if s.Concurrency == 0 {
		p.Concurrency = polite.Off
	}
	return polite.Must(polite.NewTransport(base, polite.Config{Default: p}))
}
