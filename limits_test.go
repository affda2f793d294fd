package polite_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func withLimits(limits ...polite.Limit) polite.Policy { return polite.Policy{Limits: limits} }

func TestLimitThatMakesNoSenseNamesTheRuleTheLimitAndTheCure(t *testing.T) {
	sound := []polite.Limit{{Name: "plan", Max: 5, Window: Sec}, {Max: 5, Window: Day}}
	for l, cure := range map[polite.Limit]string{
		{Name: "daily", Window: Day}:        "has no Max: give how much",
		{Max: -5}:                           "give a positive value or Off",
		{Max: 1e16}:                         "count in a larger unit",
		{Max: 5, Window: 60}:                "give it a unit",
		{Max: 5, Window: -Sec}:              "give a positive value",
		{Max: 5, Window: 4000 * Day}:        "give ten years at most",
		{Max: 5, Burst: 5}:                  "or remove Burst",
		{Max: 5, Window: Sec, Burst: -2}:    "give a positive value",
		{Max: 5, Scope: 9}:                  "give PerTenant, PerHost, PerDomain, PerIP or PerClient",
		{Name: "plan", Max: 9, Window: Day}: "same Name as Limits[0]: rename or remove one",
		{Max: 9, Window: Day}:               "as Limits[1]: remove one, or give each a Name",
	} {
		bad := withLimits(sound[0], sound[1], l)
		for rule, cfg := range map[string]polite.Config{"Default": {Default: bad}, `rule "site.test/a"`: {Hosts: Hosts{"site.test/a": bad}}} {
			_, refused := polite.NewTransport(nil, cfg)
			for _, err := range []error{refused, polite.Must(polite.NewTransport(nil, polite.Config{})).Update(cfg.Default, cfg.Hosts)} {
				for _, part := range []string{rule, "Limits[2]", l.String(), cure} {
					if err == nil || !strings.Contains(err.Error(), part) {
						t.Errorf("%#v: got the error %q, want one with %q", l, err, part)
					}
				}
			}
		}
	}
}

func TestRuleReplacesRemovesOrAddsToInheritedLimits(t *testing.T) {
	daily := func(name string, n int64) polite.Limit { return polite.Limit{Name: name, Max: n, Window: Day} }
	const tries = 20
	for name, tt := range map[string]struct {
		inherited, own polite.Limit
		rule           string
		inside, after  int // the calls that fit under /a, and then elsewhere on the host
	}{
		"the same window replaces":      {daily("", 5), daily("", 8), "site.test", 8, 0},
		"the same name replaces":        {daily("plan", 5), polite.Limit{Name: "plan", Max: 8, Window: time.Hour}, "site.test", 8, 0},
		"another name adds":             {daily("plan", 5), daily("other", 8), "site.test", 5, 0},
		"another window adds":           {daily("", 5), polite.Limit{Max: 8, Window: time.Hour}, "site.test", 5, 0},
		"another scope adds":            {daily("", 5), polite.Limit{Max: 8, Window: Day, Scope: polite.PerHost}, "site.test", 5, 0},
		"Off removes":                   {daily("", 5), daily("", polite.Off), "site.test", tries, tries},
		"Off removes by name":           {daily("plan", 5), polite.Limit{Name: "plan", Max: polite.Off}, "site.test", tries, tries},
		"a path counts on top":          {daily("", 5), daily("", 2), "site.test/a", 2, 3},
		"a path cannot exceed its host": {daily("", 5), daily("", 8), "site.test/a", 5, 0},
		"a path replaces by name":       {daily("plan", 5), daily("plan", 8), "site.test/a", 8, 5},
		"a path can be exempt":          {daily("", 5), daily("", polite.Off), "site.test/a", tries, 5},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := polite.Config{Default: withLimits(tt.inherited), Hosts: Hosts{tt.rule: withLimits(tt.own)}}
			PlayConfig(t, cfg, Always(OK), func(r *Rig) {
				send := func(path string) {
					for range tries {
						if err := r.Get(Site + path).Err; err != nil && !errors.Is(err, polite.ErrRateLimited) {
							r.Fatal(err)
						}
					}
				}
				send("/a")
				r.WantHits(tt.inside)
				send("/b")
				r.WantHits(tt.inside + tt.after)
			})
		})
	}
}
