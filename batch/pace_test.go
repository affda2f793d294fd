package batch_test

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

func TestListSortedByHostTakesTheIdealTime(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(OK.After(RTT).With("page")), func(r *Rig) {
		hosts := names("h%d.test", 60)
		runAll(r, pages(50, hosts...), batch.Options{Workers: 10})
		r.WantBetween("the run", r.Now(), 49*Sec, 55*Sec)
		for _, host := range hosts {
			at := arrivals(r, host)
			for i := range at[1:] {
				r.WantBetween("the gap at "+host, at[i+1]-at[i], Sec, 2*Sec)
			}
		}
		if _, peak := r.Open(); peak != 10 {
			r.Errorf("%d requests were in flight at most, want 10", peak)
		}
	})
}

func TestWaitingRequestsHoldNoGoroutine(t *testing.T) {
	serve := func(h Hit) Reply {
		switch {
		case h.At > time.Minute:
		case strings.HasPrefix(h.Host, "paused"):
			return Status(429, "Retry-After", "120")
		case strings.HasPrefix(h.Host, "failing"):
			return Status(500)
		case strings.HasPrefix(h.Host, "moved"):
			return Status(302, "Location", "http://paused0.test/")
		}
		return OK
	}
	backoff := func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 2 * time.Minute }
	play(t, polite.Policy{Rate: 0.05, Retry: polite.Retry{Backoff: backoff}}, serve, func(r *Rig) {
		hosts := slices.Concat(names("paused%d.test", 100), names("failing%d.test", 100), names("moved%d.test", 100), names("fine%d.test", 100))
		before := runtime.NumGoroutine()
		time.AfterFunc(25*Sec, func() {
			synctest.Wait()
			if n := runtime.NumGoroutine() - before; n > 10 {
				r.Errorf("%d goroutines while 1,000 requests and more wait", n)
			}
		})
		runAll(r, pages(4, hosts...), batch.Options{})
	})
}

func TestFreedSlotIsTakenAtOnce(t *testing.T) {
	play(t, polite.Policy{Concurrency: 2}, Always(OK.After(70*Ms).With("page")), func(r *Rig) {
		runAll(r, pages(20, "a.test", "b.test"), batch.Options{Workers: 5})
		r.WantBetween("the run", r.Now(), 700*Ms, 700*Ms)
	})
}

func TestHostsThatShareALimitFillItAndHoldUpNoOther(t *testing.T) {
	p := polite.Policy{Rate: 1, Limits: []polite.Limit{{Max: 10, Window: Sec, Scope: polite.PerDomain}}}
	play(t, p, Always(OK.After(RTT)), func(r *Rig) {
		all := runAll(r, append(pages(2, names("h%d.shared.test", 300)...), pages(5, "other.test")...), batch.Options{Workers: 4})
		wantDoneBy(r, all[600:], 4500*Ms)
		r.WantBetween("the run", r.Now(), 59*Sec, 66*Sec)
	})
}

func TestPathWithItsOwnLimitHoldsUpNoOtherPath(t *testing.T) {
	play(t, polite.Policy{}, Always(OK), func(r *Rig) {
		r.Update(polite.Policy{}, Hosts{"a.test/search/": {Limits: []polite.Limit{{Max: 1, Window: time.Minute}}}})
		all := runAll(r, append(pages(3, "a.test/search"), pages(3, "a.test")...), oneWorker)
		wantDoneBy(r, all[3:], 0)
		r.WantBetween("the run", r.Now(), 2*time.Minute, 130*Sec)
	})
}

func TestTenantsDoNotWaitForEachOther(t *testing.T) {
	play(t, polite.Policy{Rate: 1, SplitBy: ByToken}, Always(OK), func(r *Rig) {
		list := pages(6, "a.test")
		for i, req := range list {
			req.Header.Set("Authorization", []string{"ann", "bob"}[i/3])
		}
		runAll(r, list, oneWorker)
		r.WantArrivals(0, 0, Sec, Sec, 2*Sec, 2*Sec)
	})
}

func TestStalledHostLeavesWorkersForOthers(t *testing.T) {
	serve := func(h Hit) Reply {
		if h.Host == "stalled.test" {
			return OK.After(50 * Sec)
		}
		return OK
	}
	play(t, polite.Policy{Rate: 1}, serve, func(r *Rig) {
		all := runAll(r, pages(30, "stalled.test", "fine.test"), batch.Options{Workers: 10})
		wantDoneBy(r, all[30:], 29*Sec)
	})
}

func TestLargeHostIsNotLeftToFinishAlone(t *testing.T) {
	// The workers can do 1,200 requests in 60 s, and the large host needs all of that time. Each
	// of its turns may wait 0.1 s for a worker. With equal turns for all hosts, the run takes over 100 s.
	Play(t, polite.Policy{Rate: 1}, Always(OK.After(100*Ms)), func(r *Rig) {
		runAll(r, append(pages(3, names("small%d.test", 380)...), pages(60, "large.test")...), batch.Options{Workers: 2})
		r.WantBetween("the run", r.Now(), 59*Sec, 70*Sec)
	})
}

func TestEachRequestKeepsItsCost(t *testing.T) {
	asked := 0
	p := polite.Policy{
		Limits: []polite.Limit{{Max: 10, Window: Sec, Burst: 100, Unit: "tokens"}},
		Cost:   func(*http.Request) polite.Cost { asked++; return polite.Cost{"tokens": 50} },
	}
	play(t, p, Always(OK), func(r *Rig) {
		asked = 0
		costing := func(n int64) *http.Request {
			ctx, _ := polite.WithCost(r.Context(), polite.Cost{"tokens": n})
			return get(ctx, Site)
		}
		all := run(r, []*http.Request{costing(100), get(r.Context(), Site), costing(80), costing(0), costing(101)}, oneWorker)
		for i, want := range []time.Duration{0, 5 * Sec, 13 * Sec, 0} {
			r.WantStatus(all[i].Answer, 200)
			r.WantBetween("the start", all[i].Elapsed, want, want+100*Ms)
		}
		if r.WantError(all[4].Answer, polite.ErrCostTooHigh); asked != 1 {
			r.Errorf("Cost was asked %d times about one request", asked)
		}
	})
}

func TestSettledCostLetsTheNextRequestGo(t *testing.T) {
	play(t, polite.Policy{Limits: []polite.Limit{{Max: 100, Window: time.Minute, Unit: "tokens"}}}, Always(OK.After(Sec)), func(r *Rig) {
		var list []*http.Request
		settle := map[*http.Request]func(polite.Cost){}
		for range 3 {
			ctx, f := polite.WithCost(r.Context(), polite.Cost{"tokens": 80})
			list = append(list, get(ctx, Site))
			settle[list[len(list)-1]] = f
		}
		_ = batch.Run(r.Context(), r.Client, slices.Values(list), func(res *batch.Result) error {
			settle[res.Request](polite.Cost{"tokens": 5})
			return nil
		}, batch.Options{})
		r.WantArrivals(0, Sec, 2*Sec)
	})
}

func TestEachRequestKeepsItsOverride(t *testing.T) {
	serve := func(h Hit) Reply {
		if h.Path == "/twice" {
			return Status(500)
		}
		return OK
	}
	play(t, polite.Policy{Rate: 1}, serve, func(r *Rig) {
		r.Get(Site + "/first")
		with := func(path string, o polite.Override) *http.Request {
			return get(polite.WithOverride(r.Context(), o), Site+path)
		}
		all := run(r, []*http.Request{
			with("/twice", polite.Override{Attempts: 2, Priority: -1}), get(r.Context(), Site+"/plain"),
			with("/urgent", polite.Override{Priority: 1}), with("/now", polite.Override{NoWait: true}),
		}, batch.Options{})
		r.WantPaths("/first", "/urgent", "/plain", "/twice", "/twice")
		r.WantError(all[3].Answer, polite.ErrRateLimited)
		wantDoneBy(r, all[3:], 0)
	})
}

func TestRequestWhoseContextEndsIsHandledThen(t *testing.T) {
	play(t, polite.Policy{Rate: 0.1}, Always(OK), func(r *Rig) {
		ctx, cancel := context.WithTimeout(r.Context(), 15*Sec)
		defer cancel()
		list := pages(5, "a.test")
		list[3] = list[3].WithContext(ctx)
		late := run(r, list, oneWorker)[3]
		if !errors.Is(late.Err, context.DeadlineExceeded) {
			r.Errorf("got %+v", late)
		}
		r.WantBetween("its end", late.Elapsed, 15*Sec, 15*Sec)
		r.WantArrivals(0, 10*Sec, 20*Sec, 30*Sec)
	})
}

func TestTimeoutsOfTheClientDoNotCountTheWaitInTheBatch(t *testing.T) {
	play(t, polite.Policy{Rate: 0.1, Timeout: polite.Timeouts{Total: 2 * Sec}}, Always(OK.After(Sec)), func(r *Rig) {
		r.Client.Timeout = 3 * Sec
		runAll(r, pages(3, "a.test"), batch.Options{})
		r.WantArrivals(0, 10*Sec, 20*Sec)
	})
}

func TestUpdateReachesWaitingRequests(t *testing.T) {
	play(t, polite.Policy{Rate: 0.01}, Always(OK), func(r *Rig) {
		time.AfterFunc(5*Sec, func() { r.Update(polite.Policy{Rate: 1}, nil) })
		runAll(r, pages(4, "a.test"), batch.Options{})
		r.WantGapsOf(Sec)
		r.WantBetween("the run", r.Now(), 7*Sec, 8*Sec)
	})
}

func TestBatchAndDirectCallsShareOneRate(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		lost := make(chan int)
		go func() { lost <- r.Job(3, 20) }()
		runAll(r, pages(5, "site.test"), batch.Options{})
		if n := <-lost; n != 0 {
			r.Errorf("%d direct calls failed", n)
		}
		r.WantGapsOf(Sec)
		r.WantBetween("both", r.Now(), 24*Sec, 24*Sec)
	})
}

func TestDirectCallDoesNotWaitBehindTheBatch(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		direct := make(chan Answer, 1)
		time.AfterFunc(5500*Ms, func() { direct <- r.Get(Site) })
		runAll(r, pages(100, "site.test"), batch.Options{})
		r.WantBetween("the direct call", (<-direct).Elapsed, 500*Ms, 1500*Ms)
	})
}

func TestPlainClientGetsAPoolOfWorkers(t *testing.T) {
	Play(t, polite.Policy{}, Always(Status(429, "Retry-After", "5").After(Sec)), func(r *Rig) {
		r.Client = &http.Client{Transport: r.Server}
		for _, out := range run(r, pages(6, "a.test"), batch.Options{Workers: 3}) {
			r.WantStatus(out.Answer, 429)
		}
		r.WantArrivals(0, 0, 0, Sec, Sec, Sec)
	})
}

func TestLimitsAreLearnedAsWellAsByDirectCalls(t *testing.T) {
	const calls = 3000
	for name, c := range map[string]struct {
		policy polite.Policy
		server func() testserver.Handler
	}{
		"bare 429":    {server: func() testserver.Handler { return testserver.TokenBucket(20, 5).Handler(RTT, false) }},
		"Retry-After": {server: func() testserver.Handler { return testserver.FixedWindow(200, 10*Sec).Handler(RTT, true) }},
		"slow host": {polite.Policy{AutoConcurrency: polite.On}, func() testserver.Handler {
			return testserver.Pool(8, func() time.Duration { return 200 * Ms })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var direct time.Duration
			Play(t, c.policy, c.server(), func(r *Rig) {
				r.Job(50, calls)
				direct = r.Now()
			})
			Play(t, c.policy, c.server(), func(r *Rig) {
				runAll(r, pages(calls, "site.test"), batch.Options{Workers: 50})
				r.Logf("%v with %d refusals, against %v", r.Now(), r.Count(429), direct)
				r.WantBetween("the run", r.Now(), 0, direct*5/4)
				if n := r.Count(429); n > calls/10 {
					r.Errorf("%d requests were refused", n)
				}
			})
		})
	}
}

func TestCrawlerObeysRobotsTxtAndASlowFileTakesFewWorkers(t *testing.T) {
	serve := func(h Hit) Reply {
		switch {
		case h.Path != RobotsPath:
			return OK
		case h.Host == "slow.test":
			return OK.After(20 * Sec).With("User-agent: *\nDisallow: /0\nCrawl-delay: 5")
		}
		return Status(404)
	}
	play(t, polite.Crawler(BotAgent), serve, func(r *Rig) {
		all := run(r, append(pages(200, "slow.test"), pages(2, names("h%d.test", 50)...)...), batch.Options{Workers: 20})
		r.WantError(all[0].Answer, polite.ErrDisallowed)
		for _, out := range all[1:] {
			r.WantStatus(out.Answer, 200)
		}
		wantDoneBy(r, all[200:], 4*Sec)
		r.WantRobotsFetches(51)
		r.WantBetween("the run", r.Now(), 199*5*Sec, 20*Sec+199*6*Sec)
	})
}

func TestSubdomainsThatAwaitRobotsTxtHoldUpNoOtherSite(t *testing.T) {
	play(t, polite.Crawler(BotAgent), Always(OK.After(RTT)), func(r *Rig) {
		all := runAll(r, append(pages(1, names("h%d.shared.test", 500)...), pages(5, "other.test")...), batch.Options{Workers: 20})
		wantDoneBy(r, all[500:], 11*Sec)
		r.WantBetween("the run", r.Now(), 99*Sec, 110*Sec)
	})
}
