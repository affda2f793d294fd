package vendors

import (
	"bufio"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite"
)

// Google returns a policy for Google's APIs. A 403 that names a rate limit is a throttle, the wait
// in an error's details is kept, and a spent daily quota is returned at once. Each Gemini model has pauses and limits of its own.
func Google() polite.Policy { return polite.Policy{Inspect: inspectGoogle, Key: googleModel} }

// googleModel returns the model in a path such as /v1/models/NAME:generateContent.
func googleModel(req *http.Request) string {
	_, rest, _ := strings.Cut(req.URL.Path, "/models/")
	if model, _, isCall := strings.Cut(rest, ":"); isCall {
		return model
	}
	return ""
}

type googleError struct {
	Errors  []struct{ Reason string } // of the older APIs
	Details []struct {
		Reason, RetryDelay string
		Violations         []struct{ QuotaID string }
		Metadata           struct {
			Limit string `json:"quota_limit"`
		}
	}
}

func inspectGoogle(resp *http.Response, s *polite.Signal) {
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return
	}
	text := bufio.NewReader(textOf(resp))
	if first, _ := text.Peek(1); string(first) == "[" { // a streaming method puts its error in an array
		_, _ = text.Discard(1)
	}
	e := decode[struct{ Error googleError }](text).Error
	var names []string // of reasons and quotas
	for _, old := range e.Errors {
		names = append(names, old.Reason)
	}
	for _, d := range e.Details {
		names = append(names, d.Reason, d.Metadata.Limit)
		for _, v := range d.Violations {
			names = append(names, v.QuotaID)
		}
		delay, _ := time.ParseDuration(d.RetryDelay)
		s.Wait = max(s.Wait, delay)
	}
	s.Final = slices.ContainsFunc(names, func(name string) bool {
		return strings.Contains(name, "PerDay") || name == "dailyLimitExceeded" || name == "storageQuotaExceeded"
	})
	s.Throttled = s.Throttled || slices.ContainsFunc(names, func(name string) bool {
		return name == "rateLimitExceeded" || name == "userRateLimitExceeded" || name == "RATE_LIMIT_EXCEEDED"
	})
}
