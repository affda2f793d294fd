package policyfile_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/policyfile"
	"github.com/polite/polite/vendors"
)

// signs has, for each vendor, an answer that only its preset makes anything of.
var signs = map[string]testserver.Reply{
	"anthropic": testserver.Status(529),
	"aws":       testserver.Status(400, "X-Amzn-Errortype", "ThrottlingException"),
	"discord":   testserver.Status(429).With(`{"retry_after":3}`),
	"github":    testserver.Status(403).With(`{"message":"a secondary rate limit"}`),
	"google":    testserver.Status(403).With(`{"error":{"errors":[{"reason":"rateLimitExceeded"}]}}`),
	"openai":    testserver.Status(429).With(`{"error":{"type":"insufficient_quota"}}`),
	"shopify":   testserver.Status(200).With(`{"errors":[{"extensions":{"code":"THROTTLED"}}]}`),
	"slack":     testserver.Status(200, "Content-Type", "application/json").With(`{"error":"ratelimited"}`),
}

// vendorOf names the vendors whose signs the policy reads.
func vendorOf(p polite.Policy) (names string) {
	req := polite.Must(http.NewRequest(http.MethodGet, "http://a.test/graphql.json", nil))
	for name, reply := range signs {
		var s polite.Signal
		if p.Inspect != nil {
			p.Inspect(polite.Must(testserver.New(testserver.Always(reply)).RoundTrip(req)), &s)
		}
		if s.Throttled || s.Final || s.Wait > 0 {
			names += name
		}
	}
	return names
}

func TestEachVendorIsAPresetUnderTheRulesOwnKeys(t *testing.T) {
	for name := range signs {
		for _, spelling := range []string{name, strings.ToUpper(name), name[:2] + "-" + name[2:]} {
			p := polite.Must(policyfile.Parse([]byte("hosts: {a.test: {rate: 3, infer_scope: off, preset: " + spelling + "}}"))).Hosts["a.test"]
			if got := vendorOf(p); got != name || p.Rate != 3 || p.InferScope != polite.Off {
				t.Errorf("%s reads the signs of %q, in %+v", spelling, got, p)
			}
		}
	}
}

func (w *watched) policyOf(host string) polite.Policy {
	return w.transport.PolicyFor(polite.Must(http.NewRequest(http.MethodGet, "http://"+host, nil)))
}

func TestWatchFollowsTheFilesPresets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Must(policyfile.Parse([]byte("hosts: {a.test: {preset: slack}}"))))
		for _, step := range []struct {
			file, vendor    string
			hasKey, hasCost bool
		}{
			{"hosts: {a.test: {preset: openai}}", "openai", true, true},
			{"hosts: {a.test: {preset: openai, rate: 2}}", "openai", true, true},
			{"hosts: {a.test: {preset: github}}", "github", false, false},
			{"hosts: {a.test: {rate: 2}}", "", false, false},
			{"hosts: {a.test: {preset: aws}}", "aws", true, false},
			{"default: {preset: anthropic}", "anthropic", true, true},
			{"{}", "", false, false},
		} {
			w.save(step.file)
			if p := w.policyOf("a.test"); vendorOf(p) != step.vendor || (p.Key != nil) != step.hasKey || (p.Cost != nil) != step.hasCost {
				t.Errorf("after %s: the signs of %q are read, by %+v", step.file, vendorOf(p), p)
			}
		}
		if _, hosts := w.transport.Policies(); len(hosts) > 0 {
			t.Errorf("rules are left over: %v", hosts)
		}
		w.wantReports()
	})
}

func TestWatchKeepsInspectAndPresetsFromCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Config{
			Default: polite.Policy{Inspect: func(resp *http.Response, s *polite.Signal) {
				s.Throttled, s.Wait = resp.StatusCode == 418, 9*time.Second
			}},
			Hosts: map[string]polite.Policy{"unnamed.test": vendors.Slack(), "named.test": vendors.GitHub()},
		})
		for _, version := range []string{"one", "two"} {
			w.save(agentFile(version) + "  retry: {attempts: 2}\nhosts:\n  named.test: {preset: openai}\n")
			if hits := w.get("http://" + version + ".test/418"); len(hits) != 2 || hits[1].At-hits[0].At < 9*time.Second {
				t.Errorf("got %+v, want two hits 9 s apart", hits)
			}
			if p := w.policyOf("unnamed.test"); vendorOf(p) != "slack" || p.Key == nil {
				t.Errorf("a preset from code is lost: %+v", p)
			}
			if p := w.policyOf("named.test"); vendorOf(p) != "github" || p.Cost == nil {
				t.Errorf("want the Inspect from code and the Cost from the file, got %+v", p)
			}
		}
	})
}

func TestModelsPauseSurvivesAReloadAndSparesOtherModels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Config{})
		w.save("default: {preset: openai}")
		ask := func(model string) error {
			resp, err := w.transport.Client().Post("http://a.test/429", "application/json", strings.NewReader(`{"model":"`+model+`"}`))
			if err == nil {
				err = resp.Body.Close()
			}
			return err
		}
		w.must(ask("large"))
		w.save("default: {preset: openai, rate: 50}")
		if w.must(ask("small")); ask("large") == nil || len(w.server.Hits()) != 2 {
			t.Errorf("the server got %d requests, want one for each model", len(w.server.Hits()))
		}
	})
}
