// Package hint reads what a response says about pacing.
//
// It runs on every response, so it indexes headers by their canonical names
// and allocates nothing when they are absent. An unreadable value counts as
// absent.
package hint

import (
	"net/http"
	"time"

	"github.com/polite/polite/internal/httpdate"
)

// waitHeaders is in order of precedence. Milliseconds come first, since a
// server that sends both has rounded its Retry-After.
var waitHeaders = [...]struct {
	name   string
	millis bool
}{
	{"Retry-After-Ms", true},
	{"X-Ms-Retry-After-Ms", true},
	{"X-Amz-Retry-After", true},
	{"Retry-After", false},
	{"X-Retry-After", false},
}

// Wait returns the wait that a response received at now asks for, between 0
// and [httpdate.MaxWait]. The first readable one of Retry-After and its kin
// decides, and the longest of its values wins. Below status 300 there is no
// wait: there the header is the polling interval of one job.
func Wait(status int, h http.Header, now time.Time) (wait time.Duration, ok bool) {
	if status < http.StatusMultipleChoices {
		return 0, false
	}
	for _, header := range waitHeaders {
		lines := h[header.name]
		if len(lines) == 0 {
			continue
		}
		read := httpdate.Millis
		if !header.millis {
			ref := serverTime(h, now)
			read = func(line string) (time.Duration, bool) { return httpdate.RetryAfter(line, ref) }
		}
		for _, line := range lines {
			if d, readable := read(line); readable {
				wait, ok = max(wait, d), true
			}
		}
		if ok {
			return wait, true
		}
	}
	return 0, false
}

// serverTime is the response's Date, or now without a readable one. Measuring
// the server's instants by its own clock cancels any skew between the two.
func serverTime(h http.Header, now time.Time) time.Time {
	if lines := h["Date"]; len(lines) > 0 {
		if date, ok := httpdate.Parse(lines[0], now); ok {
			return date
		}
	}
	return now
}

// ShouldRetry returns the server's own verdict, from X-Should-Retry or
// Stripe-Should-Retry. Only exactly "true" and "false" count, and false wins.
func ShouldRetry(h http.Header) (retry, ok bool) {
	for _, name := range [...]string{"X-Should-Retry", "Stripe-Should-Retry"} {
		for _, line := range h[name] {
			switch line {
			case "false":
				return false, true
			case "true":
				retry, ok = true, true
			}
		}
	}
	return retry, ok
}
