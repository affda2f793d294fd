package main

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A site is a local server that keeps count of how it is treated.
type site struct {
	name, about string
	answer      func(s *site, h http.Header, now time.Time) (status int) // runs under mu
	disallow    string                                                   // the path prefix that its robots.txt bars; without one it has no such file

	mu          sync.Mutex
	arrivals    []time.Time // within the last second
	closedUntil time.Time   // the end of the Retry-After in force
	seen        seen
}

// seen is the site's side of the story.
type seen struct{ requests, errors, tooEarly, barred int }

// newSites returns fresh sites, so that no client inherits another's mess.
func newSites() []*site {
	return []*site{
		{name: "healthy", about: "answers every request", answer: healthy},
		{name: "rate-limited", about: "allows 10 requests a second, then answers 429 with Retry-After: 1", answer: rateLimited},
		{name: "hidden-limit", about: "allows 8 requests a second, then answers 429 and gives no hint", answer: hiddenLimit(8, http.StatusTooManyRequests)},
		{name: "bare-503", about: "allows 10 requests a second, then answers a bare 503, as nginx does", answer: hiddenLimit(10, http.StatusServiceUnavailable)},
		{name: "robots", about: "has a robots.txt that disallows 11 of the pages", answer: healthy, disallow: "/page/2"},
		{name: "flaky", about: "answers two requests in ten with 502", answer: flaky},
		{name: "down", about: "answers every page with 503", answer: down},
	}
}

func healthy(*site, http.Header, time.Time) int { return http.StatusOK }

func down(*site, http.Header, time.Time) int { return http.StatusServiceUnavailable }

func flaky(s *site, _ http.Header, _ time.Time) int {
	if s.seen.requests%10 >= 8 {
		return http.StatusBadGateway
	}
	return http.StatusOK
}

func rateLimited(s *site, h http.Header, now time.Time) int {
	if !now.Before(s.closedUntil) {
		if len(s.arrivals) <= 10 {
			return http.StatusOK
		}
		s.closedUntil = now.Add(time.Second)
	}
	s.arrivals = nil // refused requests do not count against the next second
	h.Set("Retry-After", "1")
	return http.StatusTooManyRequests
}

func hiddenLimit(perSecond rate.Limit, refusal int) func(*site, http.Header, time.Time) int {
	bucket := rate.NewLimiter(perSecond, 4)
	return func(_ *site, _ http.Header, now time.Time) int {
		if bucket.AllowN(now, 1) {
			return http.StatusOK
		}
		return refusal
	}
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for len(s.arrivals) > 0 && now.Sub(s.arrivals[0]) >= time.Second {
		s.arrivals = s.arrivals[1:]
	}
	s.arrivals = append(s.arrivals, now)
	s.seen.requests++
	if now.Before(s.closedUntil) {
		s.seen.tooEarly++
	}
	if r.URL.Path == "/robots.txt" {
		s.serveRobots(w)
		return
	}
	if s.disallow != "" && strings.HasPrefix(r.URL.Path, s.disallow) {
		s.seen.barred++
	}
	status := s.answer(s, w.Header(), now)
	if status != http.StatusOK {
		s.seen.errors++
	}
	w.WriteHeader(status)
}

func (s *site) serveRobots(w http.ResponseWriter) {
	if s.disallow == "" {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	_, _ = fmt.Fprintf(w, "User-agent: *\nDisallow: %s\n", s.disallow)
}

func (s *site) saw() seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}
