package vendors

import (
	"net/http"

	"github.com/polite/polite"
)

// Discord returns a policy for Discord's API. A 429 holds only its route's bucket
// unless it is global, and for the fraction of a second that its body names.
func Discord() polite.Policy { return polite.Policy{Inspect: inspectDiscord} }

func inspectDiscord(resp *http.Response, s *polite.Signal) {
	if resp.StatusCode != http.StatusTooManyRequests {
		return
	}
	body := decode[struct {
		RetryAfter float64 `json:"retry_after"`
		Global     bool
	}](textOf(resp))
	if wait := seconds(body.RetryAfter); wait > 0 {
		s.Wait = wait
	}
	if body.Global || resp.Header.Get("X-Ratelimit-Global") == "true" || resp.Header.Get("X-Ratelimit-Scope") == "global" {
		s.Quotas = nil // with no bucket to blame, the token is held
		return
	}
	for i := range s.Quotas { // a limit that all bots share leaves room in the headers
		if q := &s.Quotas[i]; s.Wait > 0 {
			q.Remaining, q.Reset = 0, s.Wait
		}
	}
}
