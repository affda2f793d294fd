package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// lookUpIn returns a Lookup that knows the given hosts, whose addresses have spaces between them.
func lookUpIn(known map[string]string) func(context.Context, string) ([]netip.Addr, error) {
	return func(_ context.Context, host string) (found []netip.Addr, _ error) {
		for addr := range strings.FieldsSeq(known[host]) {
			found = append(found, netip.MustParseAddr(addr))
		}
		return found, nil
	}
}

func TestScopesSayWhichRequestsCountTogether(t *testing.T) {
	lookup := lookUpIn(map[string]string{
		"a.site.test": "192.0.2.1", "b.site.test": "192.0.2.2", "other.test": "::ffff:192.0.2.1", "both.test": "192.0.2.2 192.0.2.1",
	})
	for _, tt := range []struct {
		scope    polite.LimitScope
		a, b     string
		together bool
	}{
		{polite.PerTenant, "a.site.test", "A.site.test.", true},
		{polite.PerHost, "a.site.test", "b.site.test", false},
		{polite.PerHost, "one.group.test", "two.group.test", true},
		{polite.PerDomain, "a.site.test", "site.test:8080", true},
		{polite.PerDomain, "a.site.test", "other.test", false},
		{polite.PerDomain, "a.shop.co.uk", "b.shop.co.uk", true},
		{polite.PerDomain, "shop.co.uk", "bank.co.uk", false},
		{polite.PerDomain, "192.0.2.1", "198.51.2.1", false},
		{polite.PerIP, "a.site.test", "other.test", true},
		{polite.PerIP, "a.site.test", "192.0.2.1:8080", true},
		{polite.PerIP, "a.site.test", "b.site.test", false},
		{polite.PerIP, "both.test", "b.site.test", true},
		{polite.PerClient, "a.site.test", "b.shop.co.uk", true},
	} {
		t.Run(fmt.Sprint(tt.scope, " ", tt.a, " ", tt.b), func(t *testing.T) {
			cfg := polite.Config{Default: limitedTo(within(tt.scope, daily(2))), Hosts: Hosts{"*.group.test": {Group: "group"}}, Lookup: lookup}
			PlayConfig(t, cfg, Always(OK), func(r *Rig) {
				wantFitting(r, map[bool]int{true: 2, false: 4}[tt.together], "http://"+tt.a, "http://"+tt.b)
			})
		})
	}
}

func TestClientLimitCountsWhatItsRuleMatches(t *testing.T) {
	each := limitedTo(within(polite.PerClient, daily(2)))
	PlayConfig(t, polite.Config{Hosts: Hosts{"*.a.test": each, "*.b.test": each}}, Always(OK), func(r *Rig) {
		wantFitting(r, 2, "http://1.a.test", "http://2.a.test")
		wantFitting(r, 2, "http://1.b.test", "http://2.b.test")
		r.WantStatus(r.Get(Site), 200)
	})
}

func TestFailedLookUpFailsNoCall(t *testing.T) {
	for name, lookup := range map[string]func(context.Context, string) ([]netip.Addr, error){
		"an error":   func(context.Context, string) ([]netip.Addr, error) { return nil, errors.New("no such host") },
		"no address": lookUpIn(nil),
		"no answer":  func(ctx context.Context, _ string) ([]netip.Addr, error) { <-ctx.Done(); return nil, ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			PlayConfig(t, polite.Config{Default: limitedTo(within(polite.PerIP, daily(3))), Lookup: lookup}, Always(OK.After(RTT)), func(r *Rig) {
				r.WantStatus(r.GetWithin(100*Ms), 200)
				wantFitting(r, 2, Site) // the host is counted by itself
				if lost := r.JobOver(3, 3, func(int) string { return "http://other.test" }); lost > 0 || r.Now() > 3*Sec {
					t.Errorf("%d calls were lost, in %v", lost, r.Now())
				}
			})
		})
	}
}

func TestAddressesAreLookedUpSeldomAndKeptWhileLookUpsFail(t *testing.T) {
	var asked atomic.Int64
	lookup := func(ctx context.Context, host string) ([]netip.Addr, error) {
		time.Sleep(Ms)
		if asked.Add(1) > 1 {
			return nil, errors.New("no such host")
		}
		return lookUpIn(map[string]string{host: "192.0.2.1"})(ctx, host)
	}
	cfg := polite.Config{Hosts: Hosts{"site.test": limitedTo(within(polite.PerIP, daily(20)))}, Lookup: lookup}
	PlayConfig(t, cfg, Always(OK), func(r *Rig) {
		r.Job(10, 20)
		r.Get("http://other.test")
		if asked.Load() != 1 {
			t.Fatalf("%d look-ups, want 1", asked.Load())
		}
		time.Sleep(time.Hour)
		r.WantError(r.Get(Site), polite.ErrRateLimited)
	})
}

func TestCrawlerIsModestOverTheSubdomainsOfOneSite(t *testing.T) {
	Play(t, polite.Crawler(BotAgent), Always(OK.After(RTT)), func(r *Rig) {
		lost := r.JobOver(300, 900, func(n int) string { return fmt.Sprintf("http://sub-%d.site.test/%d", n%300, n) })
		most, mean := busiest(r.Arrivals(), Sec), r.ServedRate(0, r.Now())
		if t.Logf("%.1f a second, and %d at most", mean, most); lost > 0 || most > 10 || mean < 9.5 {
			t.Errorf("%d calls were lost; want none, at 9.5 to 10 a second", lost)
		}
	})
}
