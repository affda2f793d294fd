package transport_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func limitedTo(limits ...polite.Limit) polite.Policy { return polite.Policy{Limits: limits} }

func daily(n int64) polite.Limit { return polite.Limit{Max: n, Window: Day} }

func within(scope polite.LimitScope, l polite.Limit) polite.Limit {
	l.Scope = scope
	return l
}

// fitting calls the URLs in turn until one is refused by a limit, and returns how many were not.
func fitting(r *Rig, urls ...string) (n int) {
	r.Helper()
	for ; n < 10_000; n++ {
		if a := r.Get(urls[n%len(urls)]); a.Err != nil {
			r.WantRefusal(a, polite.ErrRateLimited)
			break
		}
	}
	return n
}

func wantFitting(r *Rig, want int, urls ...string) {
	r.Helper()
	if got := fitting(r, urls...); got != want {
		r.Fatalf("%d calls to %v went through, want %d", got, urls, want)
	}
}

func wantText(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %q, want one with %q", err, part)
		}
	}
}

func wantUsed(r *Rig, want ...int64) {
	r.Helper()
	var got []int64
	for _, l := range r.Transport.Stats().Limits {
		got = append(got, l.Used)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the limits have %v used, want %v", got, want)
	}
}

// busiest returns the most arrivals in any span of the given length.
func busiest(at []time.Duration, span time.Duration) (most int) {
	from := 0
	for i := range at {
		for at[from] <= at[i]-span {
			from++
		}
		most = max(most, i-from+1)
	}
	return most
}

func TestWindowSendsItsMaxAtOnceAndTheRestAWindowLater(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 2, Window: time.Minute}), Always(OK), func(r *Rig) {
		r.Job(5, 5)
		r.WantArrivals(0, 0, time.Minute, time.Minute, 2*time.Minute)
		if s := r.Transport.Stats(); s.Total.Waited.Limit != 4*time.Minute || s.Limits[0].Waited != 4*time.Minute {
			t.Errorf("waits are %+v and %+v, want 4m for the limit", s.Total.Waited, s.Limits)
		}
	})
}

func TestBucketSendsItsBurstAndThenKeepsItsPace(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 60, Window: time.Minute, Burst: 3}), Always(OK), func(r *Rig) {
		r.Job(5, 5)
		r.WantArrivals(0, 0, 0, Sec, 2*Sec)
	})
}

func TestLimitWithoutWindowCountsBodiesInFlight(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 1, Scope: polite.PerClient}), Always(OK.With("text")), func(r *Rig) {
		resp := polite.Must(r.Client.Get("http://a.test"))
		other := r.Start(r.Context(), "http://b.test")
		time.Sleep(Sec)
		resp.Body.Close()
		other()
		r.WantArrivals(0, Sec)
		wantUsed(r, 0)
	})
}

func TestSpentDayRefusesAtOnceWithItsNameAndRetryAt(t *testing.T) {
	cfg := polite.Config{Hosts: Hosts{"site.test": limitedTo(polite.Limit{Name: "quota", Max: 3, Window: Day})}}
	PlayConfig(t, cfg, Always(OK), func(r *Rig) {
		wantFitting(r, 3, Site)
		e := r.WantRefusal(r.Get(Site), polite.ErrRateLimited)
		wantText(t, e, `"quota"`, `rule "site.test"`, "MaxWait")
		if e.Limit != "quota" || time.Until(e.RetryAt) != Day || r.Transport.Stats().Limits[0].Refused != 2 {
			t.Fatalf("got %+v and %+v, want the limit's name, a day to wait and two refusals", *e, r.Transport.Stats().Limits)
		}
		time.Sleep(time.Until(e.RetryAt))
		wantFitting(r, 3, Site)
	})
}

func TestQueueThatMovesRefusesNoCall(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 5, Window: time.Minute}), Always(OK.After(RTT)), func(r *Rig) {
		if lost := r.Job(100, 100); lost > 0 {
			t.Fatalf("%d calls were lost", lost)
		}
	})
}

func TestCallWhoseTurnIsPastItsDeadlineIsRefusedAtOnce(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 1, Window: 10 * Sec}), Always(OK), func(r *Rig) {
		for range 3 {
			defer r.Start(r.Context(), Site)()
		}
		r.WantRefusal(r.GetWithin(29*Sec), polite.ErrRateLimited, context.DeadlineExceeded)
		r.WantStatus(r.GetWithin(31*Sec), 200)
	})
}

func TestWaitingCallsAreRefusedOnceTheDayIsSpent(t *testing.T) {
	for name, url := range map[string]string{"in one queue": Site, "in another": "http://other.test"} {
		t.Run(name, func(t *testing.T) {
			p := limitedTo(polite.Limit{Max: 1, Window: Sec, Scope: polite.PerClient}, within(polite.PerClient, daily(2)))
			Play(t, p, Always(OK), func(r *Rig) {
				patient := polite.WithOverride(r.Context(), polite.Override{MaxWait: polite.Off, Priority: 1})
				for range 3 {
					defer r.Start(patient, Site)()
				}
				a := r.Get(url)
				r.WantError(a, polite.ErrRateLimited)
				r.WantBetween("the refusal", a.Elapsed, Sec, 2*Sec)
			})
		})
	}
}

func TestRetriesCountAndAStray429DoesNotSlowADailyQuota(t *testing.T) {
	stray := func(h Hit) Reply {
		if h.N == 50 {
			return Status(429).After(RTT)
		}
		return OK.After(RTT)
	}
	Play(t, limitedTo(daily(1000)), stray, func(r *Rig) {
		if lost := r.Job(4, 150); lost > 0 || r.Now() > 5*Sec {
			t.Fatalf("150 calls took %v, and %d were lost", r.Now(), lost)
		}
		r.Job(4, 2000)
		for r.Now() < Day-time.Hour {
			time.Sleep(time.Hour)
			wantFitting(r, 0, Site)
		}
		r.WantHits(1000)
	})
}

func TestSpentDayOutlivesItsHost(t *testing.T) {
	cfg := polite.Config{MaxHosts: 3, Default: limitedTo(daily(2))}
	PlayConfig(t, cfg, Always(OK), func(r *Rig) {
		wantFitting(r, 2, Site)
		for n := range 20 {
			time.Sleep(time.Hour)
			r.Get(fmt.Sprintf("http://host-%d.test", n))
		}
		if slices.ContainsFunc(r.Transport.Stats().Hosts, func(h polite.HostStats) bool { return h.Host == "site.test" }) {
			t.Fatal("the host was not evicted")
		}
		wantFitting(r, 0, Site)
	})
}

func TestCountsAreForgottenOnceTheyAreEmpty(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 5, Window: time.Minute}), Always(OK), func(r *Rig) {
		for n := range 50 {
			r.Get(fmt.Sprintf("http://host-%d.test", n))
			time.Sleep(5 * time.Minute)
		}
		if kept := len(r.Transport.Stats().Limits); kept > 10 {
			t.Fatalf("%d counts are kept", kept)
		}
	})
}

func TestCallThatIsNotSentIsChargedToNoLimit(t *testing.T) {
	p := limitedTo(daily(10), polite.Limit{Max: 1, Window: time.Minute, Scope: polite.PerClient})
	Play(t, p, Always(OK), func(r *Rig) {
		r.Get(Site)
		ctx, cancel := context.WithCancel(r.Context())
		waiting := r.Start(ctx, Site)
		cancel()
		r.WantError(waiting(), context.Canceled)
		r.WantError(r.GetCtx(ctx, Site), context.Canceled)
		r.WantRefusal(r.GetWithin(Sec), polite.ErrRateLimited)
		wantUsed(r, 1, 1)
	})
}

func TestUpdateKeepsWhatWasCounted(t *testing.T) {
	named := polite.Limit{Name: "plan", Max: 5, Window: time.Hour}
	for name, tt := range map[string]struct {
		before, after polite.Limit
		left          int
	}{
		"raised":                {daily(5), daily(8), 5},
		"lowered":               {daily(5), daily(2), 0},
		"unchanged":             {daily(5), daily(5), 2},
		"a new window":          {named, polite.Limit{Name: "plan", Max: 5, Window: Day}, 2},
		"a window to a bucket":  {daily(5), polite.Limit{Max: 5, Window: Day, Burst: 4}, 1},
		"a bucket to a window":  {polite.Limit{Max: 5, Window: Day, Burst: 4}, daily(5), 2},
		"from exact to rounded": {daily(5), daily(500), 497},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, limitedTo(tt.before), Always(OK), func(r *Rig) {
				r.Job(1, 3)
				r.Update(limitedTo(tt.after), nil)
				if got := r.Transport.Stats().Limits; len(got) != 1 || got[0].Limit != tt.after || got[0].Used != 3 {
					t.Errorf("the stats are %+v, want the new limit with 3 used", got)
				}
				wantFitting(r, tt.left, Site)
			})
		})
	}
}

func TestWaitingCallsFollowAnUpdate(t *testing.T) {
	perMinute := func(n int64) polite.Policy { return limitedTo(polite.Limit{Max: n, Window: time.Minute}) }
	for name, tt := range map[string]struct {
		before, after polite.Policy
		want          []time.Duration
	}{
		"raised":  {perMinute(1), perMinute(2), []time.Duration{0, Sec, time.Minute}},
		"removed": {perMinute(1), polite.Policy{}, []time.Duration{0, Sec, Sec}},
		"added":   {polite.Policy{Rate: 0.1}, perMinute(1), []time.Duration{0, Sec, time.Minute + Sec}},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, tt.before, Always(OK), func(r *Rig) {
				time.AfterFunc(Sec, func() { r.Update(tt.after, nil) })
				r.Job(3, 3)
				r.WantArrivals(tt.want...)
			})
		})
	}
}

func TestWaitingCallsKeepTheirOrderAcrossAnUpdate(t *testing.T) {
	perMinute := func(n int64) polite.Policy {
		return limitedTo(polite.Limit{Max: n, Window: time.Minute, Scope: polite.PerClient})
	}
	for name, host := range map[string]func(int) string{"one host": func(int) string { return Site }, "many": func(n int) string { return fmt.Sprintf("http://host-%d.test", n) }} {
		t.Run(name, func(t *testing.T) {
			Play(t, perMinute(1), Always(OK), func(r *Rig) {
				r.Get(Site)
				for n := range 30 {
					defer r.Start(withPriority(r, n), fmt.Sprintf("%s/%d", host(n), n))()
				}
				r.Update(perMinute(4), nil)
				synctest.Wait()
				if got := slices.Sorted(slices.Values(r.Paths()[1:])); !slices.Equal(got, []string{"/27", "/28", "/29"}) {
					t.Errorf("%v took the new room, want the three with the highest priority", got)
				}
			})
		})
	}
}

func TestUpdateMissesNoCallThatIsAboutToWait(t *testing.T) {
	for range 50 {
		p := limitedTo(daily(1))
		p.MaxWait = polite.Off
		Play(t, p, Always(OK), func(r *Rig) {
			var wg sync.WaitGroup
			wg.Go(func() { r.JobOver(20, 20, func(n int) string { return fmt.Sprintf("http://host-%d.test", n%4) }) })
			wg.Go(func() { r.Update(polite.Policy{}, nil) })
			if wg.Wait(); r.Now() > 0 {
				t.Fatalf("a call waited %v for a limit that was removed", r.Now())
			}
		})
	}
}

type tenantKey struct{}

func tenantOf(req *http.Request) string { return req.Context().Value(tenantKey{}).(string) }

func asTenant(r *Rig, name string) context.Context {
	return context.WithValue(r.Context(), tenantKey{}, name)
}

func TestKeyNamesTenantsAndIsKeptOnlyAsAHash(t *testing.T) {
	p := limitedTo(daily(1), within(polite.PerHost, daily(2)))
	p.Key = tenantOf
	Play(t, p, Always(OK), func(r *Rig) {
		r.WantStatus(r.GetCtx(asTenant(r, "alice"), Site), 200)
		r.Update(p, nil)
		own := r.WantRefusal(r.GetCtx(asTenant(r, "alice"), Site), polite.ErrRateLimited)
		r.WantStatus(r.GetCtx(asTenant(r, "bob"), Site), 200)
		shared := r.WantRefusal(r.GetCtx(asTenant(r, "carol"), Site), polite.ErrRateLimited)
		if own.Limit != "1/day" || shared.Limit != "2/day per host" {
			t.Errorf("refused by %q and %q", own.Limit, shared.Limit)
		}
		if text := fmt.Sprintf("%+v %v", r.Transport.Stats(), own); strings.Contains(text, "alice") {
			t.Errorf("the tenant's name shows in %s", text)
		}
	})
}

func TestKeyIsShownOnlyTheCallersRequests(t *testing.T) {
	t.Run("at an update", func(t *testing.T) {
		Play(t, polite.Policy{Key: tenantOf, Retry: Once}, Always(longPause), func(r *Rig) {
			r.GetCtx(asTenant(r, "alice"), Site)
			r.Update(polite.Policy{Group: "all"}, nil)
			r.WantRefusal(r.GetCtx(asTenant(r, "alice"), Site), polite.ErrPaused)
		})
	})
	t.Run("with robots.txt", func(t *testing.T) {
		Play(t, obeying(polite.Policy{Key: tenantOf}), Always(OK), func(r *Rig) {
			r.WantStatus(r.GetCtx(asTenant(r, "alice"), Site+"/a"), 200)
			r.WantPaths(RobotsPath, "/a")
		})
	})
}
