package polite_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/polite/polite"
)

func TestBreakerProbesAtDoublingIntervals(t *testing.T) {
	p := polite.Policy{Retry: once, Breaker: polite.Breaker{Failures: 2, MaxCooldown: 4 * sec}}
	play(t, p, outageFor(6), func(r *rig) {
		r.job(1, 8)
		r.wantArrivals(0, 0, sec, 3*sec, 7*sec, 11*sec, 15*sec, 15*sec)
	})
}

// outageFor fails the first n requests.
func outageFor(n int) func(hit) reply {
	return func(h hit) reply {
		if h.N <= n {
			return status(500)
		}
		return ok
	}
}

func TestNamedCooldownFailsCallsAtOnce(t *testing.T) {
	p := polite.Policy{Breaker: polite.Breaker{Failures: 1, Cooldown: 30 * sec}}
	play(t, p, script(reply{Err: errReset}, ok), func(r *rig) {
		if e := r.wantRefusal(r.get(site), polite.ErrCircuitOpen, errReset); e.Attempts != 1 {
			r.Fatalf("Attempts = %d, want 1", e.Attempts)
		}
		e := r.wantRefusal(r.get(site), polite.ErrCircuitOpen)
		time.Sleep(time.Until(e.RetryAt))
		r.wantStatus(r.get(site), 200)
		r.wantArrivals(0, 30*sec)
	})
}

func TestOneBadURLCannotOpenTheBreaker(t *testing.T) {
	play(t, polite.Policy{Retry: polite.Retry{Attempts: 20}, Breaker: polite.Breaker{Failures: 2, Cooldown: time.Hour}}, outageFor(20), func(r *rig) {
		r.wantStatus(r.get(site), 500)
		r.wantStatus(r.get(site), 200)
	})
}

func TestWhatCountsTowardTheBreaker(t *testing.T) {
	for name, tt := range map[string]struct {
		between reply
		opens   bool
	}{
		"a success resets":        {status(404), false},
		"a throttle is neutral":   {status(503, "Retry-After", "1"), true},
		"a deadline is neutral":   {ok.After(time.Hour), true},
		"a bad request's neutral": {reply{Err: errors.New("net/http: invalid header field value")}, true},
	} {
		p := polite.Policy{Retry: once, Breaker: polite.Breaker{Failures: 2, Cooldown: time.Hour}}
		play(t, p, script(status(500), tt.between, status(500), ok), func(r *rig) {
			for range 4 {
				r.getWithin(10 * sec)
			}
			if n := len(r.Hits()); n < 3 || (n == 3) != tt.opens {
				r.Errorf("%s: %d hits", name, n)
			}
		})
	}
}

func TestCallsQueuedBeforeTheBreakerOpenedNeitherSendNorWaitForAToken(t *testing.T) {
	p := polite.Policy{Rate: 0.1, Retry: once, Breaker: polite.Breaker{Failures: 1, Cooldown: time.Minute}}
	play(t, p, always(status(500).After(sec)), func(r *rig) {
		r.job(20, 20)
		r.wantHits(1)
		r.wantBetween("all were done at", r.Now(), sec, sec)
	})
}

func TestProbeGivesUpItsPlaceWhenItEndsNeutrallyOrAfterThirtySeconds(t *testing.T) {
	p := polite.Policy{Retry: once, Breaker: polite.Breaker{Failures: 1}}
	for cancelAt, next := range map[time.Duration]time.Duration{5 * sec: 5 * sec, 40 * sec: 31 * sec} {
		play(t, p, script(status(500), ok.After(50*sec), ok), func(r *rig) {
			r.get(site)
			ctx, cancel := context.WithCancel(r.Context())
			time.AfterFunc(cancelAt, cancel)
			defer r.start(ctx, site)()
			r.wantStatus(r.get(site), 200)
			r.wantArrivals(0, sec, next)
		})
	}
}

func TestProbeSlowerThanItsPlaceStillClosesTheBreaker(t *testing.T) {
	p := polite.Policy{Retry: once, Breaker: polite.Breaker{Failures: 1}}
	play(t, p, script(status(500), ok.After(40*sec)), func(r *rig) {
		r.get(site)
		r.job(4, 4)
		r.wantArrivals(0, sec, 31*sec, 41*sec, 41*sec)
	})
}

func TestCallsWaitForAHangingProbeOnlyUntilBreakerWait(t *testing.T) {
	p := polite.Policy{Retry: once, Breaker: polite.Breaker{Failures: 1, Wait: 10 * sec}}
	play(t, p, script(status(500), ok.After(25*sec)), func(r *rig) {
		r.get(site)
		defer r.start(r.Context(), site)()
		r.wantError(r.get(site), polite.ErrCircuitOpen)
		r.wantBetween("gave up at", r.Now(), 10*sec, 10*sec)
		r.wantRefusal(r.get(site), polite.ErrCircuitOpen)
	})
}

func TestRunOfBadURLsDoesNotKeepAHealthyHostShut(t *testing.T) {
	handler := func(h hit) reply {
		if h.Path == "/bad" {
			return status(500).After(rtt)
		}
		return ok.After(rtt)
	}
	play(t, polite.Policy{Concurrency: 1}, handler, func(r *rig) {
		lost := r.jobOver(10, 1000, func(n int) string {
			if 100 <= n && n < 106 {
				return site + "/bad"
			}
			return site
		})
		if lost != 6 {
			r.Fatalf("%d calls lost, want the 6 bad ones", lost)
		}
	})
}

func TestCallsAfterALongSilenceWaitForTheirProbe(t *testing.T) {
	play(t, polite.Policy{Retry: once}, outage(0, time.Minute), func(r *rig) {
		r.job(5, 5)
		time.Sleep(5 * time.Minute)
		if lost := r.job(10, 100); lost > 0 {
			r.Fatalf("%d calls lost", lost)
		}
	})
}
