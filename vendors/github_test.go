package vendors_test

import (
	"testing"
	"time"

	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testvendor"
	"github.com/polite/polite/vendors"
)

const mutation = `{"query":"mutation { addStar }"}`

func TestGitHubGraphQLRefusalInA200WaitsForItsResetAlone(t *testing.T) {
	mock := testvendor.GitHub{Core: 100, GraphQL: 5}
	Play(t, vendors.GitHub(), mock.Handler(), func(r *Rig) {
		ann, done := as(r, "Authorization", "ann"), make(chan time.Duration)
		go func() { done <- ann.repeat(8, 8, "/graphql", mutation) }()
		time.Sleep(Sec)
		ann.wantPrompt("/repos/a/b", "", testvendor.RTT)
		as(r, "Authorization", "bob").wantPrompt("/graphql", mutation, testvendor.RTT)
		r.WantBetween("the mutations took", <-done, time.Minute, 68*Sec)
		wantRefusals(r, 3, 3)
	})
}

func TestGitHubSecondaryLimitHoldsItsTokenForAMinute(t *testing.T) {
	for _, path := range []string{"/repos/a/b/issues", "/graphql"} {
		mock := testvendor.GitHub{Core: 100, Search: 30, GraphQL: 100, Writes: 3}
		Play(t, vendors.GitHub(), mock.Handler(), func(r *Rig) {
			ann := as(r, "Authorization", "ann")
			ann.repeat(1, 3, path, mutation)
			defer ann.meanwhile(path, mutation)()
			as(r, "Authorization", "bob").wantPrompt(path, mutation, testvendor.RTT)
			r.WantBetween("her search took", ann.repeat(1, 1, "/search/code", ""), 59*Sec, 62*Sec)
			wantRefusals(r, 1, 1)
		})
	}
}

func TestGitHubKeepsTheRetryAfterOfA200(t *testing.T) {
	refusal := testvendor.JSON(200, `{"data":null,"errors":[{"type":"RATE_LIMIT","code":"graphql_rate_limit"}]}`, "Retry-After", "7")
	refusal.Header.Del("Date")
	Play(t, vendors.GitHub(), Script(refusal, OK), func(r *Rig) {
		r.WantBetween("the call took", as(r).repeat(1, 1, "/api/graphql", mutation), 7*Sec, 8*Sec)
	})
}

func TestGitHubRepeatsNothingThatMayHaveRun(t *testing.T) {
	for _, c := range []struct {
		status     int
		path, body string
	}{
		{403, "/repos/a/b/issues", `{"message":"Resource not accessible by integration"}`},
		{200, "/graphql", `{"data":{"first":{}},"errors":[{"type":"RATE_LIMITED"}]}`},
		{200, "/graphql", `{"errors":[{"type":"NOT_FOUND"}]}`},
		{200, "/repos/a/b/git/commits", `{"message":"Handle the secondary rate limit"}`},
	} {
		Play(t, vendors.GitHub(), Always(Status(c.status).With(c.body)), func(r *Rig) {
			as(r).wantFinal(c.path, mutation, c.status, c.body)
			as(r).wantFinal(c.path, mutation, c.status, c.body)
		})
	}
}
