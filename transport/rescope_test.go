package transport_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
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
