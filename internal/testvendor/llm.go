package testvendor

import (
	"fmt"
	"math"
	"time"

	"github.com/polite/polite/internal/testserver"
)

// generating is how long a model takes to answer.
const generating = time.Second

type completion struct {
	Model         string
	Messages      []struct{ Content string }
	MaxTokens     float64 `json:"max_tokens"`
	MaxCompletion float64 `json:"max_completion_tokens"`
}

func (c completion) promptTokens() (n float64) {
	for _, m := range c.Messages {
		n += math.Ceil(float64(len(m.Content)) / 4)
	}
	return n
}

// BrokeKey is the API key of an account that is out of credit, at [OpenAI] and [Anthropic].
const BrokeKey = "broke"

// OpenAI has a bucket of so many tokens a minute for each model. It charges the larger of the prompt and the longest answer.
func OpenAI(perMinute map[string]float64) testserver.Handler {
	counts := buckets{}
	return func(h testserver.Hit) testserver.Reply {
		const refusal = `{"error":{"message":%q,"type":%q,"param":null,"code":%q}}`
		if h.Header.Get("Authorization") == "Bearer "+BrokeKey {
			return JSON(429, fmt.Sprintf(refusal, "You exceeded your current quota.", "insufficient_quota", "insufficient_quota"))
		}
		c := parse[completion](h)
		cost, limit := max(c.promptTokens(), c.MaxTokens, c.MaxCompletion), perMinute[c.Model]
		b := counts.get(c.Model, h.At, limit, limit/60)
		reply := JSON(200, `{"object":"chat.completion","choices":[{"message":{"role":"assistant","content":"Hello"}}]}`).After(generating)
		if cost > limit {
			reply = JSON(429, fmt.Sprintf(refusal, "Request too large for "+c.Model+" on tokens per min (TPM).", "tokens", "rate_limit_exceeded"))
		} else if !b.take(cost) {
			reply = JSON(429, fmt.Sprintf(refusal, "Rate limit reached for "+c.Model+" on tokens per min (TPM).", "tokens", "rate_limit_exceeded"))
		}
		reply.Header.Set("X-Ratelimit-Limit-Tokens", fmt.Sprint(int(limit)))
		reply.Header.Set("X-Ratelimit-Remaining-Tokens", fmt.Sprint(int(b.level)))
		reply.Header.Set("X-Ratelimit-Reset-Tokens", b.until(limit).Round(time.Millisecond).String())
		return reply
	}
}

// AnswerTokens is the length of each of [Anthropic]'s answers.
const AnswerTokens = 200

// Anthropic has a bucket of so many input tokens a minute for each model, and one of a fifth as many output tokens.
// Its headers round to thousands.
func Anthropic(perMinute map[string]float64) testserver.Handler {
	counts := buckets{}
	return func(h testserver.Hit) testserver.Reply {
		if h.Header.Get("X-Api-Key") == BrokeKey {
			return JSON(429, `{"type":"error","error":{"type":"rate_limit_error","details":{"error_code":"enforced_spend_limit_reached"}}}`)
		}
		c := parse[completion](h)
		cost, limit := c.promptTokens(), perMinute[c.Model]
		in, out := counts.get(c.Model+" in", h.At, limit, limit/60), counts.get(c.Model+" out", h.At, limit/5, limit/300)
		reply := JSON(200, fmt.Sprintf(`{"type":"message","usage":{"input_tokens":%d,"output_tokens":%d}}`, int(cost), AnswerTokens)).After(generating)
		if wait := max(in.until(cost), out.until(AnswerTokens)); wait > 0 {
			reply = JSON(429, `{"type":"error","error":{"type":"rate_limit_error"}}`, "Retry-After", wholeSeconds(wait))
		} else {
			in.level, out.level = in.level-cost, out.level-AnswerTokens
		}
		for name, b := range map[string]*bucket{"Anthropic-Ratelimit-Input-Tokens": in, "Anthropic-Ratelimit-Output-Tokens": out} {
			reply.Header.Set(name+"-Limit", fmt.Sprint(int(b.size)))
			reply.Header.Set(name+"-Remaining", fmt.Sprint(int(math.Round(b.level/1000))*1000))
			reply.Header.Set(name+"-Reset", time.Now().Add(b.until(b.size)+time.Second-1).UTC().Format(time.RFC3339))
		}
		return reply
	}
}
