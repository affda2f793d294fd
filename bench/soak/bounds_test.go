package soak

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/polite/polite"
)

const (
	burst    = 2
	maxRate  = 4
	maxSlots = 3
)

// A host is a server, and the judge of what it is sent.
type host struct {
	*soak
	server *httptest.Server

	mu       sync.Mutex
	attempts map[string]*attempt
	serving  map[*attempt]int // a resend can overlap its original
	pause    pause

	rate         float64
	slots        int
	hadSlots     [maxSlots + 1]time.Time // when so many were last allowed
	left, landed bucket
}

// A pause is the latest Retry-After that the client is known to have heard.
type pause struct {
	heard, until time.Time
	stragglers   int
}

// A bucket gains one for each request and leaks at the rate. Its level is thus
// the most by which the requests of any span up to now exceed Rate*T.
type bucket struct {
	level float64
	at    time.Time
}

func (b *bucket) add(n, rate float64) float64 {
	now := time.Now()
	b.level, b.at = max(b.level-rate*now.Sub(b.at).Seconds(), 0)+n, now
	return b.level
}

func (h *host) errorf(format string, args ...any) {
	h.t.Helper()
	h.t.Errorf("%s: %s", h.server.URL, fmt.Sprintf(format, args...))
}

// allow sets the limits by which requests are judged from now on.
func (h *host) allow(rate polite.Rate, slots int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.left.add(0, h.rate)
	h.landed.add(0, h.rate)
	for n := range h.slots + 1 {
		h.hadSlots[n] = time.Now()
	}
	h.rate, h.slots = float64(rate), slots
}

// expect notes an attempt that is leaving the client.
func (h *host) expect(id string, a *attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.attempts[id] = a; !a.resend {
		h.count("attempts")
		h.checkRateLocked(&h.left, "left the client")
	}
}

// forget drops the attempts that left before t.
func (h *host) forget(t time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.attempts, func(_ string, a *attempt) bool { return a.left.Before(t) })
	h.attempts = maps.Collect(maps.All(h.attempts)) // a map never shrinks
}

// arrive judges a request that has reached the server.
func (h *host) arrive(id string) *attempt {
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.attempts[id]
	if a == nil {
		h.errorf("attempt %q is unknown, or over %v late", id, memory)
		return nil
	}
	h.serving[a]++
	h.checkConcurrencyLocked()
	if a.arrivals++; a.arrivals > 1 {
		if h.count("resends"); a.arrivals > 2 {
			h.errorf("attempt %q has arrived %d times", id, a.arrivals)
		}
		return a
	}
	h.checkPauseLocked(a)
	if a.wanted() {
		h.checkRateLocked(&h.landed, "arrived")
	}
	return a
}

func (h *host) depart(a *attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.serving[a]--; h.serving[a] == 0 {
		delete(h.serving, a)
	}
}

func (h *host) checkRateLocked(b *bucket, what string) {
	if excess := b.add(1, h.rate); excess > burst+maxSlots {
		h.errorf("%.1f requests more than the rate allows %s; the burst is %d", excess, what, burst)
	} else if excess > burst-0.5 {
		h.count("rate reached")
	}
}

func (h *host) checkConcurrencyLocked() {
	n, youngest := 0, time.Time{}
	for a := range h.serving {
		if a.wanted() {
			if n++; a.ready.After(youngest) {
				youngest = a.ready
			}
		}
	}
	if n > maxSlots || n > h.slots && h.hadSlots[n].Before(youngest) {
		h.errorf("%d requests at once; the limit is %d", n, h.slots)
	} else if n > 1 && n == h.slots {
		h.count("concurrency reached")
	}
}

func (h *host) throttle(a *attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	a.waitUntil = time.Now().Add(retryAfter)
}

func (h *host) heardThrottle(a *attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.count("pauses")
	if a.waitUntil.After(h.pause.until) {
		h.pause = pause{heard: time.Now(), until: a.waitUntil}
	}
}

func (h *host) checkPauseLocked(a *attempt) {
	p := &h.pause
	early := time.Until(p.until)
	if early <= 0 || a.left.Before(p.heard) {
		return
	}
	h.count("stragglers in a pause")
	if p.stragglers++; a.ready.After(p.heard) || p.stragglers >= maxSlots {
		h.errorf("a request came %v before the end of a Retry-After", early)
	}
}
