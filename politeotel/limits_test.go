package politeotel_test

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/politeotel"
)

func (r *rig) limited(maxHosts int) (t *polite.Transport, stop func() error) {
	t = r.polite(testserver.New(testserver.Always(testserver.Reply{})))
	return t, polite.Must(politeotel.ObserveLimits(t, politeotel.Options{MeterProvider: r.meters, MaxHosts: maxHosts}))
}

func TestWaitsAndRefusalsNameTheirLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := []polite.Limit{{Max: 1, Window: time.Minute}, {Name: "daily", Max: 2, Window: 24 * time.Hour}}
		r := newRig(t, polite.Config{Default: polite.Policy{Limits: limits}}, 0)
		rt, _ := r.limited(0)
		for range 3 {
			r.send(rt, "GET", "http://a.test/")
		}
		waits := r.collect()["polite.wait.duration"]
		if len(waits) != 1 || waits[0].attrs != "polite.cause=limit,polite.limit=1/min,server.address=a.test" || math.Round(waits[0].sum) != 60 {
			t.Errorf("got the waits %v, want a minute for 1/min", waits)
		}
		r.wantSeries("polite.events", point{"polite.cause=limit,polite.event=refused,polite.limit=daily,server.address=a.test", 1, 0})
		if got := events(r.spans.Ended()[1])[0]; !strings.Contains(got, "polite.limit=1/min") {
			t.Errorf("the span has %q", got)
		}
	})
}

func TestGaugesShowTheFullestTenantAndAllThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, polite.Config{
			Default: polite.Policy{SplitBy: []string{"Authorization"}, Limits: []polite.Limit{{Max: 3, Window: time.Minute}}},
			Hosts: map[string]polite.Policy{"a.test/v1/": {
				Limits: []polite.Limit{{Name: "tokens", Max: 1, Window: time.Hour, Burst: 500, Unit: "tokens", Scope: polite.PerClient}},
				Cost:   func(*http.Request) polite.Cost { return polite.Cost{"tokens": 10} },
			}},
		}, 0)
		rt, stop := r.limited(0)
		for tenant, calls := range map[string]int{"ann": 1, "bob": 5, "cy": 4} {
			for range calls {
				go r.send(rt, "GET", "http://a.test/v1/chat", "Authorization", tenant)
			}
		}
		synctest.Wait()
		const perTenant, shared = "polite.limit=3/min,polite.limit.owner=a.test", "polite.limit=tokens,polite.limit.rule=a.test/v1/"
		r.wantSeries("polite.limit.used", point{perTenant, 0, 3}, point{shared, 0, 70})
		r.wantSeries("polite.limit.size", point{perTenant, 0, 3}, point{shared, 0, 500})
		r.wantSeries("polite.limit.queued", point{perTenant, 0, 3}, point{shared, 0, 3})
		if err := stop(); err != nil {
			t.Error(err)
		}
		r.wantSeries("polite.limit.used")
	})
}

func TestSeriesOfLimitsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, polite.Config{}, 2)
		rt, _ := r.limited(2)
		ever := map[string]map[string]bool{"polite.limit.used": {}, "polite.events": {}}
		for i := range int64(150) { // each update brings a limit with a new description, and each round a new host
			p := polite.Policy{
				Limits: []polite.Limit{{Max: i + 1, Window: time.Hour, Unit: "u"}},
				Cost:   func(*http.Request) polite.Cost { return polite.Cost{"u": 1000} },
			}
			if err := rt.Update(p, nil); err != nil {
				t.Fatal(err)
			}
			r.send(rt, "GET", fmt.Sprintf("http://h%d.test/", i))
			all := r.collect()
			for name, seen := range ever {
				for _, p := range all[name] {
					seen[p.attrs] = true
				}
			}
		}
		for name, seen := range ever {
			if len(seen) < 101 || len(seen) > 101*3 {
				t.Errorf("%s has had %d series, want 100 limits and the rest, for 2 hosts and the rest", name, len(seen))
			}
		}
		r.wantCount("polite.events", "polite.limit=_OTHER", 50)
		if got := r.collect()["polite.limit.used"]; !slices.Contains(got, point{attrs: "polite.limit=_OTHER,polite.limit.owner=_OTHER"}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestObserveLimitsRefusesBadArguments(t *testing.T) {
	_, noTransport := politeotel.ObserveLimits(nil, politeotel.Options{})
	_, unbounded := politeotel.ObserveLimits(polite.Must(polite.NewTransport(nil, polite.Config{})), politeotel.Options{MaxHosts: polite.Off})
	if noTransport == nil || unbounded == nil {
		t.Errorf("got %v and %v, want two errors", noTransport, unbounded)
	}
}
