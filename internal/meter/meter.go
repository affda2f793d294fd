// Package meter counts what becomes of one host's calls and attempts, and how long they wait.
package meter

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/verdict"
)

// The last minute is kept as numSamples periods of samplePeriod each.
const (
	numSamples   = int64(len(Reading{}.Recent))
	samplePeriod = time.Minute / time.Duration(numSamples)
)

// A Meter is a set of running totals, and a ring of samples that covers the
// last minute. The ring has no timer: it catches up with the time passed in.
// The zero value is ready, and safe for concurrent use.
type Meter struct {
	calls, attempts, retries atomic.Int64 // counted as they begin

	mu                                    sync.Mutex
	succeeded, failed, throttled, refused int64
	waits                                 *[]Wait // nil until a call has waited; a pointer saves each host 16 bytes
	newest                                int64   // the number of the latest period in recent
	recent                                ring
}

// A Reading is a copy of a [Meter]'s counts at one time.
type Reading struct {
	Calls     int64 // begun
	Succeeded int64 // calls that ended as verdict.Answered
	Failed    int64 // calls that ended otherwise
	Refused   int64 // those of them that ended as verdict.Refused
	Attempts  int64 // begun
	Retries   int64 // attempts other than a call's first
	Throttled int64 // attempts that ended as verdict.Throttled

	Waits []Wait // one for each cause, in order of first appearance

	// Recent is the last minute in periods of five seconds, the oldest first. The last one is still filling.
	Recent [12]Sample
}

// A Wait is the time that all calls together were held back for one cause.
type Wait struct {
	Cause string
	For   time.Duration
}

// A Sample counts what ended within one period.
type Sample struct {
	Accepted, Refused uint32 // attempts: served; throttled or failed
	Succeeded, Failed uint32 // calls
}

// CallBegan counts a call.
func (m *Meter) CallBegan() { m.calls.Add(1) }

// CallPostponed takes back the count of a call that will begin again.
func (m *Meter) CallPostponed() { m.calls.Add(-1) }

// CallMoved hands a call that began on m to the meter on which it will end. Its attempts so far stay.
func (m *Meter) CallMoved(to *Meter) {
	m.calls.Add(-1)
	to.calls.Add(1)
}

// AttemptBegan counts an attempt, which is a retry unless it is its call's first.
func (m *Meter) AttemptBegan(retry bool) {
	m.attempts.Add(1)
	if retry {
		m.retries.Add(1)
	}
}

// AttemptEnded counts an attempt's outcome. [verdict.Refused] means that there was no attempt.
func (m *Meter) AttemptEnded(now time.Time, attempt verdict.Kind) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advanceLocked(periodAt(now))
	m.recent.add(m.newest, m.countAttemptLocked(attempt))
}

// CallEnded counts a call's outcome, and that of its last attempt as [Meter.AttemptEnded] does.
func (m *Meter) CallEnded(now time.Time, attempt, call verdict.Kind) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.countAttemptLocked(attempt)
	if call == verdict.Answered {
		m.succeeded++
		s.Succeeded++
	} else {
		m.failed++
		s.Failed++
	}
	if call == verdict.Refused {
		m.refused++
	}
	m.advanceLocked(periodAt(now))
	m.recent.add(m.newest, s)
}

// countAttemptLocked counts an attempt in the totals, and returns what it adds to a sample.
func (m *Meter) countAttemptLocked(attempt verdict.Kind) (s Sample) {
	switch attempt {
	case verdict.Refused, verdict.Abandoned: // the host had no say
	case verdict.Answered:
		s.Accepted++
	case verdict.Throttled:
		m.throttled++
		s.Refused++
	default:
		s.Refused++
	}
	return s
}

// Waited adds d to the sum for cause, which stops at the longest Duration.
func (m *Meter) Waited(cause string, d time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addWaitLocked(cause, d)
}

func (m *Meter) addWaitLocked(cause string, d time.Duration) {
	if m.waits == nil {
		m.waits = new([]Wait)
	}
	waits := *m.waits
	for i, w := range waits {
		if w.Cause == cause {
			waits[i].For += min(d, math.MaxInt64-max(w.For, 0)) // 100,000 waiters fill a Duration in a day
			return
		}
	}
	*m.waits = append(*m.waits, Wait{cause, d})
}

// Absorb adds the counts of another meter, on which nothing is counted any more.
func (m *Meter) Absorb(gone *Meter) {
	m.calls.Add(gone.calls.Load())
	m.attempts.Add(gone.attempts.Load())
	m.retries.Add(gone.retries.Load())
	gone.mu.Lock() // it may still be read, which moves its ring
	defer gone.mu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.succeeded += gone.succeeded
	m.failed += gone.failed
	m.throttled += gone.throttled
	m.refused += gone.refused
	if gone.waits != nil {
		for _, w := range *gone.waits {
			m.addWaitLocked(w.Cause, w.For)
		}
	}
	m.advanceLocked(gone.newest)
	for n := max(m.newest-numSamples+1, 0); n <= gone.newest; n++ {
		m.recent.add(n, gone.recent.at(n))
	}
}

// Read returns the counts, with the minute that ends at now.
func (m *Meter) Read(now time.Time) Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Reading{
		Calls: m.calls.Load(), Succeeded: m.succeeded, Failed: m.failed, Refused: m.refused,
		Attempts: m.attempts.Load(), Retries: m.retries.Load(), Throttled: m.throttled,
	}
	if m.waits != nil {
		r.Waits = slices.Clone(*m.waits)
	}
	m.advanceLocked(periodAt(now))
	for i := range r.Recent {
		r.Recent[i] = m.recent.at(m.newest + 1 + int64(i))
	}
	return r
}

func periodAt(t time.Time) int64 { return max(t.Unix(), 0) / int64(samplePeriod/time.Second) }

// advanceLocked moves the ring on to period n, clearing the samples that it
// passes. If time has gone back, the ring stays.
func (m *Meter) advanceLocked(n int64) {
	m.newest = max(m.newest, n-numSamples)
	for m.newest < n {
		m.newest++
		m.recent.clear(m.newest)
	}
}
