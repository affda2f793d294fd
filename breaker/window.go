package breaker

import (
	"time"

	"github.com/polite/polite/internal/place"
)

// minCalls is the fewest calls on which a ratio is judged.
const minCalls = 20

// A window counts recent calls in slices of time, so its size is fixed.
type window struct {
	slices [10]struct{ calls, failures uint32 }
	newest int         // the index of the slice that is being filled
	began  time.Time   // of that slice
	where  place.Place // covers the failures since there last were none
}

// add counts a call. at is where it failed, if it did.
func (w *window) add(now time.Time, length time.Duration, failed bool, at place.Place) {
	if now.Sub(w.began) >= length {
		*w = window{began: now}
	}
	for step := max(length/time.Duration(len(w.slices)), 1); now.Sub(w.began) >= step; w.began = w.began.Add(step) {
		w.newest = (w.newest + 1) % len(w.slices)
		w.slices[w.newest].calls, w.slices[w.newest].failures = 0, 0
	}
	w.slices[w.newest].calls++
	if !failed {
		return
	}
	if _, failures := w.sum(); failures > 0 {
		at = at.Join(w.where)
	}
	w.where = at
	w.slices[w.newest].failures++
}

func (w *window) sum() (calls, failures float64) {
	for _, s := range w.slices {
		calls += float64(s.calls)
		failures += float64(s.failures)
	}
	return calls, failures
}

// reaches reports whether there are enough calls to judge, and at least this share of them failed.
func (w *window) reaches(ratio float64) bool {
	calls, failures := w.sum()
	return calls >= minCalls && failures/calls >= ratio
}
