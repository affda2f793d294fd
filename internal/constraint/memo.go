package constraint

import (
	"fmt"
	"time"
)

// A memo is the count of a quota as a line of text, for a later process on the same machine.
// docs/file.md gives its two forms. Times are Unix milliseconds, or zero for none.

// Memo returns what is left once the attempts in flight are counted, and until when that matters. q may be nil.
func (q *Quota) Memo(now time.Time, load *Load) (memo string, until time.Time) {
	if q == nil {
		return "", until
	}
	c := q.count.at(now)
	if c.heard.IsZero() {
		return "", until
	}
	left := max(c.remaining-load.Unanswered-q.Strays.at(now), 0)
	return fmt.Sprintf("requests %d %d %d %d %d %t", left, c.limit, millis(c.heard), millis(c.resetAt), c.refill, c.windowed), c.resetAt.Add(quotaLife)
}

// Recall takes up a memo as the count, and reports whether it is one of a Quota.
func (q *Quota) Recall(now time.Time, memo string) bool {
	var c quotaCount
	var heard, resetAt int64
	if _, err := fmt.Sscanf(memo, "requests %d %d %d %d %d %t", &c.remaining, &c.limit, &heard, &resetAt, &c.refill, &c.windowed); err != nil {
		return false
	}
	c.heard, c.resetAt = recallSpan(now, heard, resetAt)
	q.count = c
	return true
}

// Memo returns the count with what has been learned of the refill and the draws, and until when that matters.
func (b *Budget) Memo(now time.Time) (memo string, until time.Time) {
	c := &b.count
	if c.limit == 0 {
		return "", until
	}
	until = Later(now, c.resetAt)
	if refill := b.refill(); refill > 0 {
		until = now.Add(Seconds(c.limit / refill))
	}
	return fmt.Sprintf("units %g %g %d %d %g %g %g %g %g", c.remaining, c.limit, millis(c.at), millis(c.resetAt), b.gain, b.span, b.drawn, b.cost, b.answers), until.Add(quotaLife)
}

// Recall takes up a memo, unless the budget has a count of its own.
func (b *Budget) Recall(now time.Time, memo string) {
	if b.count.limit > 0 {
		return
	}
	next := *b
	var at, resetAt int64
	c := &next.count
	if _, err := fmt.Sscanf(memo, "units %g %g %d %d %g %g %g %g %g", &c.remaining, &c.limit, &at, &resetAt, &next.gain, &next.span, &next.drawn, &next.cost, &next.answers); err == nil {
		c.at, c.resetAt = recallSpan(now, at, resetAt)
		*b = next
	}
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// recallSpan returns two times of a memo. If the clock has stepped back to before the first, both go back with it.
func recallSpan(now time.Time, fromMillis, toMillis int64) (from, to time.Time) {
	from = now.Add(min(time.UnixMilli(fromMillis).Sub(now), 0))
	if toMillis != 0 {
		to = from.Add(time.UnixMilli(toMillis).Sub(time.UnixMilli(fromMillis)))
	}
	return from, to
}
