package vendors

import (
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/polite/polite"
)

// OpenAI returns a policy for OpenAI's API. Each model has quotas, pauses and limits of its own, and each
// request has a Cost in "tokens". A 429 for lack of credit, or for a request that can never fit, is returned at once.
func OpenAI() polite.Policy {
	return polite.Policy{Inspect: inspectOpenAI, Key: openAIScope, Cost: openAICost}
}

func openAIScope(req *http.Request) string {
	return strings.TrimSpace(modelOf(req) + " " + req.Header.Get("Openai-Organization") + " " + req.Header.Get("Openai-Project"))
}

// openAICost is what OpenAI charges on arrival: the larger of the prompt and the longest answer.
func openAICost(req *http.Request) polite.Cost {
	tokens := promptTokens(req)
	readRequest(req, "json", func(body io.Reader) {
		most := decode[struct {
			Tokens     int64 `json:"max_tokens"`
			Completion int64 `json:"max_completion_tokens"`
			Output     int64 `json:"max_output_tokens"`
		}](body)
		tokens = max(tokens, most.Tokens, most.Completion, most.Output)
	})
	return polite.Cost{"tokens": tokens}
}

func inspectOpenAI(resp *http.Response, s *polite.Signal) {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return
	}
	e := decode[struct {
		Error struct{ Type, Code, Message string }
	}](textOf(resp)).Error
	unpaid := []string{
		"insufficient_quota", "credit_balance_exhausted",
		"organization_usage_limit_exceeded", "organization_spend_limit_exceeded", "project_spend_limit_exceeded",
	}
	switch {
	case slices.Contains(unpaid, e.Type), slices.Contains(unpaid, e.Code), strings.HasPrefix(e.Message, "Request too large"):
		s.Final, s.Cost = true, polite.Cost{"tokens": 0}
	case e.Code == "server_is_overloaded":
		s.Throttled, s.Unapplied = true, true
	}
}
