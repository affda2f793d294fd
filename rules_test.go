package polite_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestLongerPathWinsOverAMoreSpecificHost(t *testing.T) {
	transport := polite.Must(polite.NewTransport(nil, polite.Config{Hosts: Hosts{
		"a.test":          {UserAgent: "host", MaxWait: Sec},
		"a.test/v1/":      {UserAgent: "v1"},
		"*.test/v1/":      {UserAgent: "any v1"},
		"*.test/v1/slow":  {UserAgent: "slow"},
		"a.test:81/a%20b": {UserAgent: "escaped"},
	}}))
	for url, want := range map[string]string{
		"http://a.test":             "host 1s",
		"http://a.test/v1":          "host 1s",
		"http://a.test/V1/":         "host 1s",
		"http://a.test/v1/x":        "v1 1s",
		"http://b.test/v1/x":        "any v1 2m0s",
		"http://b.test/":            " 2m0s",
		"http://a.test/v1/slowly?x": "slow 1s",
		"http://b.test/v1/slow":     "slow 2m0s",
		"http://a.test:81/%61%20b":  "escaped 1s",
	} {
		p := transport.PolicyFor(httptest.NewRequest("GET", url, nil))
		if got := fmt.Sprint(p.UserAgent, " ", p.MaxWait); got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestPathRuleSharesItsHostsStateUnlessItNamesAGroup(t *testing.T) {
	cfg := polite.Config{Hosts: Hosts{
		"site.test":         {Rate: 1},
		"site.test/slow/":   {Timeout: polite.Timeouts{Header: time.Hour}},
		"site.test/search/": {Rate: 0.1, Group: "search"},
		"other.test":        {Rate: 0.1, Group: "search"},
	}}
	PlayConfig(t, cfg, Always(OK), func(r *Rig) {
		for _, url := range []string{Site, Site + "/search/a", Site + "/slow/", "http://other.test", Site + "/search/b"} {
			r.Get(url)
		}
		r.WantArrivals(0, 0, Sec, 10*Sec, 20*Sec)
	})
}

func TestRulesThatShareAStateMustAgree(t *testing.T) {
	for want, rules := range map[string]Hosts{
		`rule "a.test/x": Rate differs from that of Default, whose state it shares: name a Group`: {"a.test/x": {Rate: 1}},
		`rule "a.test/x": Breaker.Failures differs from that of rule "a.test"`:                    {"a.test": {Rate: 1}, "a.test/x": {Breaker: polite.Breaker{Failures: 9}}},
		`rule "*.test/x": Rate differs from that of rule "a.test"`:                                {"*.test": {Rate: 1}, "*.test/x": {Rate: 1}, "a.test": {Rate: 2}},
		`rule "a.test/x": Burst differs from that of rule "*.test:81"`:                            {"*.test:81": {Burst: 2}, "a.test/x": {Burst: 1}},
		`rule "a.test": SplitBy differs from that of rule "b.test" in the same Group "g"`:         {"a.test": {Group: "g", SplitBy: ByToken}, "b.test": {Group: "g"}},
		`rule "a.test/" is another spelling of "a.test"`:                                          {"a.test": {}, "a.test/": {}},
		`rule "a.test/x/*" has a * in its path`:                                                   {"a.test/x/*": {}},
		`SplitBy has an entry that is no header name`:                                             {"a.test": {SplitBy: []string{"A, B"}}},
		"": {"a.test": {Rate: 1, SplitBy: ByToken}, "a.test/x": {Rate: 1, SplitBy: []string{"AUTHORIZATION"}, Breaker: polite.Breaker{Wait: Sec}}},
	} {
		if _, err := polite.NewClient(polite.Config{Hosts: rules}); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func BenchmarkRuleLookUp(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		rules := Hosts{}
		for i := range n / 2 {
			rules[fmt.Sprintf("*.host%d.test", i)] = polite.Policy{Rate: 1e9}
			rules[fmt.Sprintf("*.host1.test/v1/%d/", i)] = polite.Policy{MaxWait: Sec}
		}
		base := BaseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: 200}, nil })
		transport := polite.Must(polite.NewTransport(base, polite.Config{Hosts: rules}))
		req := httptest.NewRequest("GET", "http://api.host1.test/v1/3/items/12345", nil)
		b.Run(fmt.Sprint(n, " rules"), func(b *testing.B) {
			for b.Loop() {
				_, _ = transport.RoundTrip(req)
			}
		})
	}
}
