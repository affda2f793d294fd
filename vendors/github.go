package vendors

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite"
)

// GitHub returns a policy for GitHub's REST and GraphQL APIs. It finds the secondary limits that
// only a message names, and the GraphQL refusals that come as a 200, and repeats those requests.
func GitHub() polite.Policy { return polite.Policy{Inspect: inspectGitHub} }

type gitHubError struct{ Type, Message string }

func (e gitHubError) isRateLimit() bool {
	message := strings.ToLower(e.Message)
	return strings.HasPrefix(e.Type, "RATE_LIMIT") || strings.Contains(message, "secondary rate limit") || strings.Contains(message, "abuse detection")
}

func inspectGitHub(resp *http.Response, s *polite.Signal) {
	refused := resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusTooManyRequests
	if !refused && (resp.StatusCode != http.StatusOK || !strings.HasSuffix(pathOf(resp), "/graphql")) {
		return
	}
	body := decode[struct {
		gitHubError
		Data   json.RawMessage
		Errors []gitHubError
	}](textOf(resp))
	named := slices.ContainsFunc(append(body.Errors, body.gitHubError), gitHubError.isRateLimit)
	if !s.Throttled && (!named || !noData(body.Data)) {
		return
	}
	s.Throttled, s.Unapplied, s.Wait = true, true, max(s.Wait, retryAfter(resp))
	if s.Wait == 0 && !slices.ContainsFunc(s.Quotas, func(q polite.Quota) bool { return q.Remaining == 0 }) {
		s.Wait = time.Minute // GitHub asks for this where it names neither a wait nor a reset
	}
}
