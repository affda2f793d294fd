package transport_test

import (
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

var longPause = Status(429, "Retry-After", "3000")

func TestOneTenantsPauseSparesTheOthers(t *testing.T) {
	Play(t, polite.Policy{SplitBy: ByToken}, Script(longPause, OK), func(r *Rig) {
		r.GetAs("alice", Site)
		r.WantStatus(r.GetAs("bob", Site), 200)
		r.WantStatus(r.Get(Site), 200)
		r.WantStatus(r.GetAs("alice", "http://other.test"), 200)
		r.WantRefusal(r.GetAs("alice", Site), polite.ErrPaused)
	})
}

func TestTenantsAndGroupsShareOneRobotsFile(t *testing.T) {
	cfg := polite.Config{Default: polite.Policy{Robots: polite.On, UserAgent: "bot", SplitBy: ByToken}, Hosts: Hosts{"site.test/g": {Group: "g"}}}
	PlayConfig(t, cfg, Always(OK), func(r *Rig) {
		r.GetAs("alice", Site+"/a")
		r.GetAs("bob", Site+"/b")
		r.GetAs("bob", Site+"/g")
		r.WantPaths("/robots.txt", "/a", "/b", "/g")
	})
}

func TestResumeLiftsPausesAndClosesBreakersOfAllAHostsStates(t *testing.T) {
	cfg := polite.Config{
		Default: polite.Policy{SplitBy: ByToken, Retry: Once, Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}},
		Hosts:   Hosts{"*.test/g": {Group: "g"}},
	}
	PlayConfig(t, cfg, Script(longPause, Status(500), longPause, longPause, OK), func(r *Rig) {
		calls := func() (got []int) {
			for _, c := range [][2]string{{"alice", Site}, {"bob", Site}, {"bob", Site + "/g"}, {"bob", "http://other.test"}} {
				got = append(got, r.GetAs(c[0], c[1]).Status)
			}
			return got
		}
		calls()
		r.Transport.Resume("SITE.test:443")
		if got := calls(); !slices.Equal(got, []int{200, 200, 200, 0}) || r.Now() > Sec {
			r.Fatalf("got %v after %v", got, r.Now())
		}
	})
}

func TestResumeReleasesWaitingCalls(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(200, ietf(0, 0, time.Minute)...), OK), func(r *Rig) {
		r.Get(Site)
		waiting := r.Start(r.Context(), Site)
		time.Sleep(Sec)
		r.Transport.Resume("site.test")
		waiting()
		r.WantArrivals(0, Sec)
	})
}
