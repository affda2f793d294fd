package transport_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

func TestQueuedCallsFollowANewRate(t *testing.T) {
	for _, tt := range []struct {
		to   polite.Policy
		want []time.Duration
	}{
		{polite.Policy{Rate: 10}, []time.Duration{0, 550 * Ms, 650 * Ms}},
		{polite.Policy{Rate: 0.5}, []time.Duration{0, 1500 * Ms, 3500 * Ms}},
		{polite.Policy{}, []time.Duration{0, 500 * Ms, 500 * Ms}},
		{polite.Policy{Rate: 1, Burst: 50}, []time.Duration{0, Sec, 2 * Sec}},
		{polite.Policy{Rate: 10, Burst: 50, Group: "moved"}, []time.Duration{0, 600 * Ms, 700 * Ms}},
	} {
		Play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
			time.AfterFunc(500*Ms, func() { r.Update(tt.to, nil) })
			r.Job(3, 3)
			r.WantArrivals(tt.want...)
		})
	}
}

func TestRaisedConcurrencyAdmitsAtOnceAndALoweredOneDrains(t *testing.T) {
	Play(t, polite.Policy{Concurrency: 1}, Always(OK.After(10*Sec)), func(r *Rig) {
		time.AfterFunc(Sec, func() { r.Update(polite.Policy{Concurrency: 3}, nil) })
		time.AfterFunc(2*Sec, func() { r.Update(polite.Policy{Concurrency: 1}, nil) })
		r.Job(5, 5)
		r.WantArrivals(0, Sec, Sec, 11*Sec, 21*Sec)
	})
}

func TestUpdateGrantsNoFreshBurst(t *testing.T) {
	for _, from := range []polite.Policy{{Rate: 1, Burst: 5}, {Rate: 1000, Burst: 5}, {}} {
		Play(t, from, Always(OK), func(r *Rig) {
			r.Job(5, 5)
			r.Update(polite.Policy{Rate: 1, Burst: 5}, nil)
			time.Sleep(Sec)
			r.Job(2, 2)
			r.WantArrivals(0, 0, 0, 0, 0, Sec, 2*Sec)
		})
	}
}

func TestPausesBreakersAndLearnedRatesSurviveAnUpdate(t *testing.T) {
	limited := testserver.TokenBucket(10, 10).Handler(RTT, true)
	handler := func(h Hit) Reply {
		switch h.Host {
		case "paused.test":
			return longPause
		case "down.test":
			return Status(500)
		}
		return limited(h)
	}
	p := polite.Policy{Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}}
	Play(t, p, handler, func(r *Rig) {
		r.Get("http://paused.test")
		r.Get("http://down.test")
		r.Job(30, 500)
		p.Concurrency = 50
		r.Update(p, nil)
		r.WantRefusal(r.Get("http://paused.test"), polite.ErrPaused)
		r.WantRefusal(r.Get("http://down.test"), polite.ErrCircuitOpen)
		r.WantGap(70*Ms, 130*Ms)
	})
}

func TestPauseMovesWithItsHost(t *testing.T) {
	scopes := []polite.Policy{{}, {Group: "g"}, {Group: "h"}, {SplitBy: ByToken}, {Group: "g", SplitBy: ByToken}}
	for _, from := range scopes {
		for _, to := range scopes {
			PlayConfig(t, polite.Config{Hosts: Hosts{"site.test": from}}, Script(longPause, OK), func(r *Rig) {
				r.GetAs("alice", Site)
				for range 20 {
					r.Update(polite.Policy{}, Hosts{"site.test": to})
				}
				time.Sleep(20 * time.Minute)
				e := r.WantRefusal(r.GetAs("alice", Site), polite.ErrPaused)
				r.WantBetween("RetryAt", time.Until(e.RetryAt), 1800*Sec, 1801*Sec)
				r.WantStatus(r.GetAs("alice", "http://other.test"), 200)
				r.Transport.Resume("site.test")
				r.WantStatus(r.GetAs("alice", Site), 200)
			})
		}
	}
}

func TestGroupTakesOnThePauseOfAHostThatJoinsIt(t *testing.T) {
	Play(t, polite.Policy{}, Script(longPause, OK), func(r *Rig) {
		r.Get(Site)
		r.Update(polite.Policy{Group: "all"}, nil)
		r.WantRefusal(r.Get("http://other.test"), polite.ErrPaused)
	})
}

func TestPauseDrawnDuringAnUpdateMovesToo(t *testing.T) {
	const calls = 2000
	for range 3 {
		var sent, done sync.WaitGroup
		answer := make(chan struct{})
		base := BaseFunc(func(req *http.Request) (*http.Response, error) {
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
	Play(t, p, Always(OK), func(r *Rig) {
		r.Job(1, 60)
		p.Group = "new"
		r.Update(p, nil)
		time.Sleep(11 * time.Minute)
		r.Job(1, 13)
		r.WantBetween("the last call", r.Now(), 13*time.Minute, time.Hour)
	})
}

func TestUpdatesUnderLoadBreakNoBound(t *testing.T) {
	Play(t, polite.Policy{Rate: 20, Concurrency: 4}, Always(OK.With("x").After(150*Ms)), func(r *Rig) {
		var wg sync.WaitGroup
		wg.Go(func() {
			for i := range 1000 {
				time.Sleep(37 * Ms)
				rules := Hosts{"elsewhere.test": {Group: fmt.Sprint(i % 3)}}
				r.Update(polite.Policy{Rate: polite.Rate(10 + i%11), Concurrency: 1 + i%4}, rules)
				r.Transport.Resume("site.test")
			}
		})
		lost := r.Job(50, 500)
		wg.Wait()
		r.WantGapsOf(50 * Ms)
		if _, peak := r.Open(); lost > 0 || peak > 4 {
			r.Fatalf("%d lost, %d at once", lost, peak)
		}
	})
}

func TestUpdateToQuotaOffForgetsTheCount(t *testing.T) {
	for name, c := range map[string]struct {
		first Reply
		to    polite.Policy
	}{
		"one left":        {Status(200, ietf(0, 1, time.Hour)...), polite.Policy{Quota: polite.Off}},
		"spent":           {Status(200, ietf(0, 0, time.Hour)...), polite.Policy{Quota: polite.Off}},
		"spent and moved": {Status(200, ietf(0, 0, time.Hour)...), polite.Policy{Quota: polite.Off, Group: "new"}},
		"still in flight": {Status(200, ietf(0, 0, time.Hour)...).After(Sec), polite.Policy{Quota: polite.Off}},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, polite.Policy{}, Script(c.first, OK.After(10*Sec)), func(r *Rig) {
				first := r.Start(r.Context(), Site)
				r.Update(c.to, nil)
				first()
				if lost := r.Job(5, 5); lost > 0 {
					r.Fatalf("%d lost", lost)
				}
				r.WantBetween("done in", r.Now(), 10*Sec, 12*Sec)
			})
		})
	}
}

func TestUpdateToQuotaOffKeepsARetryAfter(t *testing.T) {
	h := Script(Status(429, "Retry-After", "600").After(Sec), Status(200, ietf(0, 0, time.Hour)...).After(Sec))
	Play(t, polite.Policy{Retry: Once}, h, func(r *Rig) {
		r.Job(2, 2)
		r.Update(polite.Policy{Quota: polite.Off}, nil)
		e := r.WantRefusal(r.Get(Site), polite.ErrPaused)
		r.WantBetween("RetryAt", time.Until(e.RetryAt), 600*Sec, 601*Sec)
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
		"off for the other": {on, off, 30 * Sec},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := polite.Config{Hosts: Hosts{"site.test": on, "other.test": on}}
			PlayConfig(t, cfg, withRobots(Status(404), robotsFile("Crawl-delay: 30")), func(r *Rig) {
				r.Get(other)
				r.Get(Site)
				r.Update(polite.Policy{}, Hosts{"site.test": c.site, "other.test": c.other})
				r.WantBetween("the next call took", r.Get(other).Elapsed, c.gap, c.gap)
			})
		})
	}
}

func TestCrawlDelayThatArrivesAfterRobotsOffIsIgnored(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(robotsFile("Crawl-delay: 30").After(Sec)), func(r *Rig) {
		first := r.Start(r.Context(), Site)
		r.Update(polite.Policy{}, nil)
		first()
		r.WantGap(0, 0)
	})
}
