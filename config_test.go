package polite_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func policyFor(cfg polite.Config, method, url string) polite.Policy {
	return polite.Must(polite.NewTransport(nil, cfg)).PolicyFor(httptest.NewRequest(method, url, nil))
}

func TestDefaults(t *testing.T) {
	want := polite.Policy{
		Rate: polite.Off, Burst: 1, Jitter: polite.Off, Concurrency: 100, MaxQueue: 100_000, MaxWait: 2 * time.Minute, MaxPause: time.Hour, MaxBody: polite.Off,
		Retry:    polite.Retry{Attempts: 5, BaseDelay: 200 * Ms, MaxDelay: 30 * Sec, Budget: 0.2},
		Breaker:  polite.Breaker{Failures: 5, Cooldown: Sec, MaxCooldown: time.Minute, Wait: 70 * Sec, Ratio: polite.Off, Window: 30 * Sec},
		Timeout:  polite.Timeouts{Connect: 10 * Sec, Write: 5 * time.Minute, Header: time.Minute, Read: 10 * time.Minute, Attempt: polite.Off, Total: polite.Off},
		Adaptive: polite.On, AutoConcurrency: polite.Off, Quota: polite.On, InferScope: polite.On, Blocked: polite.Blocked{After: polite.Off, Pause: time.Hour}, Robots: polite.Off,
	}
	if got := policyFor(polite.Config{}, http.MethodGet, Site); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if got := policyFor(polite.Config{}, http.MethodPost, Site).Timeout.Header; got != 10*time.Minute {
		t.Errorf("Timeout.Header for POST is %v", got)
	}
}

func TestCeilingIsLiftedToItsBase(t *testing.T) {
	p := policyFor(polite.Config{Default: polite.Policy{Retry: polite.Retry{BaseDelay: time.Hour}, Breaker: polite.Breaker{Cooldown: time.Hour}}}, "GET", Site)
	if p.Retry.MaxDelay != time.Hour || p.Breaker.MaxCooldown != time.Hour || p.Breaker.Wait != polite.Off {
		t.Errorf("got %+v", p)
	}
}

func TestEveryMatchingRuleAppliesTheMostSpecificLast(t *testing.T) {
	transport := polite.Must(polite.NewTransport(nil, polite.Config{
		Default: polite.Policy{Rate: 1, Burst: 1},
		Hosts: map[string]polite.Policy{
			"*.test":            {Rate: 2},
			"*.test:8443":       {Rate: 3, Burst: 3},
			"*.example.test":    {Rate: 4},
			"API.example.test.": {Rate: polite.Off},
			"example.test:443":  {Rate: 6},
			"bücher.test":       {Rate: 7},
			"[::1]":             {Rate: 8},
		},
	}))
	for url, want := range map[string][2]int{
		"http://test":                   {1, 1},
		"http://example.test:81":        {2, 1},
		"http://example.test":           {6, 1},
		"https://example.test":          {6, 1},
		"http://notexample.test:8443":   {3, 3},
		"http://a.b.example.test":       {4, 1},
		"http://a.b.example.test:8443":  {4, 3},
		"http://api.example.test:1":     {polite.Off, 1},
		"http://api.example.test:8443":  {polite.Off, 3},
		"https://xn--bcher-kva.test./x": {7, 1},
		"http://[0::1]:99":              {8, 1},
	} {
		if p := transport.PolicyFor(httptest.NewRequest("GET", url, nil)); int(p.Rate) != want[0] || p.Burst != want[1] {
			t.Errorf("%s: Rate %v, Burst %v; want %v", url, p.Rate, p.Burst, want)
		}
	}
}

func TestRuleIsATemplateForEachHost(t *testing.T) {
	PlayConfig(t, polite.Config{Hosts: map[string]polite.Policy{"*.test": {Rate: 1}}}, Always(OK), func(r *Rig) {
		for _, url := range []string{"http://a.test", "http://b.test", "http://free", "http://free", "http://a.test"} {
			r.Get(url)
		}
		r.WantArrivals(0, 0, 0, 0, Sec)
	})
}

func TestBadConfigNamesTheRuleTheFieldAndTheCure(t *testing.T) {
	rule := func(key string, p polite.Policy) polite.Config {
		return polite.Config{Hosts: map[string]polite.Policy{key: p, "twin.test": {}}}
	}
	for want, cfg := range map[string]polite.Config{
		`Default: Rate is NaN: give a positive number`:                        {Default: polite.Policy{Rate: polite.Rate(math.NaN())}},
		`MaxHosts is -2: give a positive value`:                               {MaxHosts: -2},
		`rule "a.test": Rate is NaN`:                                          rule("a.test", polite.Policy{Rate: polite.Per(0, Sec)}),
		`rule "b.test": Rate is NaN`:                                          rule("b.test", polite.Policy{Rate: polite.Per(-1, -Sec)}),
		`rule "a.test": Burst cannot be Off`:                                  rule("a.test", polite.Policy{Burst: polite.Off}),
		`rule "a.test": Breaker.Cooldown cannot be Off`:                       rule("a.test", polite.Policy{Breaker: polite.Breaker{Cooldown: polite.Off}}),
		`Retry.Budget is -0.5: give a positive value, 0 to inherit, or Off`:   rule("a.test", polite.Policy{Retry: polite.Retry{Budget: -0.5}}),
		`Timeout.Connect is 30ns: give it a unit, as in 30 * time.Second`:     rule("a.test", polite.Policy{Timeout: polite.Timeouts{Connect: 30}}),
		`Quota is 2: give On or Off`:                                          rule("a.test", polite.Policy{Quota: 2}),
		`UserAgent has a line break`:                                          rule("a.test", polite.Policy{UserAgent: "bot\n"}),
		`rule "*" names no host`:                                              rule("*", polite.Policy{}),
		`rule "https://a.test" has a scheme`:                                  rule("https://a.test", polite.Policy{}),
		`rule "a.*.test" has a misplaced *`:                                   rule("a.*.test", polite.Policy{}),
		`rule "a.test:70000" has a bad port`:                                  rule("a.test:70000", polite.Policy{}),
		`rule "::1" has a stray colon`:                                        rule("::1", polite.Policy{}),
		`rule "a.test, b.test" is not a host name`:                            rule("a.test, b.test", polite.Policy{}),
		`rule "twin.test" is another spelling of "TWIN.test.": merge the two`: rule("TWIN.test.", polite.Policy{}),
	} {
		if _, err := polite.NewClient(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestBadUpdateChangesNothing(t *testing.T) {
	Play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		if err := r.Transport.Update(polite.Policy{Rate: 9}, Hosts{"a.test": {Burst: polite.Off}}); err == nil {
			r.Fatal("no error")
		}
		r.Job(1, 2)
		r.WantArrivals(0, Sec)
	})
}

func TestConfigIsCopiedInAndOut(t *testing.T) {
	given := []string{"A"}
	transport := polite.Must(polite.NewTransport(nil, polite.Config{Hosts: Hosts{"Site.test": {SplitBy: given}}}))
	req := httptest.NewRequest("GET", Site, nil)
	_, rules := transport.Policies()
	given[0], rules["Site.test"].SplitBy[0], transport.PolicyFor(req).SplitBy[0] = "B", "C", "D"
	if got := transport.PolicyFor(req).SplitBy[0]; got != "A" {
		t.Errorf("SplitBy became %s", got)
	}
}

// Not parallel, since it measures the heap of the whole process.
func TestReplacedRulesAreNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules := Hosts{"long.test": {MaxWait: Sec}}
		for i := range 500 {
			rules[fmt.Sprint("host", i, ".test")] = polite.Policy{Rate: 1}
		}
		base := BaseFunc(func(req *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {req.URL.RawQuery}}}, nil
		})
		def := polite.Policy{Retry: polite.Retry{Attempts: 1}, Adaptive: polite.Off}
		transport := polite.Must(polite.NewTransport(base, polite.Config{Default: def}))
		pause := func(url string) { polite.Must(transport.Client().Get(url)) }
		empty := HeapInUse()
		pause("http://long.test/?600")
		var one int64
		for i := range 40 {
			pause(Site + "/?1")
			rules["other.test"] = polite.Policy{Group: fmt.Sprint("group", i)}
			if err := transport.Update(def, rules); err != nil {
				t.Fatal(err)
			}
			if time.Sleep(2 * Sec); i == 0 {
				one = HeapInUse() - empty
			}
		}
		if kept := (HeapInUse() - empty) / one; kept > 12 {
			t.Errorf("during a long pause, %d sets of rules are kept, want at most 12", kept)
		}
		time.Sleep(9 * time.Minute)
		if kept := (HeapInUse() - empty) / one; kept > 1 {
			t.Errorf("after the last pause, %d sets of rules are kept, want 1", kept)
		}
		runtime.KeepAlive(transport)
	})
}
