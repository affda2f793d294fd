package testrig

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite"
)

// WantGap makes three calls and checks the gap between the last two.
func (r *Rig) WantGap(least, most time.Duration) {
	r.Helper()
	r.Job(1, 3)
	at := r.Arrivals()
	r.WantBetween("the gap", at[len(at)-1]-at[len(at)-2], least, most)
}

// Arrivals returns when each request reached the server.
func (r *Rig) Arrivals() (at []time.Duration) {
	for _, h := range r.Hits() {
		at = append(at, h.At)
	}
	return at
}

// Paths returns the path of each request, in order of arrival.
func (r *Rig) Paths() (paths []string) {
	for _, h := range r.Hits() {
		paths = append(paths, h.Path)
	}
	return paths
}

// Count returns how many requests got the status.
func (r *Rig) Count(status int) (n int) {
	for _, h := range r.Hits() {
		if h.Reply.Status == status {
			n++
		}
	}
	return n
}

// WantHits checks how many requests the server saw.
func (r *Rig) WantHits(n int) {
	r.Helper()
	if got := len(r.Hits()); got != n {
		r.Fatalf("the server saw %d requests, want %d", got, n)
	}
}

// WantArrivals checks exactly when the requests arrived.
func (r *Rig) WantArrivals(want ...time.Duration) {
	r.Helper()
	if got := r.Arrivals(); !slices.Equal(got, want) {
		r.Fatalf("requests arrived at %v, want %v", got, want)
	}
}

// WantPaths checks which paths the server saw, and in what order.
func (r *Rig) WantPaths(want ...string) {
	r.Helper()
	if got := r.Paths(); !slices.Equal(got, want) {
		r.Fatalf("the server saw %v, want %v", got, want)
	}
}

// WantGapsOf checks that no two requests arrived less than least apart.
func (r *Rig) WantGapsOf(least time.Duration) {
	r.Helper()
	at := r.Arrivals()
	for i := 1; i < len(at); i++ {
		if at[i]-at[i-1] < least {
			r.Fatalf("requests arrived at %v and %v, less than %v apart", at[i-1], at[i], least)
		}
	}
}

// WantBetween checks that got lies within the bounds, which are inclusive.
func (r *Rig) WantBetween(what string, got, least, most time.Duration) {
	r.Helper()
	if got < least || got > most {
		r.Fatalf("%s: %v, want %v to %v", what, got, least, most)
	}
}

// WantStatus checks that the call ended in a response with the status.
func (r *Rig) WantStatus(a Answer, status int) {
	r.Helper()
	if a.Err != nil || a.Status != status {
		r.Fatalf("got status %d, error %v; want status %d", a.Status, a.Err, status)
	}
}

// WantError checks that the call ended in a *polite.Error that matches all targets.
func (r *Rig) WantError(a Answer, targets ...error) *polite.Error {
	r.Helper()
	e, ok := errors.AsType[*polite.Error](a.Err)
	if !ok {
		r.Fatalf("got status %d, error %v; want a *polite.Error matching %v", a.Status, a.Err, targets)
	}
	for _, target := range targets {
		if !errors.Is(a.Err, target) {
			r.Fatalf("error %q does not match %q", a.Err, target)
		}
	}
	return e
}

// WantRefusal is WantError for a call that must not have waited.
func (r *Rig) WantRefusal(a Answer, targets ...error) *polite.Error {
	r.Helper()
	e := r.WantError(a, targets...)
	if a.Elapsed != 0 || e.RetryableError() || !e.RetryAt.After(time.Now()) {
		r.Fatalf("%v: came after %v, retryable %v, RetryAt in %v; want a refusal at once", e, a.Elapsed, e.RetryableError(), time.Until(e.RetryAt))
	}
	return e
}

// WantRobotsFetches checks how often the server was asked for robots.txt.
func (r *Rig) WantRobotsFetches(want int) {
	r.Helper()
	if got := strings.Count(strings.Join(r.Paths(), " "), RobotsPath); got != want {
		r.Fatalf("robots.txt was fetched %d times, want %d", got, want)
	}
}

// WantDisallowed checks that the site's rules bar the URL, so that there is no point in coming back.
func (r *Rig) WantDisallowed(url string) {
	r.Helper()
	if e := r.WantError(r.Get(url), polite.ErrDisallowed); !e.RetryAt.IsZero() || e.RetryableError() {
		r.Fatalf("%v: RetryAt %v, retryable %v; want a final answer", e, e.RetryAt, e.RetryableError())
	}
}
