package constraint

import (
	"math"
	"time"
)

const (
	// paceMargin is added to a window that is paced, for the varying delay on the way to the host.
	paceMargin = 25 * time.Millisecond
	// paceStep is the least by which a refusal stretches the window.
	paceStep = 1.1
	// maxStretch is the most that a rounded limit explains.
	maxStretch = 1.5
	// wellUsed is the share of a quota from which a faster pace is not worth a refusal.
	wellUsed = 0.85
	// fewestReviewed is the fewest answers by which a pace is judged.
	fewestReviewed = 4
)

// A pace spreads a quota evenly over its window, for as long as callers keep up with it.
//
// The headers give the window only roughly, so it is searched for. It shrinks while the
// quota shows room to spare, and stays between one that was borne and one that was refused.
type pace struct {
	limit          int64
	stated         time.Duration // the window by the headers, with margins; zero: no pace
	window         time.Duration // in force
	borne, refused time.Duration // the latest of each; zero: none
	wasFull        bool          // at the one that was borne, as only a bucket stays

	from      time.Time // when the window last changed
	next      time.Time // the turn of the next attempt
	pressedAt time.Time // when an attempt last took its turn in time

	answers      int64 // since the pace was last reviewed
	first, least int64 // that remained in those
}

// begin puts the pace in force, after an attempt at sentAt. What was found out about the same quota is kept.
func (p *pace) begin(now, sentAt time.Time, limit int64, window time.Duration, sliding bool) {
	window = max((window + time.Second - 1).Truncate(time.Second), time.Second)
	if sliding { // a count that is weighed from two windows is rounded, by up to half a request
		window += min(window/time.Duration(2*limit), window/10)
	}
	if window += paceMargin; limit != p.limit || window != p.stated {
		*p = pace{limit: limit, stated: window, window: window}
	}
	p.from, p.pressedAt, p.next, p.answers = now, now, sentAt.Add(p.gap()), 0
}

func (p *pace) inForce(now time.Time) bool { return p.stated > 0 && now.Sub(p.pressedAt) < 2*p.stated }

func (p *pace) gap() time.Duration { return p.window / time.Duration(p.limit) }

func (p *pace) hold(now time.Time) (h Hold) {
	if now.Before(p.next) {
		h = until(ByQuota, p.next)
	}
	h.Gap = p.gap()
	return h
}

func (p *pace) charge(now time.Time, processes int) {
	if now.Sub(p.next) < p.gap()/2+timerSlack {
		p.pressedAt = now
	} else {
		p.answers = 0
	}
	p.next = Later(p.next, now.Add(-timerSlack)).Add(p.gap() * time.Duration(max(processes, 1)))
}

// review takes in what an accepted attempt left, and speeds up after a whole window that had room to spare.
func (p *pace) review(now time.Time, remaining int64) {
	if p.answers++; p.answers == 1 {
		p.first, p.least = remaining, remaining
	}
	p.least = min(p.least, remaining)
	if p.wasFull && p.window < p.borne && remaining < min(p.first, p.limit/2) { // the bucket drains, so a refusal is near
		p.slow(now)
		return
	}
	if p.answers <= max(p.limit, fewestReviewed) {
		return
	}
	p.answers = 0
	if remaining < p.first { // a bucket may be draining
		return
	}
	shorter := p.scaled(max(float64(p.limit-p.least+1)/float64(p.limit), 0.5))
	if p.limit <= 2 && p.least == p.limit-1 {
		// So small a quota cannot show room. All that is in doubt is the second by which its reset may be rounded.
		if shorter = p.window / 2; p.borne == 0 {
			shorter = p.scaled(wellUsed)
		}
		shorter = max(shorter, p.stated-time.Second-paceMargin)
	}
	if worthwhile := p.scaled(wellUsed); shorter > worthwhile || p.refused >= worthwhile {
		return
	}
	p.wasFull = p.least >= max(p.limit-2, 2)
	between := Seconds(math.Sqrt(p.window.Seconds() * p.refused.Seconds()))
	p.borne, p.window, p.from = p.window, max(shorter, between, time.Duration(p.limit)), now
}

// slow takes in a refusal. It reports false if the headers cannot account for it.
func (p *pace) slow(now time.Time) bool {
	p.refused, p.window = p.window, max(p.borne, p.scaled(paceStep))
	p.from, p.answers = now, 0
	return p.window.Seconds() <= maxStretch*p.stated.Seconds()
}

func (p *pace) scaled(by float64) time.Duration { return time.Duration(float64(p.window) * by) }
