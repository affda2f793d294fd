package policyfile_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/polite/polite"
	"github.com/polite/polite/policyfile"
)

const (
	limitsFile = "testdata/limits.yaml"
	day        = 24 * time.Hour
)

func TestStoredLimitsKeepTheirValues(t *testing.T) {
	wantConfig(t, string(polite.Must(os.ReadFile(limitsFile))), polite.Config{
		Default: polite.Policy{Limits: []polite.Limit{{Max: 10, Window: time.Second, Scope: polite.PerDomain}, {Max: 20, Scope: polite.PerClient}}},
		Hosts: map[string]polite.Policy{
			"llm.example.com": {SplitBy: []string{"Authorization"}, Limits: []polite.Limit{
				{Max: 500, Window: time.Minute},
				{Max: 30_000, Window: time.Minute, Unit: "tokens"},
				{Name: "daily", Max: 1_500_000, Window: day, Burst: 2000, Unit: "tokens", Scope: polite.PerHost},
			}},
			"llm.example.com/v1/models": {Limits: []polite.Limit{{Max: polite.Off, Window: time.Minute}, {Max: 100, Window: 10 * time.Second}}},
		},
	})
}

// The first spelling of each is a usual one, which the schema must take too.
var spellings = map[polite.Limit][]string{
	{Max: 500, Window: time.Minute}: {
		"500/min", "500 / Min", "500 PER MINUTE", "500 requests a minute", "500req/m", "500 calls every 60s", "500 RPM", "500rpm",
		"'500/min'", "500\u00a0per  minute", "0.5k/min", "500/min per tenant", "{max: 500, window: minute}", "{Max: '500', WINDOW: 1 min, unit: requests}",
	},
	{Max: 30_000, Window: time.Minute, Unit: "tokens"}: {
		"30k tokens/min", "30_000 Tokens per Minute", "30K TOKENS/MIN", "30 k tokens/min", "30000tokens/min", "3e4 tokens/min", "30k TPM", "３０k ｔｏｋｅｎｓ／min",
		"{max: 30_000, window: 1m, unit: Tokens}", "{max: 30k tokens, window: 1m}",
	},
	{Max: 1_100_000, Window: day, Unit: "inputTokens", Scope: polite.PerHost}: {
		"1.1M inputTokens/day per host", "1.1 million inputTokens per host per day", "1100k inputTokens a day for each Host", "1.1m inputTokens/24h/host",
	},
	{Max: 5_000_000_000, Window: time.Hour, Unit: "mb"}: {"5000000000 mb/h", "5 billion MB an hour"},
	{Max: 100, Window: 10 * time.Second}:                {"100/10s", "100 per 10 seconds"},
	{Max: 3, Window: 90 * time.Second, Scope: polite.PerIP}: {
		"3/1m30s per ip", "{max: 3/90s, scope: IP}", "{max: 3/90s, scope: PerIP}", "{max: 3/90s, scope: per_ip}",
	},
	{Max: 20, Scope: polite.PerClient}: {
		"20 in flight per client", "{max: 20, scope: client}", "20 concurrent requests per client", "20 at a time per client", "20 In-Flight/client",
	},
	{Name: "Plan A", Max: 10, Window: time.Second, Burst: 2000}: {"{name: Plan A, max: 10/s, burst: 2k}"},
	{Max: polite.Off, Window: time.Minute, Unit: "tokens"}:      {"off tokens/min", "OFF TPM", "{max: false, window: 1min, unit: tokens}"},
	{Name: "daily", Max: polite.Off}:                            {"{name: daily, max: off}"},
}

func TestLimitsAsPeopleTypeThem(t *testing.T) {
	schema := jsonschema.NewCompiler().MustCompile("schema.json")
	for limit, texts := range spellings {
		if err := validate(t, schema, []byte("default: {limits: ["+texts[0]+"]}")); err != nil {
			t.Errorf("%s: %v", texts[0], err)
		}
		if limit.Name == "" && limit.Max > 0 {
			texts = append(texts, limit.String()) // as errors and the status page show it
		}
		for _, text := range texts {
			for _, file := range []string{"default: {limits: [%s]}", "default:\n  limits:\n  - %s", "default:\n  limits: %s"} {
				wantConfig(t, fmt.Sprintf(file, text), polite.Config{Default: polite.Policy{Limits: []polite.Limit{limit}}})
			}
		}
	}
}

func TestABadLimitGetsOneErrorWithItsPlaceAndCure(t *testing.T) {
	for text, want := range map[string]string{
		"[500/min, 30,000 tokens/min]":      `[1]: "30,000 tokens/min" has a comma, at which YAML splits it into separate limits: write the number without one`,
		"[1,500,000 tokens/day]":            `[0]: "1,500,000 tokens/day" has a comma, at which YAML splits`,
		"[1,500/min]":                       `[0]: "1,500/min" has a comma, at which YAML splits`,
		"['30,000 tokens/min']":             `[0]: "30,000 tokens/min" has a comma, which could mark thousands`,
		"[{max: 30,000, window: 1m}]":       `[0].max: "30,000" has a comma`,
		"500/min, 30000 tokens/min":         "put them in a list",
		"[30 000/min]":                      "has a space in its number",
		"[30.000/min]":                      "thousands or decimals",
		"[500]":                             `[0]: "500" has no window: write as in 500/min, or 20 in flight`,
		"[500 tokens]":                      "has no window",
		"[{max: 500 min}]":                  "has no window",
		"[1B/day]":                          "write k or M",
		"[0/min]":                           "is not positive",
		"[-1/min]":                          "is not positive",
		"[0.5/s]":                           "as in 1/2s",
		"[2e15/s]":                          "count in a larger unit",
		"[5/M]":                             "minutes or months",
		"[1000/month]":                      "as in 31d",
		"[5/10]":                            "has no unit",
		"[5/min per user]":                  `has "user", which is neither a window`,
		"[5/min/h]":                         "has two windows",
		"[5 in flight/min]":                 "has two windows",
		"[5/s per host per ip]":             "has two scopes",
		"[500 API calls/min]":               "leave it out to count requests",
		"[fast]":                            "is not a limit",
		"[off]":                             "does not say which limit",
		"[]":                                ": an empty list could mean inherit or off",
		"[[5/s]]":                           "[0]: needs one value",
		"[5/s, null]":                       "[1]: has no value",
		"[{window: 1m}]":                    "[0]: has no max",
		"[{maxx: 5}]":                       "[0].maxx: unknown key: did you mean max?",
		"[{max: 5, scope: world}]":          `[0].scope: "world" is not a scope: write tenant, host`,
		"[{max: 5, window: 60}]":            `[0].window: "60" has no unit`,
		"[{max: 5/s, window: 1m}]":          "[0].window: is given in max already",
		"[{max: 5/s, burst: off}]":          "remove the key for a plain window",
		"[{max: 5, burst: 9}]":              `[0]: "5 in flight" has a burst and no window: give the time in which max is refilled`,
		"[5/4000d]":                         "ten years at most",
		"[5/min, 1/s, 9 per minute]":        `[2]: "9/min" has the same window, unit and scope as limits[0]: remove one, or give each a name`,
		"[&a {name: Max, max: 1}, 1/s, *a]": `[2]: "Max" has the same name as limits[0]`,
	} {
		_, err := policyfile.Parse([]byte("hosts:\n  b.test: {limits: off}\n  a.test:\n    limits: " + text))
		got := fmt.Sprint(err)
		if !strings.HasPrefix(got, `policyfile: line 4: hosts."a.test".limits`) || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestLimitsAddToThePresetAndOffRemovesThem(t *testing.T) {
	cfg := polite.Must(policyfile.Parse([]byte(`
default: {preset: crawler, user_agent: bot, limits: [{name: all, max: 50/s per client}]}
hosts:
  "*.a.test": {limits: 9/min}
  free.a.test: {limits: off}
  free.a.test/slow/: {limits: 1/h}
  b.test: {preset: crawler, limits: [2/s per domain]}
  c.test: {preset: crawler, limits: off}
`)))
	tr := polite.Must(polite.NewTransport(nil, cfg))
	for url, want := range map[string]string{
		"http://www.a.test/":       "[all 10/s per domain 9/min]",
		"http://free.a.test/":      "[]",
		"http://free.a.test/slow/": "[1/h]",
		"http://b.test/":           "[all 2/s per domain]",
		"http://c.test/":           "[]",
	} {
		if got := fmt.Sprint(tr.PolicyFor(httptest.NewRequest(http.MethodGet, url, nil)).Limits); got != want {
			t.Errorf("%s has the limits %s, want %s", url, got, want)
		}
	}
}

func TestReloadKeepsWhatWasCountedAndCostAndKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Config{
			Default: polite.Policy{Cost: func(*http.Request) polite.Cost { return polite.Cost{"tokens": 100} }},
			Hosts:   map[string]polite.Policy{"A.test": {Key: func(r *http.Request) string { return r.URL.Path }}},
		})
		// sent returns how many calls of a tenant reach the server before one is refused.
		sent := func(tenant string) int {
			before := len(w.server.Hits())
			for range 20 {
				resp, err := w.transport.Client().Get("http://a.test/" + tenant)
				if errors.Is(err, polite.ErrRateLimited) {
					break
				}
				w.must(err)
				w.must(resp.Body.Close())
			}
			return len(w.server.Hits()) - before
		}
		w.save("default: {limits: [300 tokens/day]}")
		got := []int{sent("ann")}
		w.save("default: {limits: [9/s, 0.5k Tokens per day]}")
		got = append(got, sent("ann"), sent("bob"))
		w.wantReports()
		if want := []int{3, 2, 5}; !slices.Equal(got, want) {
			t.Errorf("sent %v, want %v", got, want)
		}
	})
}
