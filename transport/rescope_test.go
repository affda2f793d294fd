package transport_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/transport"
)

func TestPauseThatComesAfterAMoveGoesWithItsHost(t *testing.T) {
	for _, to := range []polite.Policy{{Group: "g"}, {SplitBy: ByToken}} {
		Play(t, polite.Policy{}, Script(Status(429, "Retry-After", "60").After(2*Sec), OK), func(r *Rig) {
			time.AfterFunc(Sec, func() { r.Update(to, nil) })
			r.WantStatus(r.GetAs("alice", Site), 200)
			r.WantGapsOf(62 * Sec)
		})
	}
}

func TestMovingBackGrantsNoFreshBurst(t *testing.T) {
	p := polite.Policy{Rate: 1, Burst: 5}
	Play(t, p, Always(OK), func(r *Rig) {
		r.Get(Site)
		r.Update(p, Hosts{"site.test": {Group: "g"}})
		r.Get(Site)
		time.Sleep(9 * Sec)
		r.Job(5, 5)
		r.Update(p, nil)
		r.Job(2, 2)
		r.WantArrivals(0, Sec, 10*Sec, 10*Sec, 10*Sec, 10*Sec, 10*Sec, 11*Sec, 12*Sec)
	})
}

func TestMovedCallsKeepTheirOrder(t *testing.T) {
	Play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		var w []func() Answer
		for i := range 10 {
			w = append(w, r.Start(r.Context(), fmt.Sprint(Site, "/", i)))
		}
		r.Update(polite.Policy{Rate: 1, Group: "g"}, nil)
		for _, f := range w {
			f()
		}
		if !slices.IsSorted(r.Paths()) {
			t.Error(r.Paths())
		}
	})
}

func TestCrawlDelayMovesWithItsHost(t *testing.T) {
	p := polite.Policy{Robots: polite.On, UserAgent: "bot/1"}
	Play(t, p, func(h Hit) Reply {
		if h.Path == "/robots.txt" {
			return OK.With("User-agent: *\nCrawl-delay: 10\n")
		}
		return OK
	}, func(r *Rig) {
		time.AfterFunc(15*Sec, func() { r.Update(p, Hosts{"site.test": {Group: "g"}}) })
		r.Job(5, 5)
		r.WantGapsOf(10 * Sec)
	})
}

func TestMovedPauseOutlastsManyFurtherMoves(t *testing.T) {
	Play(t, polite.Policy{}, Script(longPause, OK), func(r *Rig) {
		r.GetAs("alice", Site)
		for i := range 30 {
			r.Update(polite.Policy{SplitBy: ByToken}, Hosts{"other.test": {Group: fmt.Sprint(i)}})
		}
		r.WantRefusal(r.GetAs("alice", Site), polite.ErrPaused)
	})
}

func TestResumedPauseDoesNotComeBackWithItsHost(t *testing.T) {
	Play(t, polite.Policy{}, Script(longPause, OK), func(r *Rig) {
		r.Get(Site)
		r.Update(polite.Policy{Group: "g"}, nil)
		r.Transport.Resume("g")
		r.Update(polite.Policy{}, nil)
		r.WantStatus(r.Get(Site), 200)
	})
}

// extendedPause pauses the host until 11s, and at 1.9s until 11.9s, which is beyond the first pause's jitter.
var extendedPause = Script(Status(429, "Retry-After", "10").After(Sec), Status(429, "Retry-After", "10").After(1900*Ms), OK)

func TestSmallExtensionOfAPauseFollowsItsHostIntoAGroup(t *testing.T) {
	Play(t, polite.Policy{Retry: Once}, extendedPause, func(r *Rig) {
		defer r.Start(r.Context(), Site)()
		defer r.Start(r.Context(), Site)()
		time.AfterFunc(1500*Ms, func() { r.Update(polite.Policy{Retry: Once, Group: "g"}, nil) })
		time.Sleep(1200 * Ms)
		r.WantStatus(r.Get(Site), 200)
		r.WantBetween("the waiting call's arrival", r.Arrivals()[2], 11900*Ms, 13*Sec)
	})
}

func TestSmallExtensionOfAPauseReachesEveryTenantOfASplit(t *testing.T) {
	Play(t, polite.Policy{Retry: Once, InferScope: polite.Off}, extendedPause, func(r *Rig) {
		var wg sync.WaitGroup
		for tenant, start := range map[string]time.Duration{
			"first": 0, "extends": Ms, "waits": 1200 * Ms, "waits too": 1200 * Ms, "after the update": 1700 * Ms, "after the extension": 5 * Sec,
		} {
			wg.Go(func() {
				time.Sleep(start)
				r.GetAs(tenant, Site)
			})
		}
		time.Sleep(1500 * Ms)
		r.Update(polite.Policy{Retry: Once, SplitBy: ByToken}, nil)
		wg.Wait()
		r.WantHits(6)
		for _, h := range r.Hits()[2:] {
			r.WantBetween("the arrival of "+h.Header.Get("Authorization"), h.At, 11901*Ms, 13*Sec)
		}
	})
}

func TestPauseInAnOuterQueueFollowsACallThatMovedBeneathIt(t *testing.T) {
	retry := transport.Retry{Attempts: 2, Backoff: func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 2 * Sec }}
	layers := stacked(transport.RateLimit{}, retry, transport.Concurrency{})
	playRouting(t, everyHost(layers...), Script(Status(500), Status(429, "Retry-After", "60"), OK), func(r *Rig, router *transport.Router) {
		time.AfterFunc(Sec, func() { router.Update(everyHost(append(layers, transport.Scope{Group: "g"})...), true) })
		r.WantStatus(r.Get(Site), 429)
		r.WantStatus(r.Get(Site), 200)
		r.WantBetween("the next call's arrival", r.Arrivals()[2], 62*Sec, 70*Sec)
	})
}

func TestPauseOutlastsAnUpdateToFewerQueues(t *testing.T) {
	before := everyHost(transport.RateLimit{}, passOn, transport.Concurrency{})
	playRouting(t, before, Script(Status(429, "Retry-After", "60"), OK), func(r *Rig, router *transport.Router) {
		r.Get(Site)
		router.Update(everyHost(transport.RateLimit{}, transport.Concurrency{}), false)
		r.WantStatus(r.Get(Site), 200)
		r.WantGapsOf(60 * Sec)
	})
}
