package transport_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// failUnder gives the reply to paths with the prefix, and serves the rest.
func failUnder(prefix string, reply Reply) func(Hit) Reply {
	return func(h Hit) Reply {
		if strings.HasPrefix(h.Path, prefix) {
			return reply
		}
		return OK.After(RTT)
	}
}

// numbered returns the URLs of a pattern, with each call's number in place of N.
func numbered(pattern string) func(int) string {
	return func(n int) string { return Site + strings.ReplaceAll(pattern, "N", fmt.Sprint(n)) }
}

func TestBrokenRouteIsHeldAndDelaysNoOther(t *testing.T) {
	for _, route := range []string{"/v1/items", "/v1/items/N"} {
		for _, reply := range []Reply{Status(500).After(RTT), OK.After(time.Hour)} {
			p := polite.Policy{Timeout: polite.Timeouts{Header: 2 * Sec}}
			Play(t, p, failUnder("/v1/items", reply), func(r *Rig) {
				for n := range 12 {
					defer r.Start(r.Context(), numbered(route)(n))()
				}
				time.Sleep(4 * Sec)
				before := len(r.Hits())
				for range 50 {
					a := r.Get(Site + "/v1/users")
					r.WantStatus(a, 200)
					r.WantBetween("a healthy call took", a.Elapsed, RTT, RTT)
					time.Sleep(Sec)
				}
				if probes := len(r.Hits()) - before - 50; probes > 4 {
					r.Errorf("%s got %d requests while it was held", route, probes)
				}
			})
		}
	}
}

func TestCallsQueuedBehindABrokenRouteGoOn(t *testing.T) {
	p := polite.Policy{Concurrency: 1, Retry: Once, Breaker: polite.Breaker{Cooldown: time.Hour}}
	Play(t, p, failUnder("/bad", Status(500).After(RTT)), func(r *Rig) {
		for range 12 {
			defer r.Start(r.Context(), Site+"/bad")()
		}
		if lost := r.JobOver(10, 30, numbered("/N")); lost > 0 {
			r.Fatalf("%d healthy calls lost", lost)
		}
		r.WantHits(35)
		r.WantRefusal(r.Get(Site+"/bad"), polite.ErrCircuitOpen)
	})
}

func TestDeadHostGetsNoMoreRequestsForItsPaths(t *testing.T) {
	hits := func(url func(int) string) (n int) {
		Play(t, polite.Policy{Retry: Once}, Always(Status(500).After(RTT)), func(r *Rig) {
			for n := 0; r.Now() < 10*time.Minute; n++ {
				r.Get(url(n))
				time.Sleep(100 * Ms)
			}
			n = len(r.Hits())
		})
		return n
	}
	whole := hits(numbered("/N"))
	for name, url := range map[string]func(int) string{
		"one path":   numbered("/a"),
		"one folder": numbered("/v1/N"),
		"widening": func(n int) string {
			return Site + []string{"/a/b/c", "/a/b/d", "/a/e", "/f"}[min(max(n-4, 0), 3)]
		},
	} {
		if got := hits(url); got > whole {
			t.Errorf("%s: %d requests, want at most %d", name, got, whole)
		}
	}
}

func TestFailedTrialLeavesWaitingCallsTheirLastProbe(t *testing.T) {
	p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Cooldown: time.Minute, MaxCooldown: time.Hour, Wait: 2 * time.Minute}}
	Play(t, p, outageFor(6), func(r *Rig) {
		r.JobOver(1, 5, numbered("/a/N"))
		r.WantStatus(r.Get(Site+"/b"), 500)
		r.WantStatus(r.Get(Site+"/c"), 200)
		r.WantBetween("served at", r.Now(), time.Minute, time.Minute)
	})
}

func TestNetworkErrorsHoldEveryPath(t *testing.T) {
	p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Cooldown: time.Hour}}
	Play(t, p, Always(Reply{Err: ErrReset}), func(r *Rig) {
		r.JobOver(1, 5, numbered("/a"))
		r.WantRefusal(r.Get(Site+"/b"), polite.ErrCircuitOpen)
	})
}

func TestHostThatDiesWhileARouteIsHeldOpensAfresh(t *testing.T) {
	failures := slices.Repeat([]Reply{Status(500)}, 5)
	Play(t, polite.Policy{Retry: Once}, Script(slices.Concat(failures, []Reply{OK}, failures, []Reply{OK})...), func(r *Rig) {
		r.JobOver(1, 5, numbered("/bad"))
		time.Sleep(5 * time.Minute)
		r.WantStatus(r.Get(Site+"/good"), 200)
		r.JobOver(1, 5, numbered("/N"))
		r.WantBetween("the next call took", r.Get(Site+"/good").Elapsed, Sec, Sec)
	})
}

func TestHeldRouteThatNobodyCallsIsForgotten(t *testing.T) {
	Play(t, polite.Policy{Retry: Once}, failUnder("/bad", Status(500)), func(r *Rig) {
		r.Get(Site)
		healthy := r.StatsOf("site.test").Breaker
		r.JobOver(1, 5, numbered("/bad"))
		time.Sleep(9 * time.Minute)
		r.Get(Site)
		held := r.StatsOf("site.test").Breaker
		time.Sleep(2 * time.Minute)
		r.Get(Site)
		if got := r.StatsOf("site.test").Breaker; held == healthy || got != healthy {
			r.Errorf("the breaker was %v, and then %v", held, got)
		}
	})
}

func TestRatioOpensOnTwentyRecentCallsWhateverTheirRetriesDo(t *testing.T) {
	for name, tt := range map[string]struct {
		ratio float64
		gap   time.Duration
		want  int // calls served
	}{
		"reached":     {0.5, 0, 19},
		"not reached": {0.6, 0, 60},
		"off":         {polite.Off, 0, 60},
		"too few":     {0.5, 2 * Sec, 60},
	} {
		seen := map[string]bool{}
		everyOther := func(h Hit) Reply {
			first := !seen[h.Path]
			if seen[h.Path] = true; first && len(seen)%2 == 0 {
				return Status(500)
			}
			return OK
		}
		Play(t, polite.Policy{Breaker: polite.Breaker{Ratio: tt.ratio, Cooldown: time.Hour}}, everyOther, func(r *Rig) {
			served := 0
			for served < 60 && r.Get(numbered("/N")(served)).Status == 200 {
				served++
				time.Sleep(tt.gap)
			}
			if served != tt.want {
				r.Errorf("%s: %d calls served, want %d", name, served, tt.want)
			}
		})
	}
}

func TestRatioHoldsOnlyTheRouteThatFails(t *testing.T) {
	p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Ratio: 0.4, Cooldown: time.Hour}}
	Play(t, p, failUnder("/bad", Status(500)), func(r *Rig) {
		for n := range 30 {
			r.WantStatus(r.Get(Site+"/good"), 200)
			r.Get(numbered("/bad/N")(n))
		}
		r.WantHits(40)
	})
}

func TestRatioThatIsNoShareIsRefused(t *testing.T) {
	for _, ratio := range []float64{50, 1.01, -0.5, math.NaN(), math.Inf(1)} {
		_, err := polite.NewTransport(nil, polite.Config{Default: polite.Policy{Breaker: polite.Breaker{Ratio: ratio}}})
		want := fmt.Sprintf("polite: Default: Breaker.Ratio is %v: give a share above 0 and at most 1, such as 0.5 for half, or Off", ratio)
		if err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWhichRunsOf403sAreABan(t *testing.T) {
	for name, tt := range map[string]struct {
		served, closed string
		status, after  int
	}{
		"a closed folder":          {"/news/1", "/members/N", 403, 100},
		"a folder that was served": {"/news/first", "/news/N", 403, 10},
		"all over the site":        {"/news/1", "/N", 403, 10},
		"429s":                     {"/news/1", "/members/N", 429, 10},
	} {
		p := polite.Policy{Retry: Once, Adaptive: polite.Off, Blocked: polite.Blocked{After: 10}}
		Play(t, p, Script(OK, Status(tt.status)), func(r *Rig) {
			r.Get(Site + tt.served)
			n := 0
			for n < 200 && r.Get(numbered(tt.closed)(n)).Err == nil {
				n++
			}
			if n != tt.after {
				r.Errorf("%s: banned after %d, want %d", name, n, tt.after)
			}
			r.SitOutBan(time.Hour)
		})
	}
}
