package vendors_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testvendor"
	"github.com/polite/polite/vendors"
)

const (
	completions = "/v1/chat/completions"
	messages    = "/v1/messages"
)

var models = map[string]float64{"large": 90_000, "small": 300_000}

func prompt(model string, tokens, maxTokens int) string {
	return fmt.Sprintf(`{"messages":[{"role":"user","content":%q}],"model":%q,"max_tokens":%d}`, strings.Repeat("abc ", tokens), model, maxTokens)
}

// pressModels runs a job for each model at once, of calls that cost 300 to 3,300 tokens, and checks the pace of each.
func pressModels(c caller, path string, body func(model string, tokens int) string) {
	const calls = 600
	var wg sync.WaitGroup
	for model, perMinute := range models {
		dice, costs, total := rand.New(rand.NewPCG(1, uint64(perMinute))), make([]int, calls+1), 0.0
		for n := 1; n <= calls; n++ {
			costs[n] = 300 + dice.IntN(3001)
			total += float64(costs[n])
		}
		wg.Go(func() {
			took := c.job(30, calls, func(n int) (string, string) { return path, body(model, costs[n]) })
			pace := (total/perMinute - 1) / took.Minutes()
			if c.Logf("%s: pace %.2f", model, pace); pace < 0.9 {
				c.Error("want a pace of 0.9")
			}
		})
	}
	wg.Wait()
	wantRefusals(c.Rig, 0, len(models)*calls/50)
}

func TestOpenAIKeepsEachModelsTokens(t *testing.T) {
	Play(t, vendors.OpenAI(), testvendor.OpenAI(models), func(r *Rig) {
		pressModels(as(r, "Authorization", "Bearer key"), completions, func(model string, tokens int) string { return prompt(model, 20, tokens) })
	})
}

func TestAnthropicKeepsEachModelsTokens(t *testing.T) {
	Play(t, vendors.Anthropic(), testvendor.Anthropic(models), func(r *Rig) {
		pressModels(as(r, "X-Api-Key", "key"), messages, func(model string, tokens int) string { return prompt(model, tokens, 64_000) })
	})
}

func TestAnthropicKeepsOutputTokensWhereTheyBind(t *testing.T) {
	Play(t, vendors.Anthropic(), testvendor.Anthropic(models), func(r *Rig) {
		const calls, ideal = 540, 5 * time.Minute // 90 a minute, and as many at once
		r.WantBetween("the job took", as(r, "X-Api-Key", "key").repeat(30, calls, messages, prompt("large", 10, 1000)), ideal, ideal*10/9)
		wantRefusals(r, 0, calls/50)
	})
}

func TestRefusalsThatWaitingCannotCureComeBackAtOnce(t *testing.T) {
	Play(t, vendors.OpenAI(), testvendor.OpenAI(models), func(r *Rig) {
		paying := as(r, "Authorization", "Bearer key")
		for range 10 {
			as(r, "Authorization", "Bearer "+testvendor.BrokeKey).wantFinal(completions, prompt("large", 10, 10), 429, "insufficient_quota")
			paying.wantFinal(completions, prompt("large", 10, 100_000), 429, "Request too large")
		}
		paying.wantPrompt(completions, prompt("large", 10, 10), Sec)
	})
	Play(t, vendors.Anthropic(), testvendor.Anthropic(models), func(r *Rig) {
		for range 10 {
			as(r, "X-Api-Key", testvendor.BrokeKey).wantFinal(messages, prompt("large", 10, 10), 429, "enforced_spend_limit_reached")
		}
	})
}

func TestOverloadIsAThrottleThatLeavesAPostUnapplied(t *testing.T) {
	Play(t, vendors.Anthropic(), Script(Status(529, "Retry-After", "3").With(`{"error":{"type":"overloaded_error"}}`), OK), func(r *Rig) {
		r.WantBetween("the call took", as(r).repeat(1, 1, messages, prompt("large", 1, 1)), 3*Sec, 4*Sec)
	})
	Play(t, vendors.OpenAI(), Script(Status(503).With(`{"error":{"code":"server_is_overloaded"}}`), OK, Status(503).With("upstream gone")), func(r *Rig) {
		as(r).repeat(1, 1, completions, prompt("large", 1, 1))
		time.Sleep(time.Minute)
		as(r).wantFinal(completions, prompt("large", 1, 1), 503, "upstream gone")
	})
}

func TestAnthropicsUsageCorrectsALimitOfYourOwn(t *testing.T) {
	p := vendors.Anthropic()
	p.Limits = []polite.Limit{{Max: 1000, Window: time.Hour, Unit: "output-tokens", Scope: polite.PerHost}}
	Play(t, p, testvendor.Anthropic(models), func(r *Rig) {
		as(r).repeat(1, 2, messages, prompt("large", 10, 64_000))
		as(r).repeat(1, 1, messages, prompt("small", 10, 64_000))
		if got := r.Transport.Stats().Limits; len(got) != 1 || got[0].Used != 3*testvendor.AnswerTokens {
			r.Errorf("got %+v, want one count with three answers' tokens", got)
		}
	})
}

func TestOpenAICostsWhatItsServerCharges(t *testing.T) {
	image := `{"input":[{"image_url":"data:image/png;base64,` + strings.Repeat("QUJD", 500_000) + `"}]}`
	for body, want := range map[string][2]int64{
		prompt("m", 2000, 100):          {2000, 2020},
		prompt("m", 10, 700):            {700, 700},
		`{"max_output_tokens":900}`:     {900, 900},
		`{"max_completion_tokens":800}`: {800, 800},
		`{"max_tokens":-5,"model":7}`:   {1, 10},
		`{"broken`:                      {0, 0},
		image:                           {1000, 1010},
		`{"input":"` + strings.Repeat("語", 4000) + `"}`: {3000, 3010},
	} {
		req := (&Rig{T: t}).Request(t.Context(), "POST", Site, strings.NewReader(body))
		req.Header.Set("Content-Type", "application/json; charset=utf-8")
		if got := vendors.OpenAI().Cost(req)["tokens"]; got < want[0] || got > want[1] {
			t.Errorf("%.60s costs %d, want %v", body, got, want)
		}
	}
}

func TestBodyArrivesWholeWhereGetBodyRewindsIt(t *testing.T) {
	Play(t, vendors.OpenAI(), Always(OK), func(r *Rig) {
		text := prompt("large", 10, 10)
		body := bytes.NewReader([]byte(text))
		req := r.Request(r.Context(), "POST", Site, body)
		req.Header.Set("Content-Type", "application/json")
		req.GetBody = func() (io.ReadCloser, error) {
			_, err := body.Seek(0, io.SeekStart)
			return io.NopCloser(body), err
		}
		if r.WantStatus(r.Do(req), 200); r.Hits()[0].Body != text {
			r.Errorf("the server got %q", r.Hits()[0].Body)
		}
	})
}
