package politedebug

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

func TestLimitsShowTheirUseWaitsAndRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := crawled(0, polite.Config{Default: polite.Policy{SplitBy: []string{"Authorization"}, Limits: []polite.Limit{
			{Max: 2, Window: time.Minute},
			{Name: "daily", Max: 3, Window: 24 * time.Hour, Scope: polite.PerHost},
			{Max: 1, Window: time.Hour, Burst: 5000, Scope: polite.PerClient},
		}}})
		for range 4 {
			call(t.Context(), tr, "http://a.test/")
		}
		r := decode(t, get(Handler(tr), "/?format=json"))
		var got []string
		for _, l := range r.Limits {
			got = append(got, fmt.Sprintf("%s of %s: %d/%d, %vs, %d refused", l.Limit, l.Owner, l.Used, l.Size, math.Round(l.Waited), l.Refused))
		}
		want := "daily of a.test: 3/3, 0s, 1 refused; 2/min of a.test: 1/2, 60s, 0 refused; 1/h per client of : 3/5000, 0s, 0 refused"
		if strings.Join(got, "; ") != want || math.Round(r.Total.Waited["limit"]) != 60 {
			t.Errorf("got %q and the waits %v\nwant %s", got, r.Total.Waited, want)
		}
		html := get(Handler(tr), "/").Body.String()
		wantAll(t, html, "3/day per host", "3 of 3", "3 of 5,000", "1m0s limit", "tenant "+r.Hosts[0].Tenant)
		if strings.Contains(html, "hunter2") {
			t.Error("the page shows a credential")
		}
	})
}

func TestLimitsFollowTheFilterAndTheRowLimit(t *testing.T) {
	limits := []polite.Limit{{Name: "Daily", Max: 9, Window: 24 * time.Hour}, {Max: 900, Window: time.Hour, Scope: polite.PerClient}}
	h := Handler(crawled(5, polite.Config{Default: polite.Policy{Limits: limits}}))
	for query, want := range map[string][2]int{"": {6, 0}, "limit=2": {2, 4}, "q=H3": {2, 0}, "q=daily": {6, 0}, "q=none": {1, 0}} {
		r := decode(t, get(h, "/?format=json&"+query))
		if got := [2]int{len(r.Limits), r.LimitsOmitted}; got != want {
			t.Errorf("%s: shown and left out are %v, want %v", query, got, want)
		}
	}
	wantAll(t, get(h, "/?limit=2").Body.String(), "4 left out")
}

func TestNamesOfLimitsStayText(t *testing.T) {
	const markup = `"><em>`
	tr := crawled(0, polite.Config{
		Default: polite.Policy{Group: markup + "group"},
		Hosts:   map[string]polite.Policy{"a.test/<em>": {Limits: []polite.Limit{{Name: markup + "name", Max: 5, Unit: markup + "unit"}}}},
	})
	call(t.Context(), tr, "http://a.test/<em>")
	html := get(Handler(tr), "/").Body.String()
	wantAll(t, html, "&lt;em&gt;name", "&lt;em&gt;unit", "/&lt;em&gt;")
	if strings.Contains(html, "<em>") {
		t.Error("a name became markup")
	}
}
