package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

func TestDemoSitesTellTheClientsApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		naive, paced := map[string]visit{}, map[string]visit{}
		for _, s := range newSites() {
			client := &http.Client{Transport: inMemory(s.ServeHTTP)}
			naive[s.name] = s.visit(t.Context(), naively(client), "http://site.test", demoTime)
		}
		for _, s := range newSites() {
			client := polite.Must(polite.NewTransport(inMemory(s.ServeHTTP), polite.Config{Default: demoPolicy})).Client()
			paced[s.name] = s.visit(t.Context(), once(client), "http://site.test", demoTime)
		}

		if n, p := naive["rate-limited"], paced["rate-limited"]; n.tooEarly < 100 || p.tooEarly != 0 || p.pages != demoPages {
			t.Errorf("rate-limited: naive %+v, polite %+v", n, p)
		}
		if n, p := naive["down"], paced["down"]; n.requests < 900 || p.requests > 35 || n.pages+p.pages != 0 {
			t.Errorf("down: naive %+v, polite %+v", n, p)
		}
		if n, p := naive["hidden-limit"], paced["hidden-limit"]; p.errors*10 > n.errors || p.pages != demoPages {
			t.Errorf("hidden-limit: naive %+v, polite %+v", n, p)
		}
		if n, p := naive["bare-503"], paced["bare-503"]; n.pages != demoPages || p.errors == 0 || p.errors*5 > n.errors || p.pages != demoPages {
			t.Errorf("bare-503: naive %+v, polite %+v", n, p)
		}
		if n, p := naive["robots"], paced["robots"]; n.barred != 11 || p.barred != 0 || p.pages != demoPages-11 {
			t.Errorf("robots: naive %+v, polite %+v", n, p)
		}
		for _, name := range []string{"healthy", "rate-limited", "hidden-limit", "bare-503", "robots", "flaky"} {
			// One of polite's requests is for robots.txt.
			if n, p := naive[name], paced[name]; n.pages != demoPages || n.requests-n.errors != n.pages || p.requests-p.errors != p.pages+1 {
				t.Errorf("%s: site and client disagree: naive %+v, polite %+v", name, n, p)
			}
		}
	})
}

func TestDemoPrintsTwoRowsForEachSite(t *testing.T) {
	var out strings.Builder
	if err := demo(t.Context(), &out, 200*time.Millisecond); err != nil {
		t.Fatal(err)
	}
	for _, s := range newSites() {
		const figures = `( +\d+){5}/30 +\d+\.\d\n`
		if !regexp.MustCompile(s.name + ` +naive` + figures + ` +polite` + figures).MatchString(out.String()) {
			t.Errorf("no rows for %s in\n%s", s.name, &out)
		}
	}
}
