package storetest

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

// Hosts tests that transports which share a store treat a host as one client would.
func Hosts(t *testing.T, b Backend) {
	run(t, b, map[string]func(*Fleet){
		"a rate is kept, used and shared evenly": rateIsKeptAndShared,
		"a concurrency is kept and used":         concurrencyIsKeptAndUsed,
		"a throttle holds later processes":       func(f *Fleet) { holdsLaterProcesses(f, testserver.Status(429, "Retry-After", "3000")) },
		"a spent quota holds later processes": func(f *Fleet) {
			holdsLaterProcesses(f, testserver.Status(200, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "3000"))
		},
		"a resume frees a process that waits": resumeFreesAProcessThatWaits,
		"a ban slows later processes":         banSlowsLaterProcesses,
		"a lesson spares later processes":     lessonSparesLaterProcesses,
	}, NewFleet)
}

// Fails makes a call that must end with the given error.
func (f *Fleet) Fails(t *polite.Transport, c Call, want error) {
	f.Helper()
	if _, err := c.Do(f.Context(), t); !errors.Is(err, want) {
		f.Errorf("%+v: got %v, want %v", c, err, want)
	}
}

// Throttled returns how many of the hits got a 429.
func Throttled(hits []testserver.Hit) (n int) {
	for _, h := range hits {
		if h.Reply.Status == http.StatusTooManyRequests {
			n++
		}
	}
	return n
}

var noRetries = polite.Policy{Retry: polite.Retry{Attempts: 1}}

func rateIsKeptAndShared(f *Fleet) {
	p := polite.Policy{Rate: 10}
	hits := f.Press(9*time.Second, 2, byTransport(Call{}), f.JoinWith(p), f.JoinWith(p), f.JoinWith(p))
	between(f.T, "hits", len(hits), 88, 91)
	between(f.T, "the busiest second", Busiest(hits, time.Second), 10, 11)
	for _, own := range []string{"0", "1", "2"} {
		between(f.T, "hits of one", len(ofTenant(hits, own)), 25, 35)
	}
}

func concurrencyIsKeptAndUsed(f *Fleet) {
	p := polite.Policy{Concurrency: 3}
	hits := f.Press(5*time.Second, 3, always(Call{Delay: 500 * time.Millisecond}), f.JoinWith(p), f.JoinWith(p))
	_, peak := f.Host.Open()
	between(f.T, "at once", peak, 3, 3)
	between(f.T, "hits", len(hits), 24, 33)
}

func holdsLaterProcesses(f *Fleet, first testserver.Reply) {
	for _, credential := range []string{"", "Bearer ann"} {
		f.Host = testserver.New(testserver.Script(first, testserver.Reply{}))
		c := Call{Credential: credential}
		f.Passes(f.JoinWith(noRetries), c)
		for range 4 {
			f.Fails(f.JoinWith(noRetries), c, polite.ErrPaused)
			time.Sleep(13 * time.Minute)
		}
		between(f.T, "hits in the pause with credential "+credential, len(f.Host.Hits()), 1, 1)
		time.Sleep(10 * time.Minute)
		f.Passes(f.JoinWith(noRetries), c)
	}
}

func resumeFreesAProcessThatWaits(f *Fleet) {
	f.Host = testserver.New(testserver.Script(testserver.Status(429, "Retry-After", "60"), testserver.Reply{}))
	admin := f.JoinWith(noRetries)
	time.AfterFunc(5*time.Second, func() { admin.Resume("a.test") })
	f.Passes(f.JoinWith(noRetries), Call{Tenant: "ann"})
	f.Passes(f.JoinWith(noRetries), Call{Tenant: "ann"})
	between(f.T, "the second call's end", f.Host.Now(), 5*time.Second, 5600*time.Millisecond)
}

func banSlowsLaterProcesses(f *Fleet) {
	p := polite.Policy{Rate: 4, Blocked: polite.Blocked{After: 3, Pause: time.Hour}}
	first := f.JoinWith(p)
	for range 3 {
		f.Passes(first, Call{Status: http.StatusForbidden})
	}
	f.Fails(f.JoinWith(p), Call{}, polite.ErrBlocked)
	time.Sleep(day)
	between(f.T, "hits at half the rate", len(f.Press(10*time.Second, 2, always(Call{}), f.JoinWith(p))), 19, 21)
}

func lessonSparesLaterProcesses(f *Fleet) {
	f.Host = testserver.New(testserver.TokenBucket(4, 4).Handler(20*time.Millisecond, true))
	f.Press(time.Minute, 8, always(Call{}), f.JoinWith(polite.Policy{}))
	time.Sleep(5 * time.Minute)
	hits := f.Press(5*time.Second, 8, always(Call{}), f.JoinWith(polite.Policy{}))
	between(f.T, "refusals", Throttled(hits), 0, 0)
	between(f.T, "hits", len(hits), 15, 24)
}
