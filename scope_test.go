package polite_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
)

type hosts = map[string]polite.Policy

var byToken = []string{"authorization"}

// getAs makes a call with a credential.
func (r *rig) getAs(tenant, url string) answer {
	req := r.request(r.Context(), "GET", url, nil)
	req.Header.Set("Authorization", tenant)
	return r.do(req)
}

var longPause = status(429, "Retry-After", "3000")

func TestLongerPathWinsOverAMoreSpecificHost(t *testing.T) {
	transport := polite.Must(polite.NewTransport(nil, polite.Config{Hosts: hosts{
		"a.test":          {UserAgent: "host", MaxWait: sec},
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
	cfg := polite.Config{Hosts: hosts{
		"site.test":         {Rate: 1},
		"site.test/slow/":   {Timeout: polite.Timeouts{Header: time.Hour}},
		"site.test/search/": {Rate: 0.1, Group: "search"},
		"other.test":        {Rate: 0.1, Group: "search"},
	}}
	playConfig(t, cfg, always(ok), func(r *rig) {
		for _, url := range []string{site, site + "/search/a", site + "/slow/", "http://other.test", site + "/search/b"} {
			r.get(url)
		}
		r.wantArrivals(0, 0, sec, 10*sec, 20*sec)
	})
}

func TestRulesThatShareAStateMustAgree(t *testing.T) {
	for want, rules := range map[string]hosts{
		`rule "a.test/x": Rate differs from that of Default, whose state it shares: name a Group`: {"a.test/x": {Rate: 1}},
		`rule "a.test/x": Breaker.Failures differs from that of rule "a.test"`:                    {"a.test": {Rate: 1}, "a.test/x": {Breaker: polite.Breaker{Failures: 9}}},
		`rule "*.test/x": Rate differs from that of rule "a.test"`:                                {"*.test": {Rate: 1}, "*.test/x": {Rate: 1}, "a.test": {Rate: 2}},
		`rule "a.test/x": Burst differs from that of rule "*.test:81"`:                            {"*.test:81": {Burst: 2}, "a.test/x": {Burst: 1}},
		`rule "a.test": SplitBy differs from that of rule "b.test" in the same Group "g"`:         {"a.test": {Group: "g", SplitBy: byToken}, "b.test": {Group: "g"}},
		`rule "a.test/" is another spelling of "a.test"`:                                          {"a.test": {}, "a.test/": {}},
		`rule "a.test/x/*" has a * in its path`:                                                   {"a.test/x/*": {}},
		`SplitBy has an entry that is no header name`:                                             {"a.test": {SplitBy: []string{"A, B"}}},
		"": {"a.test": {Rate: 1, SplitBy: byToken}, "a.test/x": {Rate: 1, SplitBy: []string{"AUTHORIZATION"}, Breaker: polite.Breaker{Wait: sec}}},
	} {
		if _, err := polite.NewClient(polite.Config{Hosts: rules}); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestOneTenantsPauseSparesTheOthers(t *testing.T) {
	play(t, polite.Policy{SplitBy: byToken}, script(longPause, ok), func(r *rig) {
		r.getAs("alice", site)
		r.wantStatus(r.getAs("bob", site), 200)
		r.wantStatus(r.get(site), 200)
		r.wantStatus(r.getAs("alice", "http://other.test"), 200)
		r.wantRefusal(r.getAs("alice", site), polite.ErrPaused)
	})
}

func TestTenantsAndGroupsShareOneRobotsFile(t *testing.T) {
	cfg := polite.Config{Default: polite.Policy{Robots: polite.On, UserAgent: "bot", SplitBy: byToken}, Hosts: hosts{"site.test/g": {Group: "g"}}}
	playConfig(t, cfg, always(ok), func(r *rig) {
		r.getAs("alice", site+"/a")
		r.getAs("bob", site+"/b")
		r.getAs("bob", site+"/g")
		r.wantPaths("/robots.txt", "/a", "/b", "/g")
	})
}

func TestResumeLiftsPausesAndClosesBreakersOfAllAHostsStates(t *testing.T) {
	cfg := polite.Config{
		Default: polite.Policy{SplitBy: byToken, Retry: once, Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}},
		Hosts:   hosts{"*.test/g": {Group: "g"}},
	}
	playConfig(t, cfg, script(longPause, status(500), longPause, longPause, ok), func(r *rig) {
		calls := func() (got []int) {
			for _, c := range [][2]string{{"alice", site}, {"bob", site}, {"bob", site + "/g"}, {"bob", "http://other.test"}} {
				got = append(got, r.getAs(c[0], c[1]).status)
			}
			return got
		}
		calls()
		r.transport.Resume("SITE.test:443")
		if got := calls(); !slices.Equal(got, []int{200, 200, 200, 0}) || r.Now() > sec {
			r.Fatalf("got %v after %v", got, r.Now())
		}
	})
}

func TestResumeReleasesWaitingCalls(t *testing.T) {
	play(t, polite.Policy{}, script(status(200, ietf(0, 0, time.Minute)...), ok), func(r *rig) {
		r.get(site)
		waiting := r.start(r.Context(), site)
		time.Sleep(sec)
		r.transport.Resume("site.test")
		waiting()
		r.wantArrivals(0, sec)
	})
}

func BenchmarkRuleLookUp(b *testing.B) {
	for _, n := range []int{10, 10_000} {
		rules := hosts{}
		for i := range n / 2 {
			rules[fmt.Sprintf("*.host%d.test", i)] = polite.Policy{Rate: 1e9}
			rules[fmt.Sprintf("*.host1.test/v1/%d/", i)] = polite.Policy{MaxWait: sec}
		}
		base := baseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: 200}, nil })
		transport := polite.Must(polite.NewTransport(base, polite.Config{Hosts: rules}))
		req := httptest.NewRequest("GET", "http://api.host1.test/v1/3/items/12345", nil)
		b.Run(fmt.Sprint(n, " rules"), func(b *testing.B) {
			for b.Loop() {
				_, _ = transport.RoundTrip(req)
			}
		})
	}
}
