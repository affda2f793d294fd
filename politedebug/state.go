package politedebug

import (
	"strings"
	"time"

	"github.com/polite/polite"
)

// target is the success rate below which a host is marked.
const target = 0.95

// A condition is something to say about a host. The worst comes first.
type condition int

const (
	blocked condition = iota
	breakerOpen
	probing
	paused
	outOfQuota
	failing
	slowed
	failedEarlier
	healthy
)

var conditionNames = [...]string{"blocked", "breaker-open", "breaker-half-open", "paused", "out-of-quota", "failing", "slowed", "failed-earlier", "ok"}

func (c condition) holds(h *polite.HostStats, now time.Time) bool {
	switch c {
	case blocked:
		return h.PauseCause == "blocked"
	case breakerOpen:
		return h.Breaker == "open"
	case probing:
		return h.Breaker == "half-open"
	case paused:
		return h.PauseCause == "throttled"
	case outOfQuota:
		return h.PauseCause == "quota" || h.QuotaLeft == 0 && h.QuotaReset.After(now)
	case failing:
		return h.Failed > 0 && h.RecentSuccessRate() < target
	case slowed:
		return rateLowered(h) || h.LearnedConcurrency > 0
	case failedEarlier:
		return h.Failed > 0 && h.SuccessRate() < target && !failing.holds(h, now)
	}
	return true
}

func worst(h *polite.HostStats, now time.Time) condition {
	c := blocked
	for !c.holds(h, now) {
		c++
	}
	return c
}

func (c condition) words(h *polite.HostStats, now time.Time) string {
	switch c {
	case blocked:
		return "Blocked until " + when(h.PausedUntil, now) + ": it keeps refusing us"
	case breakerOpen:
		return "Breaker open: next probe at " + when(h.ProbeAt, now)
	case probing:
		return "Breaker half-open: a probe decides whether it closes"
	case paused:
		return "Paused until " + when(h.PausedUntil, now) + ": told to slow down"
	case outOfQuota:
		until := h.QuotaReset
		if h.PauseCause == "quota" {
			until = h.PausedUntil
		}
		return "Paused until " + when(until, now) + ": quota spent"
	case failing:
		return "Under 95% success in the last minute"
	case slowed:
		return slowedWords(h)
	case failedEarlier:
		return "Under 95% success overall"
	}
	if h.Rate > 0 {
		return "OK, limited to " + pace(h.Rate)
	}
	return "OK"
}

func rateLowered(h *polite.HostStats) bool {
	return h.Rate > 0 && (h.ConfiguredRate == polite.Off || h.Rate < h.ConfiguredRate)
}

func slowedWords(h *polite.HostStats) string {
	inFlight := grouped(int64(h.LearnedConcurrency)) + " in flight, learned from its answers"
	if !rateLowered(h) {
		return "Held to " + inFlight
	}
	s := "Slowed to " + pace(h.Rate)
	if h.ConfiguredRate > 0 {
		s += " from " + pace(h.ConfiguredRate)
	}
	if h.Rate == h.LearnedRate {
		s += ", learned from throttles"
	}
	if h.LearnedConcurrency > 0 {
		s += "; held to " + inFlight
	}
	return s
}

// describe returns a sentence for each condition of h, the worst first.
func describe(h *polite.HostStats, now time.Time) []string {
	first := worst(h, now)
	lines := []string{first.words(h, now)}
	for c := first + 1; c < healthy; c++ {
		if c != failing && c != failedEarlier && c.holds(h, now) { // the bars say those two
			lines = append(lines, c.words(h, now))
		}
	}
	return lines
}

func when(t, now time.Time) string {
	layout, left := "15:04:05 UTC", max(t.Sub(now), 0)
	if left >= 24*time.Hour {
		layout = "2 Jan " + layout
	}
	return t.UTC().Format(layout) + " (in " + span(left) + ")"
}

// span is a duration without the digits that nobody reads.
func span(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < 10*time.Minute:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
