package breaker

import (
	"time"

	"github.com/polite/polite/internal/place"
)

// forgetAfter is how long a probe may be due and unused, while other paths succeed, until the breaker closes without it.
const forgetAfter = 10 * time.Minute

// For returns the breaker that guards a path: the one to ask, pass and report to.
//
// That is b, unless b was opened by failures that [Breaker.ReportAt] traced to one path
// or folder, and this path lies outside it. Such paths share a second breaker, whose first
// attempt is a trial. If that succeeds they go freely, and if it fails b covers its path too.
func (b *Breaker) For(path string) *Breaker {
	if !b.open.Load() {
		return b
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.open.Load() || b.parent != nil || b.where.Covers(place.Of(path)) {
		return b
	}
	if b.rest == nil {
		b.rest = &Breaker{parent: b}
		b.rest.Configure(b.settings())
		b.rest.openLocked(time.Now(), place.Place{})
		b.rest.cooldown = 0
	}
	return b.rest
}

// ReportAt is [Breaker.Report] for an attempt at a path, which is empty if the outcome says nothing
// of one. If moved is true, [Breaker.For] has new answers, and calls that wait should ask it again.
func (b *Breaker) ReportAt(ticket uint64, o Outcome, path string) (change Change, wait time.Duration, moved bool) {
	if b.parent != nil {
		return b.parent.reportRest(b, ticket, o, path)
	}
	if o != Failure && o != Busy && !b.troubled.Load() && !b.counting.Load() {
		return Unchanged, 0, false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	wasOpen := b.open.Load()
	change, wait = b.reportLocked(ticket, o, path)
	return change, wait, wasOpen != b.open.Load() && !b.where.Whole()
}

// reportRest hears of an attempt outside the place that b holds.
func (b *Breaker) reportRest(rest *Breaker, ticket uint64, o Outcome, path string) (Change, time.Duration, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rest.mu.Lock()
	trial := rest.open.Load()
	change, _ := rest.reportLocked(ticket, o, path)
	if change == Opened {
		rest.cooldown = rest.settings().Cooldown // which holds its calls until they have moved
	}
	where := rest.where
	rest.mu.Unlock()

	now, current := time.Now(), b.open.Load() && b.rest == rest
	switch {
	case current && change == Opened && trial:
		b.rest, b.where = nil, b.where.Join(place.Of(path))
		b.owed++
		b.repayLocked()
		return Opened, max(b.due().Sub(now), 0), true
	case current && change == Opened: // a new outage, which has its own cool-down and its own wait
		b.openLocked(now, where)
		return Opened, b.cooldown, true
	case current && o == Success && now.Sub(b.due()) > forgetAfter:
		b.resetLocked()
		return Closed, 0, true
	case change != Unchanged:
		return Vacated, 0, !current
	}
	return Unchanged, 0, false
}

// repayLocked leaves out a probe for each failed trial, so that trials cost a dead
// host nothing. It spares the last probe that waiting calls can hope for.
func (b *Breaker) repayLocked() {
	givesUp := b.opened.Add(b.settings().Wait)
	for ; b.owed > 0; b.owed-- {
		skipped, longer := b.due(), b.doubled()
		if !skipped.After(givesUp) && skipped.Add(longer).After(givesUp) {
			return
		}
		b.lastFail, b.cooldown = skipped, longer
	}
}
