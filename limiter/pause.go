package limiter

import (
	"math/rand/v2"
	"time"
)

const (
	// maxPauseJitter bounds the twentieth that is added to a pause at most, so
	// that clients given the same wait do not come back together.
	maxPauseJitter = 500 * time.Millisecond
	// maxStep bounds the pause for throttles that name no wait.
	maxStep = 10 * time.Second

	proofOfBlame = 3 // further throttles of one call amid successes
	maxExcuses   = 32
)

// A pause holds all calls to a host. It is only ever extended.
type pause struct {
	end    time.Time     // as asked for
	jitter time.Duration // added to end
	waves  uint64        // pauses begun so far

	throttleEnd int64 // in Unix nanoseconds: where end would be without quotas and bans

	// total is a clock that runs during pauses only, jitter aside, read as of
	// end. The difference of two readings is the pause that a call sat out.
	total       time.Duration
	successMark time.Duration // its reading at the latest success
	tally
	refusedAt tally // at the latest throttle

	// For throttles that name no wait.
	step     time.Duration // the latest pause
	stepCall uint64        // the age of the call that drew it
	steps    int32         // pauses since the latest success
	excuses  int16         // how many more may be blamed on their calls at first sight

	cause Cause // of its end
}

// A tally counts answers.
type tally struct{ successes, throttles uint64 }

func (p *pause) until() time.Time { return p.end.Add(p.jitter) }

func (p *pause) holds(now time.Time) bool { return p.waves > 0 && now.Before(p.until()) }

// clock reads total as of now.
func (p *pause) clock(now time.Time) time.Duration {
	if p.waves > 0 && now.Before(p.end) {
		return p.total - p.end.Sub(now)
	}
	return p.total
}

// extend makes the pause last at least d from now, or limit if that is
// positive and less. It reports whether the pause grew and whether it is new.
func (p *pause) extend(now time.Time, d, limit time.Duration) (grew, began bool) {
	limit = orForever(limit)
	d = min(d, limit)
	end := now.Add(d)
	if !end.After(p.end) {
		return false, false
	}
	if began = !p.holds(now); began {
		p.waves++
		p.jitter = rand.N(min(d/20, maxPauseJitter, limit-d) + 1)
	}
	p.total += end.Sub(later(now, p.end))
	p.end = end
	return true, began
}

// blames reports whether a throttle without a wait is the call's own trouble,
// for which the host need not pause. So it is if most others have got through since
// the call was last refused. Once calls have proved to be refused whatever the
// pace, an adaptive gate assumes it of a few more that come amid successes.
func (p *pause) blames(c *Call, adaptive bool) bool {
	switch {
	case c.refusedAt.throttles > 0 && p.successes-c.refusedAt.successes > 2*(p.throttles-c.refusedAt.throttles):
		if c.alone++; c.alone == proofOfBlame && adaptive {
			p.excuses = min(p.excuses+maxExcuses/4, maxExcuses)
		}
		return true
	case p.excuses > 0 && c.alone > 0:
		return true
	case p.excuses > 0 && p.successes > p.refusedAt.successes:
		p.excuses--
		return true
	}
	return false
}

// provedTooShort reports whether c, which was sent after the latest pause and
// throttled, followed soon on that pause, with no success since the last throttle.
func (p *pause) provedTooShort(c *Call) bool {
	return p.throttles > 0 && p.successes == p.refusedAt.successes && c.SentAt.Sub(p.until()) < quotaLife
}

// guess returns the pause for a throttle that named no wait.
func (p *pause) guess(c *Call, base time.Duration) time.Duration {
	switch {
	case p.steps == 0:
		p.step = base
	case c.age != p.stepCall:
		p.step = max(p.step, min(2*p.step, maxStep))
	}
	p.steps++
	p.stepCall = c.age
	return p.step
}

func (p *pause) succeeded() {
	p.successes++
	p.steps = 0
	if p.successMark != p.total {
		p.successMark = p.clock(time.Now())
	}
}

// exceeds reports whether c would have sat out more than its MaxWait by the pause's end.
func (p *pause) exceeds(c *Call) bool {
	return c.MaxWait >= 0 && p.total-max(c.pauseMark, p.successMark) > c.MaxWait
}

// pauseLocked extends the pause, and returns its length if that is news.
func (g *Gate) pauseLocked(now time.Time, d, limit time.Duration, cause Cause) (news time.Duration) {
	if d <= 0 {
		return 0
	}
	if cause == ByPause {
		g.pause.throttleEnd = max(g.pause.throttleEnd, now.Add(min(d, orForever(limit))).UnixNano())
	}
	g.bucket.settle(now)
	before := g.pause.end
	grew, began := g.pause.extend(now, d, limit)
	if !grew {
		return 0
	}
	if g.pause.cause = cause; g.link != nil {
		g.link.news = true
	}
	g.bucket.resumeAt(g.pause.until())
	g.sweepLocked(now)
	if began || g.pause.end.Sub(before) > time.Second {
		return g.pause.end.Sub(now)
	}
	return 0
}
