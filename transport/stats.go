package transport

import (
	"fmt"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite/internal/meter"
	"github.com/polite/polite/internal/verdict"
	"github.com/polite/polite/limiter"
)

// Stats is a snapshot of a [Router]. It may gain fields.
type Stats struct {
	// Total sums the counts, waits and samples of all hosts, evicted ones included, and InFlight and Queued.
	Total HostStats
	// Hosts has an entry for each state: groups first, and then hosts, by name.
	Hosts []HostStats
}

// HostStats describes one state. It holds no userinfo, query string or header value, and may gain fields.
type HostStats struct {
	Host   string // in canonical form, or the name of a group
	Group  bool   // Host names a group
	Tenant string // under SplitBy, a label for the headers' values that holds for this transport

	Calls     int64 // begun
	Succeeded int64 // calls that ended in a response that is not worth retrying and does not count toward a ban
	Failed    int64 // calls that ended otherwise
	Refused   int64 // those of them that ended in a refusal of ours, such as ErrPaused
	Attempts  int64 // requests sent
	Retries   int64 // attempts other than a call's first
	Throttled int64 // attempts that were told to slow down

	InFlight, Queued int
	Waited           Waits // by all calls together

	Rate           Rate // the ceiling in force, after learning, bans and Crawl-delay; Off if there is none
	ConfiguredRate Rate // Off if there is none
	LearnedRate    Rate // zero if there is none below ConfiguredRate

	PausedUntil time.Time // zero if it is not paused
	PauseCause  string    // throttled, quota or blocked
	Breaker     string    // closed, open or half-open
	ProbeAt     time.Time // when an open breaker lets the next probe through
	QuotaLeft   int64     // as the host last said; -1 if unknown
	QuotaReset  time.Time // zero if unknown

	// Recent is the last minute in slices of five seconds, the oldest first. The last one is still filling.
	Recent [12]Sample
}

// A Sample counts what ended within a slice of time.
type Sample struct {
	Accepted, Refused uint32 // attempts: served; throttled or failed
	Succeeded, Failed uint32 // calls
}

func (s *Sample) add(other Sample) {
	*s = Sample{s.Accepted + other.Accepted, s.Refused + other.Refused, s.Succeeded + other.Succeeded, s.Failed + other.Failed}
}

// Waits is time that calls were held back, by cause. It may gain fields.
type Waits struct {
	Rate, Concurrency, Pause, Blocked, Breaker, Quota, Robots, Backoff, Store time.Duration
}

// The causes of waits that are not the queue's.
const (
	backoff  = "backoff"
	byRobots = "robots"
)

var waitCauses = [...]string{"rate", "concurrency", "pause", "blocked", "breaker", "quota", byRobots, backoff, "store"}

func (w *Waits) fields() [len(waitCauses)]*time.Duration {
	return [...]*time.Duration{&w.Rate, &w.Concurrency, &w.Pause, &w.Blocked, &w.Breaker, &w.Quota, &w.Robots, &w.Backoff, &w.Store}
}

func (w *Waits) of(cause string) *time.Duration {
	return w.fields()[slices.Index(waitCauses[:], cause)]
}

func (w *Waits) add(other *Waits) {
	sums := w.fields()
	for i, d := range other.fields() {
		*sums[i] += min(*d, math.MaxInt64-*sums[i]) // 100,000 waiters fill a Duration in a day
	}
}

// SuccessRate returns the share of the calls that have ended that succeeded, or 1 if none has.
func (s HostStats) SuccessRate() float64 { return share(s.Succeeded, s.Failed) }

// RecentSuccessRate is SuccessRate over the last minute.
func (s HostStats) RecentSuccessRate() float64 {
	var succeeded, failed int64
	for _, r := range s.Recent {
		succeeded, failed = succeeded+int64(r.Succeeded), failed+int64(r.Failed)
	}
	return share(succeeded, failed)
}

func share(succeeded, failed int64) float64 {
	if failed == 0 {
		return 1
	}
	return float64(succeeded) / float64(succeeded+failed)
}

// Stats returns the present state of all hosts. It locks one at a time, and so stalls no traffic.
func (r *Router) Stats() Stats {
	now := time.Now()
	states, total := r.table.census(now)
	slices.SortFunc(states, func(a, b *state) int { return strings.Compare(a.key, b.key) })
	stats := Stats{Total: total, Hosts: make([]HostStats, 0, len(states))}
	for _, s := range states {
		if h := s.stats(now); h.Breaker != "" || h.Calls > 0 { // otherwise it only holds a robots.txt
			if h.Tenant != "" { // hashed again, with a secret, so that nobody can test guesses at a password against it
				h.Tenant = fmt.Sprintf("%012x", maphash.String(r.seed, h.Tenant)>>16)
			}
			stats.Hosts = append(stats.Hosts, h)
			stats.Total.add(&h)
		}
	}
	return stats
}

func blankStats() HostStats { return HostStats{Rate: Off, ConfiguredRate: Off, QuotaLeft: -1} }

func (s *HostStats) setCounts(r meter.Reading) {
	s.Calls, s.Succeeded, s.Failed, s.Refused = r.Calls, r.Succeeded, r.Failed, r.Refused
	s.Attempts, s.Retries, s.Throttled = r.Attempts, r.Retries, r.Throttled
	for _, w := range r.Waits {
		*s.Waited.of(w.Cause) = w.For
	}
	for i, sample := range r.Recent {
		s.Recent[i] = Sample(sample)
	}
}

func (s *state) stats(now time.Time) HostStats {
	h := blankStats()
	key := s.fleetKey()
	h.Host, h.Group, h.Tenant = key.Name, key.Group, key.Tenant
	h.setCounts(s.meter.Read(now))
	lanes, _, _ := s.sample()
	if len(lanes) == 0 {
		return h
	}
	gate := lanes[0].gate.Status()
	h.InFlight, h.Queued, h.QuotaLeft, h.QuotaReset = gate.InFlight, gate.Queued, gate.QuotaLeft, gate.QuotaReset
	h.Rate, h.ConfiguredRate, h.LearnedRate = orOff(gate.Rate), orOff(gate.SetRate), Rate(gate.LearnedRate)
	if h.PausedUntil = gate.PausedUntil; !h.PausedUntil.IsZero() {
		h.PauseCause = pauseName(gate.PauseCause)
	}
	switch since, until, probing := lanes[0].breaker.Hold(now); {
	case since.IsZero():
		h.Breaker = "closed"
	case probing || !now.Before(until):
		h.Breaker = "half-open"
	default:
		h.Breaker, h.ProbeAt = "open", until
	}
	return h
}

func pauseName(cause limiter.Cause) string {
	if cause == limiter.ByPause {
		return verdict.Throttled.Cause()
	}
	return refusals[cause].name
}

func orOff(rate float64) Rate {
	if rate == 0 {
		return Off
	}
	return Rate(rate)
}

func (s *HostStats) add(h *HostStats) {
	s.Calls += h.Calls
	s.Succeeded += h.Succeeded
	s.Failed += h.Failed
	s.Refused += h.Refused
	s.Attempts += h.Attempts
	s.Retries += h.Retries
	s.Throttled += h.Throttled
	s.InFlight += h.InFlight
	s.Queued += h.Queued
	s.Waited.add(&h.Waited)
	for i, r := range h.Recent {
		s.Recent[i].add(r)
	}
}
