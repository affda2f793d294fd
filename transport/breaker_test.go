package transport_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestBreakerProbesAtDoublingIntervals(t *testing.T) {
	p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Failures: 2, MaxCooldown: 4 * Sec}}
	Play(t, p, outageFor(6), func(r *Rig) {
		r.Job(1, 8)
		r.WantArrivals(0, 0, Sec, 3*Sec, 7*Sec, 11*Sec, 15*Sec, 15*Sec)
	})
}

// outageFor fails the first n requests.
func outageFor(n int) func(Hit) Reply {
	return func(h Hit) Reply {
		if h.N <= n {
			return Status(500)
		}
		return OK
	}
}

func TestNamedCooldownFailsCallsAtOnce(t *testing.T) {
	p := polite.Policy{Breaker: polite.Breaker{Failures: 1, Cooldown: 30 * Sec}}
	Play(t, p, Script(Reply{Err: ErrReset}, OK), func(r *Rig) {
		if e := r.WantRefusal(r.Get(Site), polite.ErrCircuitOpen, ErrReset); e.Attempts != 1 {
			r.Fatalf("Attempts = %d, want 1", e.Attempts)
		}
		e := r.WantRefusal(r.Get(Site), polite.ErrCircuitOpen)
		time.Sleep(time.Until(e.RetryAt))
		r.WantStatus(r.Get(Site), 200)
		r.WantArrivals(0, 30*Sec)
	})
}

func TestOneBadURLCannotOpenTheBreaker(t *testing.T) {
	Play(t, polite.Policy{Retry: polite.Retry{Attempts: 20}, Breaker: polite.Breaker{Failures: 2, Cooldown: time.Hour}}, outageFor(20), func(r *Rig) {
		r.WantStatus(r.Get(Site), 500)
		r.WantStatus(r.Get(Site), 200)
	})
}

func TestWhatCountsTowardTheBreaker(t *testing.T) {
	for name, tt := range map[string]struct {
		between Reply
		opens   bool
	}{
		"a success resets":        {Status(404), false},
		"a throttle is neutral":   {Status(503, "Retry-After", "1"), true},
		"a deadline is neutral":   {OK.After(time.Hour), true},
		"a bad request's neutral": {Reply{Err: errors.New("net/http: invalid header field value")}, true},
	} {
		p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Failures: 2, Cooldown: time.Hour}}
		Play(t, p, Script(Status(500), tt.between, Status(500), OK), func(r *Rig) {
			for range 4 {
				r.GetWithin(10 * Sec)
			}
			if n := len(r.Hits()); n < 3 || (n == 3) != tt.opens {
				r.Errorf("%s: %d hits", name, n)
			}
		})
	}
}

func TestCallsQueuedBeforeTheBreakerOpenedNeitherSendNorWaitForAToken(t *testing.T) {
	p := polite.Policy{Rate: 0.1, Retry: Once, Breaker: polite.Breaker{Failures: 1, Cooldown: time.Minute}}
	Play(t, p, Always(Status(500).After(Sec)), func(r *Rig) {
		r.Job(20, 20)
		r.WantHits(1)
		r.WantBetween("all were done at", r.Now(), Sec, Sec)
	})
}

func TestProbeGivesUpItsPlaceWhenItEndsNeutrallyOrAfterThirtySeconds(t *testing.T) {
	p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Failures: 1}}
	for cancelAt, next := range map[time.Duration]time.Duration{5 * Sec: 5 * Sec, 40 * Sec: 31 * Sec} {
		Play(t, p, Script(Status(500), OK.After(50*Sec), OK), func(r *Rig) {
			r.Get(Site)
			ctx, cancel := context.WithCancel(r.Context())
			time.AfterFunc(cancelAt, cancel)
			defer r.Start(ctx, Site)()
			r.WantStatus(r.Get(Site), 200)
			r.WantArrivals(0, Sec, next)
		})
	}
}

func TestProbeSlowerThanItsPlaceStillClosesTheBreaker(t *testing.T) {
	p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Failures: 1}}
	Play(t, p, Script(Status(500), OK.After(40*Sec)), func(r *Rig) {
		r.Get(Site)
		r.Job(4, 4)
		r.WantArrivals(0, Sec, 31*Sec, 41*Sec, 41*Sec)
	})
}

func TestCallsWaitForAHangingProbeOnlyUntilBreakerWait(t *testing.T) {
	p := polite.Policy{Retry: Once, Breaker: polite.Breaker{Failures: 1, Wait: 10 * Sec}}
	Play(t, p, Script(Status(500), OK.After(25*Sec)), func(r *Rig) {
		r.Get(Site)
		defer r.Start(r.Context(), Site)()
		r.WantError(r.Get(Site), polite.ErrCircuitOpen)
		r.WantBetween("gave up at", r.Now(), 10*Sec, 10*Sec)
		r.WantRefusal(r.Get(Site), polite.ErrCircuitOpen)
	})
}

func TestRunOfBadURLsDoesNotKeepAHealthyHostShut(t *testing.T) {
	handler := func(h Hit) Reply {
		if h.Path == "/bad" {
			return Status(500).After(RTT)
		}
		return OK.After(RTT)
	}
	Play(t, polite.Policy{Concurrency: 1}, handler, func(r *Rig) {
		lost := r.JobOver(10, 1000, func(n int) string {
			if 100 <= n && n < 106 {
				return Site + "/bad"
			}
			return Site
		})
		if lost != 6 {
			r.Fatalf("%d calls lost, want the 6 bad ones", lost)
		}
	})
}

func TestCallsAfterALongSilenceWaitForTheirProbe(t *testing.T) {
	Play(t, polite.Policy{Retry: Once}, Outage(0, time.Minute), func(r *Rig) {
		r.Job(5, 5)
		time.Sleep(5 * time.Minute)
		if lost := r.Job(10, 100); lost > 0 {
			r.Fatalf("%d calls lost", lost)
		}
	})
}
