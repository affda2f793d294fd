package vendors

import (
	"net/http"
	"strings"

	"github.com/polite/polite"
)

// Anthropic returns a policy for Anthropic's API. Each model has quotas, pauses and limits of its own. Each request has
// a Cost in "input-tokens", "output-tokens" and "tokens", which the usage in an answer that is no stream corrects.
// A 529 is a throttle, and a 429 for a spend limit is returned at once.
func Anthropic() polite.Policy {
	return polite.Policy{Inspect: inspectAnthropic, Key: modelOf, Cost: anthropicEstimate}
}

const statusOverloaded = 529

// anthropicEstimate leaves out max_tokens, since output is counted as it is produced.
func anthropicEstimate(req *http.Request) polite.Cost { return anthropicCost(promptTokens(req), 0) }

func anthropicCost(input, output int64) polite.Cost {
	return polite.Cost{"input-tokens": input, "output-tokens": output, "tokens": input + output}
}

type anthropicBody struct {
	Usage *struct {
		Input   int64 `json:"input_tokens"`
		Written int64 `json:"cache_creation_input_tokens"` // reads from the cache are free
		Output  int64 `json:"output_tokens"`
	}
	Error struct {
		Details struct {
			Code string `json:"error_code"`
		}
	}
}

func inspectAnthropic(resp *http.Response, s *polite.Signal) {
	switch {
	case resp.StatusCode == statusOverloaded:
		s.Throttled, s.Unapplied, s.Wait = true, true, retryAfter(resp)
	case resp.StatusCode == http.StatusTooManyRequests:
		if decode[anthropicBody](textOf(resp)).Error.Details.Code == "enforced_spend_limit_reached" {
			s.Final, s.Cost = true, anthropicCost(0, 0)
		}
	case resp.StatusCode == http.StatusOK && strings.HasSuffix(pathOf(resp), "/messages"):
		if u := decode[anthropicBody](textOf(resp)).Usage; u != nil {
			s.Cost = anthropicCost(u.Input+u.Written, u.Output)
		}
	}
}
