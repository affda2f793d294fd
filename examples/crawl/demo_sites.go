package main

import (
	"net/http"
	"sync"
	"time"
)

// A site is a local server that keeps count of how it is treated.
type site struct {
	name, about string
	answer      func(s *site, h http.Header, now time.Time) (status int) // runs under mu

	mu          sync.Mutex
	arrivals    []time.Time // within the last second
	closedUntil time.Time   // the end of the Retry-After in force
	seen        seen
}

// seen is the site's side of the story.
type seen struct{ requests, errors, tooEarly int }

// newSites returns fresh sites, so that no client inherits another's mess.
func newSites() []*site {
	return []*site{
		{name: "healthy", about: "answers every request", answer: healthy},
		{name: "rate-limited", about: "allows 10 requests a second, then answers 429 with Retry-After: 1", answer: rateLimited},
		{name: "flaky", about: "answers two requests in ten with 502", answer: flaky},
		{name: "down", about: "answers every request with 503", answer: down},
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

func (s *site) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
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
	status := s.answer(s, w.Header(), now)
	if status != http.StatusOK {
		s.seen.errors++
	}
	w.WriteHeader(status)
}

func (s *site) saw() seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}
