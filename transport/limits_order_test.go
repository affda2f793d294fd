package transport_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func withPriority(r *Rig, priority int) context.Context {
	return polite.WithOverride(r.Context(), polite.Override{Priority: priority})
}

func withNoWait(ctx context.Context) context.Context {
	return polite.WithOverride(ctx, polite.Override{NoWait: true})
}

// keepCalling has so many workers call a URL until the function that it returns is called.
func keepCalling(ctx context.Context, r *Rig, workers int, url string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for ctx.Err() == nil {
				if a := r.GetCtx(ctx, url); a.Err != nil && ctx.Err() == nil {
					r.Error(a.Err)
					return
				}
			}
		})
	}
	return func() { cancel(); wg.Wait() }
}

// hitsByPath counts the requests that arrived from the given time on.
func hitsByPath(r *Rig, from time.Duration) (counts map[string]float64, total float64) {
	counts = map[string]float64{}
	for _, h := range r.Hits() {
		if h.At >= from {
			counts[h.Path]++
			total++
		}
	}
	return counts, total
}

func TestHigherPriorityGoesFirstAndThenTheOldest(t *testing.T) {
	for name, p := range map[string]polite.Policy{
		"Rate": {Rate: 1}, "Concurrency": {Concurrency: 1}, "a window": limitedTo(polite.Limit{Max: 1, Window: Sec}),
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, p, Always(OK.After(RTT)), func(r *Rig) {
				var last func() Answer
				for n, priority := range []int{0, -1, 0, 5, 0, 5} {
					if wait := r.Start(withPriority(r, priority), fmt.Sprintf("%s/%d", Site, n)); priority < 0 {
						last = wait
					}
				}
				last()
				r.WantPaths("/0", "/3", "/5", "/2", "/4", "/1")
			})
		})
	}
}

func TestInteractiveCallPassesABatch(t *testing.T) {
	for _, user := range []string{"batch", "another tenant"} {
		p := limitedTo(polite.Limit{Max: 30_000, Window: time.Minute, Burst: 30_000, Unit: "tokens", Scope: polite.PerHost})
		p.Key = tenantOf
		Play(t, p, Always(OK.After(Sec)), func(r *Rig) {
			defer keepCalling(costing(asTenant(r, "batch"), 1000), r, 100, Site)()
			time.Sleep(time.Minute + Sec)
			a := r.GetCtx(polite.WithOverride(costing(asTenant(r, user), 1000), polite.Override{Priority: 1}), Site)
			r.WantStatus(a, 200)
			r.WantBetween("the call of "+user, a.Elapsed, Sec, 3*Sec) // 1,000 tokens take 2s
		})
	}
}

func TestTenantsTakeEqualSharesOfALimit(t *testing.T) {
	for name, l := range map[string]polite.Limit{
		"a window": {Max: 20, Window: Sec}, "a bucket": {Max: 20, Window: Sec, Burst: 5}, "in flight": {Max: 5},
	} {
		t.Run(name, func(t *testing.T) {
			p := limitedTo(within(polite.PerHost, l))
			p.Key = tenantOf
			Play(t, p, Always(OK.After(200*Ms)), func(r *Rig) {
				for n, workers := range []int{400, 8, 8, 8, 8} {
					defer keepCalling(asTenant(r, fmt.Sprint(n)), r, workers, fmt.Sprintf("%s/%d", Site, n))()
					time.Sleep(Ms)
				}
				time.Sleep(30 * Sec)
				counts, total := hitsByPath(r, Sec)
				for path, n := range counts {
					if share := n / total; share < 0.19 || share > 0.21 {
						t.Errorf("tenant %s has %.3f of %v, want a fifth", path, share, total)
					}
				}
			})
		})
	}
}

func TestSharesAreByCostHoweverManyPathsATenantUses(t *testing.T) {
	p := limitedTo(polite.Limit{Max: 1000, Window: Sec, Unit: "tokens", Scope: polite.PerHost})
	p.Key = tenantOf
	cfg := polite.Config{Default: p, Hosts: Hosts{"site.test/b": limitedTo(daily(1e6))}}
	PlayConfig(t, cfg, Always(OK.After(RTT)), func(r *Rig) {
		defer keepCalling(costing(asTenant(r, "dear"), 200), r, 20, Site+"/dear")()
		defer keepCalling(costing(asTenant(r, "cheap"), 20), r, 40, Site+"/a")()
		defer keepCalling(costing(asTenant(r, "cheap"), 20), r, 40, Site+"/b")()
		time.Sleep(time.Minute)
		counts, _ := hitsByPath(r, Sec)
		if ratio := counts["/dear"] * 200 / ((counts["/a"] + counts["/b"]) * 20); ratio < 0.9 || ratio > 1.1 {
			t.Errorf("the dear tenant has %.2f times the tokens of the other: %v", ratio, counts)
		}
	})
}

func TestCheapCallsCannotStarveADearOne(t *testing.T) {
	window, inFlight := polite.Limit{Max: 100, Window: Sec, Unit: "tokens"}, polite.Limit{Max: 100, Unit: "tokens"}
	for name, limits := range map[string][]polite.Limit{
		"a window":  {within(polite.PerClient, window)},
		"a bucket":  {{Max: 100, Window: Sec, Burst: 100, Unit: "tokens", Scope: polite.PerClient}},
		"in flight": {within(polite.PerClient, inFlight)},
		"both":      {within(polite.PerDomain, window), within(polite.PerClient, inFlight)},
	} {
		for _, url := range []string{Site, "http://www.site.test"} {
			t.Run(name+" "+url, func(t *testing.T) {
				Play(t, limitedTo(limits...), Always(OK.After(300*Ms)), func(r *Rig) {
					for _, cheap := range []string{Site, "http://other.test"} {
						defer keepCalling(costing(r.Context(), 7), r, 10, cheap)()
						time.Sleep(170 * Ms)
					}
					ctx, cancel := context.WithTimeout(costing(r.Context(), 100), 20*Sec)
					defer cancel()
					r.WantStatus(r.GetCtx(ctx, url), 200)
				})
			})
		}
	}
}

func TestSlowHostsQueueHoldsNoSlotOfTheClient(t *testing.T) {
	for name, slow := range map[string]polite.Policy{
		"Rate": {Rate: 0.1}, "Concurrency": {Concurrency: 1}, "a limit": limitedTo(polite.Limit{Max: 1, Window: time.Minute}),
	} {
		t.Run(name, func(t *testing.T) {
			cfg := polite.Config{Default: limitedTo(polite.Limit{Max: 2, Scope: polite.PerClient}), Hosts: Hosts{"slow.test": slow}}
			PlayConfig(t, cfg, Always(OK.After(Sec)), func(r *Rig) {
				defer keepCalling(r.Context(), r, 50, "http://slow.test")()
				time.Sleep(Ms)
				r.Job(1, 30)
				r.WantBetween("30 calls to another host", r.Now(), 30*Sec, 30*Sec+Ms)
			})
		})
	}
}

func TestCallsHeldByAPathsLimitDelayNoOtherPath(t *testing.T) {
	cfg := polite.Config{Default: polite.Policy{Concurrency: 2}, Hosts: Hosts{"site.test/search": limitedTo(polite.Limit{Max: 1, Window: time.Minute})}}
	PlayConfig(t, cfg, Always(OK), func(r *Rig) {
		defer keepCalling(r.Context(), r, 10, Site+"/search")()
		time.Sleep(Sec)
		r.WantBetween("another path", r.Get(Site).Elapsed, 0, 0)
	})
}

func TestNoWaitGoesNowOrFailsNow(t *testing.T) {
	for name, tt := range map[string]struct {
		policy polite.Policy
		first  Reply
		want   error
		limit  string
	}{
		"Rate":        {polite.Policy{Rate: 0.1}, OK, polite.ErrRateLimited, ""},
		"Concurrency": {polite.Policy{Concurrency: 1}, OK.After(Sec), polite.ErrRateLimited, ""},
		"a window":    {limitedTo(daily(9), polite.Limit{Max: 1, Window: Sec}), OK, polite.ErrRateLimited, "1/s"},
		"in flight":   {limitedTo(daily(9), polite.Limit{Max: 1}), OK.After(Sec), polite.ErrRateLimited, "1 in flight"},
		"a pause":     {polite.Policy{}, Status(429, "Retry-After", "5"), polite.ErrPaused, ""},
		"the breaker": {polite.Policy{Breaker: polite.Breaker{Failures: 1}}, Status(500), polite.ErrCircuitOpen, ""},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, tt.policy, Script(tt.first, OK), func(r *Rig) {
				ctx := withNoWait(r.Context())
				defer r.Start(ctx, Site)()
				e := r.WantRefusal(r.GetCtx(ctx, Site), tt.want)
				if r.WantHits(1); e.Limit != tt.limit {
					t.Errorf("refused by the limit %q, want %q", e.Limit, tt.limit)
				}
				time.Sleep(time.Until(e.RetryAt) + 1)
				r.WantStatus(r.GetCtx(ctx, Site), 200)
			})
		})
	}
}

func TestNoWaitDoesNotPassAWaitingCallAndNamesWhatHoldsThat(t *testing.T) {
	for _, url := range []string{Site, "http://other.test"} {
		tokens := polite.Limit{Name: "tokens", Max: 100, Window: time.Minute, Unit: "tokens", Scope: polite.PerClient}
		// The other host has more gates, so the shared one has another index there.
		cfg := polite.Config{Default: limitedTo(tokens), Hosts: Hosts{"other.test": limitedTo(daily(9), polite.Limit{Max: 9})}}
		PlayConfig(t, cfg, Always(OK), func(r *Rig) {
			r.GetCtx(costing(r.Context(), 50), Site)
			defer r.Start(costing(r.Context(), 51), Site)()
			time.Sleep(Sec)
			ctx := withNoWait(costing(r.Context(), 50))
			for range 2 {
				a := r.GetCtx(ctx, url)
				if a.Err == nil { // another host's share is not used up yet
					continue
				}
				e := r.WantRefusal(a, polite.ErrRateLimited)
				if e.Limit != "tokens" || time.Until(e.RetryAt) < 59*Sec {
					t.Errorf("%s: refused by %q for %v, want tokens for a minute", url, e.Limit, time.Until(e.RetryAt))
				}
			}
			r.WantError(r.GetCtx(ctx, url), polite.ErrRateLimited)
		})
	}
}

func TestNoWaitJobsComeBackOneByOne(t *testing.T) {
	tokens := polite.Limit{Max: 3000, Window: time.Minute, Unit: "tokens"}
	bucket := tokens
	bucket.Burst = 1000
	for name, tt := range map[string]struct {
		policy polite.Policy
		ideal  time.Duration
	}{
		"Rate":           {polite.Policy{Rate: 5}, 20 * Sec},
		"Concurrency":    {polite.Policy{Concurrency: 4}, 8 * Sec},
		"a window":       {limitedTo(polite.Limit{Max: 10, Window: Sec}), 10 * Sec},
		"two windows":    {limitedTo(polite.Limit{Max: 10, Window: Sec}, polite.Limit{Max: 30, Window: time.Minute}), 200 * Sec},
		"in flight":      {limitedTo(polite.Limit{Max: 4, Scope: polite.PerClient}), 8 * Sec},
		"mixed costs":    {limitedTo(tokens), 400 * Sec},
		"a bucket":       {limitedTo(bucket), 400 * Sec},
		"among tenants":  {polite.Policy{Key: tenantOf, Limits: []polite.Limit{{Max: 10, Window: Sec, Scope: polite.PerHost}}}, 10 * Sec},
		"a rate as well": {polite.Policy{Rate: 20, Limits: []polite.Limit{{Max: 30, Window: time.Minute}}}, 200 * Sec},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, tt.policy, Always(OK.After(300*Ms)), func(r *Rig) {
				var refusals atomic.Int64
				var wg sync.WaitGroup
				for n := range 100 {
					ctx := withNoWait(costing(asTenant(r, fmt.Sprint(n%7)), int64(50+n*37%300)))
					wg.Go(func() {
						for {
							e, refused := errors.AsType[*polite.Error](r.GetCtx(ctx, Site).Err)
							if !refused || refusals.Add(1) > 5000 {
								return
							}
							time.Sleep(time.Until(e.RetryAt))
						}
					})
					time.Sleep(time.Microsecond)
				}
				wg.Wait()
				t.Logf("%d refusals in %v", refusals.Load(), r.Now())
				if r.WantHits(100); refusals.Load() >= 200 || r.Now() > 4*tt.ideal {
					t.Errorf("want under 200, in about %v", tt.ideal)
				}
			})
		})
	}
}

func TestNoWaitSleepsForNoRetry(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(503), Reply{Err: ErrReset}), func(r *Rig) {
		r.WantStatus(r.GetCtx(withNoWait(r.Context()), Site), 503)
		e := r.WantError(r.GetCtx(withNoWait(r.Context()), Site), ErrReset)
		if r.WantArrivals(0, 0); e.RetryAt.IsZero() || !strings.Contains(e.Error(), "NoWait") {
			t.Errorf("got %q with RetryAt %v", e, e.RetryAt)
		}
	})
}
