package polite_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

func (r *rig) update(def polite.Policy, rules hosts) {
	r.Helper()
	if err := r.transport.Update(def, rules); err != nil {
		r.Error(err)
	}
}

func TestBadUpdateChangesNothing(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, always(ok), func(r *rig) {
		if err := r.transport.Update(polite.Policy{Rate: 9}, hosts{"a.test": {Burst: polite.Off}}); err == nil {
			r.Fatal("no error")
		}
		r.job(1, 2)
		r.wantArrivals(0, sec)
	})
}

func TestConfigIsCopiedInAndOut(t *testing.T) {
	given := []string{"A"}
	transport := polite.Must(polite.NewTransport(nil, polite.Config{Hosts: hosts{"Site.test": {SplitBy: given}}}))
	req := httptest.NewRequest("GET", site, nil)
	_, rules := transport.Policies()
	given[0], rules["Site.test"].SplitBy[0], transport.PolicyFor(req).SplitBy[0] = "B", "C", "D"
	if got := transport.PolicyFor(req).SplitBy[0]; got != "A" {
		t.Errorf("SplitBy became %s", got)
	}
}

func TestQueuedCallsFollowANewRate(t *testing.T) {
	for _, tt := range []struct {
		to   polite.Policy
		want []time.Duration
	}{
		{polite.Policy{Rate: 10}, []time.Duration{0, 550 * ms, 650 * ms}},
		{polite.Policy{Rate: 0.5}, []time.Duration{0, 1500 * ms, 3500 * ms}},
		{polite.Policy{}, []time.Duration{0, 500 * ms, 500 * ms}},
		{polite.Policy{Rate: 1, Burst: 50}, []time.Duration{0, sec, 2 * sec}},
		{polite.Policy{Rate: 10, Burst: 50, Group: "moved"}, []time.Duration{0, 600 * ms, 700 * ms}},
	} {
		play(t, polite.Policy{Rate: 1}, always(ok), func(r *rig) {
			time.AfterFunc(500*ms, func() { r.update(tt.to, nil) })
			r.job(3, 3)
			r.wantArrivals(tt.want...)
		})
	}
}

func TestRaisedConcurrencyAdmitsAtOnceAndALoweredOneDrains(t *testing.T) {
	play(t, polite.Policy{Concurrency: 1}, always(ok.After(10*sec)), func(r *rig) {
		time.AfterFunc(sec, func() { r.update(polite.Policy{Concurrency: 3}, nil) })
		time.AfterFunc(2*sec, func() { r.update(polite.Policy{Concurrency: 1}, nil) })
		r.job(5, 5)
		r.wantArrivals(0, sec, sec, 11*sec, 21*sec)
	})
}

func TestUpdateGrantsNoFreshBurst(t *testing.T) {
	for _, from := range []polite.Policy{{Rate: 1, Burst: 5}, {Rate: 1000, Burst: 5}, {}} {
		play(t, from, always(ok), func(r *rig) {
			r.job(5, 5)
			r.update(polite.Policy{Rate: 1, Burst: 5}, nil)
			time.Sleep(sec)
			r.job(2, 2)
			r.wantArrivals(0, 0, 0, 0, 0, sec, 2*sec)
		})
	}
}

func TestPausesBreakersAndLearnedRatesSurviveAnUpdate(t *testing.T) {
	limited := testserver.TokenBucket(10, 10).Handler(rtt, true)
	handler := func(h hit) reply {
		switch h.Host {
		case "paused.test":
			return longPause
		case "down.test":
			return status(500)
		}
		return limited(h)
	}
	p := polite.Policy{Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}}
	play(t, p, handler, func(r *rig) {
		r.get("http://paused.test")
		r.get("http://down.test")
		r.job(30, 500)
		p.Concurrency = 50
		r.update(p, nil)
		r.wantRefusal(r.get("http://paused.test"), polite.ErrPaused)
		r.wantRefusal(r.get("http://down.test"), polite.ErrCircuitOpen)
		r.wantGap(70*ms, 130*ms)
	})
}

func TestPauseMovesWithItsHost(t *testing.T) {
	scopes := []polite.Policy{{}, {Group: "g"}, {Group: "h"}, {SplitBy: byToken}, {Group: "g", SplitBy: byToken}}
	for _, from := range scopes {
		for _, to := range scopes {
			playConfig(t, polite.Config{Hosts: hosts{"site.test": from}}, script(longPause, ok), func(r *rig) {
				r.getAs("alice", site)
				for range 20 {
					r.update(polite.Policy{}, hosts{"site.test": to})
				}
				time.Sleep(20 * time.Minute)
				e := r.wantRefusal(r.getAs("alice", site), polite.ErrPaused)
				r.wantBetween("RetryAt", time.Until(e.RetryAt), 1800*sec, 1801*sec)
				r.wantStatus(r.getAs("alice", "http://other.test"), 200)
				r.transport.Resume("site.test")
				r.wantStatus(r.getAs("alice", site), 200)
			})
		}
	}
}

func TestGroupTakesOnThePauseOfAHostThatJoinsIt(t *testing.T) {
	play(t, polite.Policy{}, script(longPause, ok), func(r *rig) {
		r.get(site)
		r.update(polite.Policy{Group: "all"}, nil)
		r.wantRefusal(r.get("http://other.test"), polite.ErrPaused)
	})
}

func TestPauseDrawnDuringAnUpdateMovesToo(t *testing.T) {
	const calls = 2000
	for range 3 {
		var sent, done sync.WaitGroup
		answer := make(chan struct{})
		base := baseFunc(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/slow" {
				sent.Done()
				<-answer
			}
			return &http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {"3000"}}}, nil
		})
		transport := polite.Must(polite.NewTransport(base, polite.Config{}))
		get := func(host int, path string) error {
			req := polite.Must(http.NewRequest(http.MethodGet, fmt.Sprint("http://host", host, ".test", path), nil))
			req.Header.Set("Authorization", "a")
			_, err := transport.RoundTrip(req)
			return err
		}
		sent.Add(calls)
		for i := range calls {
			done.Go(func() { _ = get(i, "/slow") })
		}
		sent.Wait()
		close(answer)
		if err := transport.Update(polite.Policy{SplitBy: []string{"Authorization"}}, nil); err != nil {
			t.Fatal(err)
		}
		done.Wait()
		for i := range calls {
			if err := get(i, "/"); !errors.Is(err, polite.ErrPaused) {
				t.Fatalf("host %d: got %v, want ErrPaused", i, err)
			}
		}
	}
}

func TestSlowBucketGrantsNoFreshBurstLongAfterAMove(t *testing.T) {
	p := polite.Policy{Rate: polite.Per(60, time.Hour), Burst: 60}
	play(t, p, always(ok), func(r *rig) {
		r.job(1, 60)
		p.Group = "new"
		r.update(p, nil)
		time.Sleep(11 * time.Minute)
		r.job(1, 13)
		r.wantBetween("the last call", r.Now(), 13*time.Minute, time.Hour)
	})
}

// Not parallel, since it measures the heap of the whole process.
func TestReplacedRulesAreNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules := hosts{"long.test": {MaxWait: sec}}
		for i := range 500 {
			rules[fmt.Sprint("host", i, ".test")] = polite.Policy{Rate: 1}
		}
		base := baseFunc(func(req *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: 429, Header: http.Header{"Retry-After": {req.URL.RawQuery}}}, nil
		})
		def := polite.Policy{Retry: polite.Retry{Attempts: 1}, Adaptive: polite.Off}
		transport := polite.Must(polite.NewTransport(base, polite.Config{Default: def}))
		pause := func(url string) { polite.Must(transport.Client().Get(url)) }
		empty := heapInUse()
		pause("http://long.test/?600")
		var one int64
		for i := range 40 {
			pause(site + "/?1")
			rules["other.test"] = polite.Policy{Group: fmt.Sprint("group", i)}
			if err := transport.Update(def, rules); err != nil {
				t.Fatal(err)
			}
			if time.Sleep(2 * sec); i == 0 {
				one = heapInUse() - empty
			}
		}
		if kept := (heapInUse() - empty) / one; kept > 12 {
			t.Errorf("during a long pause, %d sets of rules are kept, want at most 12", kept)
		}
		time.Sleep(9 * time.Minute)
		if kept := (heapInUse() - empty) / one; kept > 1 {
			t.Errorf("after the last pause, %d sets of rules are kept, want 1", kept)
		}
		runtime.KeepAlive(transport)
	})
}

func TestUpdatesUnderLoadBreakNoBound(t *testing.T) {
	play(t, polite.Policy{Rate: 20, Concurrency: 4}, always(ok.With("x").After(150*ms)), func(r *rig) {
		var wg sync.WaitGroup
		wg.Go(func() {
			for i := range 1000 {
				time.Sleep(37 * ms)
				rules := hosts{"elsewhere.test": {Group: fmt.Sprint(i % 3)}}
				r.update(polite.Policy{Rate: polite.Rate(10 + i%11), Concurrency: 1 + i%4}, rules)
				r.transport.Resume("site.test")
			}
		})
		lost := r.job(50, 500)
		wg.Wait()
		r.wantGapsOf(50 * ms)
		if _, peak := r.Open(); lost > 0 || peak > 4 {
			r.Fatalf("%d lost, %d at once", lost, peak)
		}
	})
}

func TestUpdateToQuotaOffForgetsTheCount(t *testing.T) {
	for name, c := range map[string]struct {
		first reply
		to    polite.Policy
	}{
		"one left":        {status(200, ietf(0, 1, time.Hour)...), polite.Policy{Quota: polite.Off}},
		"spent":           {status(200, ietf(0, 0, time.Hour)...), polite.Policy{Quota: polite.Off}},
		"spent and moved": {status(200, ietf(0, 0, time.Hour)...), polite.Policy{Quota: polite.Off, Group: "new"}},
		"still in flight": {status(200, ietf(0, 0, time.Hour)...).After(sec), polite.Policy{Quota: polite.Off}},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, polite.Policy{}, script(c.first, ok.After(10*sec)), func(r *rig) {
				first := r.start(r.Context(), site)
				r.update(c.to, nil)
				first()
				if lost := r.job(5, 5); lost > 0 {
					r.Fatalf("%d lost", lost)
				}
				r.wantBetween("done in", r.Now(), 10*sec, 12*sec)
			})
		})
	}
}

func TestUpdateToQuotaOffKeepsARetryAfter(t *testing.T) {
	h := script(status(429, "Retry-After", "600").After(sec), status(200, ietf(0, 0, time.Hour)...).After(sec))
	play(t, polite.Policy{Retry: once}, h, func(r *rig) {
		r.job(2, 2)
		r.update(polite.Policy{Quota: polite.Off}, nil)
		e := r.wantRefusal(r.get(site), polite.ErrPaused)
		r.wantBetween("RetryAt", time.Until(e.RetryAt), 600*sec, 601*sec)
	})
}

func TestCrawlDelayInAGroupEndsWithItsHostsRobots(t *testing.T) {
	const other = "http://other.test"
	off := polite.Policy{Group: "g"}
	on := obeying(off)
	for name, c := range map[string]struct {
		site, other polite.Policy
		gap         time.Duration
	}{
		"off for both":      {off, off, 0},
		"off for that host": {off, on, 0},
		"off for the other": {on, off, 30 * sec},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := polite.Config{Hosts: hosts{"site.test": on, "other.test": on}}
			playConfig(t, cfg, withRobots(status(404), robotsFile("Crawl-delay: 30")), func(r *rig) {
				r.get(other)
				r.get(site)
				r.update(polite.Policy{}, hosts{"site.test": c.site, "other.test": c.other})
				r.wantBetween("the next call took", r.get(other).elapsed, c.gap, c.gap)
			})
		})
	}
}

func TestCrawlDelayThatArrivesAfterRobotsOffIsIgnored(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(robotsFile("Crawl-delay: 30").After(sec)), func(r *rig) {
		first := r.start(r.Context(), site)
		r.update(polite.Policy{}, nil)
		first()
		r.wantGap(0, 0)
	})
}
