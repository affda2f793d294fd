package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/verdict"
)

// The last minute is kept in slices, which is all the history that a state has.
const (
	numSlices = int64(len(HostStats{}.Recent))
	sliceLen  = time.Minute / time.Duration(numSlices)
)

// A meter counts what happens to the calls of one state.
type meter struct {
	calls, attempts, retries atomic.Int64 // counted as they start

	mu                                    sync.Mutex
	succeeded, failed, throttled, refused int64
	waited                                *Waits // nil until a call has waited
	newest                                int64  // the number of the latest slice in recent
	recent                                [numSlices]Sample
}

func sliceAt(t time.Time) int64 { return max(t.Unix(), 0) / int64(sliceLen/time.Second) }

// sliceLocked returns slice number n, or the newest if time has gone back, and clears those that it has outdated.
func (m *meter) sliceLocked(n int64) *Sample {
	for m.newest = max(m.newest, n-numSlices); m.newest < n; {
		m.newest++
		m.recent[m.newest%numSlices] = Sample{}
	}
	return &m.recent[m.newest%numSlices]
}

// count tells the state's meter of the call's latest attempt, unless it knows already, and of the call's end if done.
func (c *call) count(done bool) {
	m, n := &c.state.meter, sliceAt(c.answered)
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sliceLocked(n)
	switch v := c.uncounted; {
	case v == verdict.Throttled:
		m.throttled++
		s.Refused++
	case v == verdict.Answered:
		s.Accepted++
	case v != verdict.Refused && v != verdict.Abandoned:
		s.Refused++
	}
	c.uncounted = verdict.Refused
	switch {
	case !done:
	case c.outcome.Kind == verdict.Answered:
		m.succeeded++
		s.Succeeded++
	default:
		m.failed++
		s.Failed++
		if c.outcome.Kind == verdict.Refused {
			m.refused++
		}
	}
}

// noteWait records time that the call was held back.
func (c *call) noteWait(cause string, d time.Duration) {
	c.waited += d
	var w Waits
	*w.of(cause) = d
	m := &c.state.meter
	m.mu.Lock()
	m.addWaitsLocked(&w)
	m.mu.Unlock()
	if cause != backoff { // which EventRetry has announced
		c.note(Event{Kind: EventWait, Cause: cause, Wait: d})
	}
}

func (m *meter) addWaitsLocked(w *Waits) {
	if w == nil {
		return
	}
	if m.waited == nil {
		m.waited = new(Waits)
	}
	m.waited.add(w)
}

// absorb adds the counts of an evicted state, which no call uses any more.
func (m *meter) absorb(gone *meter) {
	m.calls.Add(gone.calls.Load())
	m.attempts.Add(gone.attempts.Load())
	m.retries.Add(gone.retries.Load())
	gone.mu.Lock() // Stats may be reading it
	defer gone.mu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.succeeded += gone.succeeded
	m.failed += gone.failed
	m.throttled += gone.throttled
	m.refused += gone.refused
	m.addWaitsLocked(gone.waited)
	m.sliceLocked(gone.newest)
	for n := max(m.newest-numSlices+1, 0); n <= gone.newest; n++ {
		m.recent[n%numSlices].add(gone.recent[n%numSlices])
	}
}

// read fills in the counts of s.
func (m *meter) read(s *HostStats, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Calls, s.Attempts, s.Retries = m.calls.Load(), m.attempts.Load(), m.retries.Load()
	s.Succeeded, s.Failed, s.Throttled, s.Refused = m.succeeded, m.failed, m.throttled, m.refused
	if m.waited != nil {
		s.Waited = *m.waited
	}
	m.sliceLocked(sliceAt(now))
	for i := range s.Recent {
		s.Recent[i] = m.recent[(m.newest+1+int64(i))%numSlices]
	}
}
