package polite_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
)

func TestPauseThatComesAfterAMoveGoesWithItsHost(t *testing.T) {
	for _, to := range []polite.Policy{{Group: "g"}, {SplitBy: byToken}} {
		play(t, polite.Policy{}, script(status(429, "Retry-After", "60").After(2*sec), ok), func(r *rig) {
			time.AfterFunc(sec, func() { r.update(to, nil) })
			r.wantStatus(r.getAs("alice", site), 200)
			r.wantGapsOf(62 * sec)
		})
	}
}

func TestMovingBackGrantsNoFreshBurst(t *testing.T) {
	p := polite.Policy{Rate: 1, Burst: 5}
	play(t, p, always(ok), func(r *rig) {
		r.get(site)
		r.update(p, hosts{"site.test": {Group: "g"}})
		r.get(site)
		time.Sleep(9 * sec)
		r.job(5, 5)
		r.update(p, nil)
		r.job(2, 2)
		r.wantArrivals(0, sec, 10*sec, 10*sec, 10*sec, 10*sec, 10*sec, 11*sec, 12*sec)
	})
}

func TestMovedCallsKeepTheirOrder(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, always(ok), func(r *rig) {
		var w []func() answer
		for i := range 10 {
			w = append(w, r.start(r.Context(), fmt.Sprint(site, "/", i)))
		}
		r.update(polite.Policy{Rate: 1, Group: "g"}, nil)
		for _, f := range w {
			f()
		}
		if !slices.IsSorted(r.paths()) {
			t.Error(r.paths())
		}
	})
}

func TestCrawlDelayMovesWithItsHost(t *testing.T) {
	p := polite.Policy{Robots: polite.On, UserAgent: "bot/1"}
	play(t, p, func(h hit) reply {
		if h.Path == "/robots.txt" {
			return ok.With("User-agent: *\nCrawl-delay: 10\n")
		}
		return ok
	}, func(r *rig) {
		time.AfterFunc(15*sec, func() { r.update(p, hosts{"site.test": {Group: "g"}}) })
		r.job(5, 5)
		r.wantGapsOf(10 * sec)
	})
}

func TestMovedPauseOutlastsManyFurtherMoves(t *testing.T) {
	play(t, polite.Policy{}, script(longPause, ok), func(r *rig) {
		r.getAs("alice", site)
		for i := range 30 {
			r.update(polite.Policy{SplitBy: byToken}, hosts{"other.test": {Group: fmt.Sprint(i)}})
		}
		r.wantRefusal(r.getAs("alice", site), polite.ErrPaused)
	})
}

func TestResumedPauseDoesNotComeBackWithItsHost(t *testing.T) {
	play(t, polite.Policy{}, script(longPause, ok), func(r *rig) {
		r.get(site)
		r.update(polite.Policy{Group: "g"}, nil)
		r.transport.Resume("g")
		r.update(polite.Policy{}, nil)
		r.wantStatus(r.get(site), 200)
	})
}
