package testvendor

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/polite/polite/internal/testserver"
)

// GitHub counts core, search and GraphQL apart for each token, in windows of a minute.
type GitHub struct {
	Core, Search, GraphQL int
	// Writes is the secondary limit on a token's POSTs in a minute, or zero. Only a message names it.
	Writes int
}

// Handler returns a new server's handler.
func (g GitHub) Handler() testserver.Handler {
	counts := windows{}
	return func(h testserver.Hit) testserver.Reply {
		token, resource, limit := h.Header.Get("Authorization"), "core", g.Core
		if strings.HasPrefix(h.Path, "/search/") {
			resource, limit = "search", g.Search
		} else if h.Path == "/graphql" {
			resource, limit = "graphql", g.GraphQL
		}
		left, reset := counts.take(token+resource, h.At, limit, time.Minute)
		status, body := http.StatusOK, `{"data":{}}`
		refuse := func(kind, message string) {
			if status, body = http.StatusForbidden, fmt.Sprintf(`{"message":%q}`, message); resource == "graphql" {
				status, body = http.StatusOK, fmt.Sprintf(`{"errors":[{"type":%q,"message":%q}]}`, kind, message)
			}
		}
		if left < 0 {
			refuse("RATE_LIMITED", "API rate limit exceeded for user ID 1.")
		} else if g.Writes > 0 && h.Method == http.MethodPost {
			if writes, _ := counts.take(token+"writes", h.At, g.Writes, time.Minute); writes < 0 {
				refuse("", "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.")
			}
		}
		return JSON(status, body, "X-RateLimit-Resource", resource, "X-RateLimit-Limit", fmt.Sprint(limit),
			"X-RateLimit-Remaining", fmt.Sprint(max(left, 0)), "X-RateLimit-Reset", fmt.Sprint(time.Now().Add(reset+time.Second-1).Unix()))
	}
}
