package transport

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/meter"
)

// Stats is a snapshot of a [Router]. It may gain fields.
type Stats struct {
	// Total sums the counts, waits and samples of all hosts, evicted ones included, and InFlight and Queued.
	Total HostStats
	// Hosts has an entry for each state: groups first, and then hosts, by name.
	Hosts []HostStats
	// Limits has an entry for each count of each limit, the narrowest scope first.
	Limits []LimitStats
	// Buckets has an entry for each credential and bucket that has a quota, a pause or a learned limit, in the order of Hosts.
	Buckets []BucketStats
}

// HostStats describes one state. It holds no userinfo, query string or header value, and may gain fields.
type HostStats struct {
	Host   string // in canonical form, or the name of a group
	Group  bool   // Host names a group
	Tenant string // under SplitBy or Key, a label for the tenant that holds for this transport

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

	LearnedConcurrency int // from push-back or AutoConcurrency; zero if there is none below the set Concurrency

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
	Rate, Concurrency, Pause, Blocked, Breaker, Quota, Robots, Backoff, Store, Limit time.Duration
}

// The causes of waits that are not the queue's.
const (
	byBackoff = "backoff"
	byRobots  = "robots"
)

// waitCauses names the fields of Waits, in order.
var waitCauses = [...]string{"rate", "concurrency", "pause", "blocked", "breaker", "quota", byRobots, byBackoff, "store", "limit"}

func (w *Waits) fields() [len(waitCauses)]*time.Duration {
	return [...]*time.Duration{&w.Rate, &w.Concurrency, &w.Pause, &w.Blocked, &w.Breaker, &w.Quota, &w.Robots, &w.Backoff, &w.Store, &w.Limit}
}

// addTo adds d to the field with the given index.
func (w *Waits) addTo(field int, d time.Duration) {
	sum := w.fields()[field]
	*sum += min(d, math.MaxInt64-*sum) // 100,000 waiters fill a Duration in a day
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

func blankStats() HostStats { return HostStats{Rate: Off, ConfiguredRate: Off, QuotaLeft: -1} }

func statsOf(s *state, now time.Time) HostStats {
	h := blankStats()
	key := splitKey(s.key)
	h.Host, h.Group, h.Tenant = key.Name, key.Group, key.Tenant
	h.setCounts(s.meter.Read(now))
	for _, q := range s.queueStates() {
		h.addGate(q.status())
		h.addBreaker(&q.breaker, now)
	}
	return h
}

func (s *HostStats) setCounts(r meter.Reading) {
	s.Calls, s.Succeeded, s.Failed, s.Refused = r.Calls, r.Succeeded, r.Failed, r.Refused
	s.Attempts, s.Retries, s.Throttled = r.Attempts, r.Retries, r.Throttled
	for _, w := range r.Waits {
		s.Waited.addTo(max(slices.Index(waitCauses[:], w.Cause), 0), w.For) // a cause without a field counts as Rate
	}
	for i, sample := range r.Recent {
		s.Recent[i] = Sample(sample)
	}
}

// addGate takes in the gate of one of the state's queues. Where there are several, the tightest counts.
func (s *HostStats) addGate(g hostgate.Status) {
	s.InFlight, s.Queued = max(s.InFlight, g.InFlight), s.Queued+g.Queued
	s.Rate, s.ConfiguredRate = s.Rate.lower(g.Rate), s.ConfiguredRate.lower(g.SetRate)
	s.LearnedRate = s.LearnedRate.lower(g.LearnedRate)
	s.LearnedConcurrency = constraint.Lower(s.LearnedConcurrency, g.LearnedConcurrency)
	if g.Pause.Until.After(s.PausedUntil) {
		s.PausedUntil, s.PauseCause = g.Pause.Until, pauseName(g.Pause.Cause)
	}
	if uint64(g.QuotaLeft) < uint64(s.QuotaLeft) { // unsigned puts unknown last
		s.QuotaLeft, s.QuotaReset = g.QuotaLeft, g.QuotaReset
	}
}

// addBreaker takes in the breaker of one of the state's queues. Where there are several, the most open counts.
func (s *HostStats) addBreaker(b *breaker.Breaker, now time.Time) {
	switch since, until, probing := b.Hold(now); {
	case since.IsZero():
		s.Breaker = cmp.Or(s.Breaker, "closed")
	case !probing && now.Before(until):
		s.Breaker, s.ProbeAt = "open", constraint.Later(s.ProbeAt, until)
	case s.Breaker != "open":
		s.Breaker = "half-open"
	}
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
	for i, d := range h.Waited.fields() {
		s.Waited.addTo(i, *d)
	}
	for i, r := range h.Recent {
		s.Recent[i].add(r)
	}
}
