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
	maxStep = 30 * time.Second
)

// A pause holds all calls to a host. It is only ever extended.
type pause struct {
	end    time.Time     // as asked for
	jitter time.Duration // added to end
	waves  uint64        // pauses begun so far

	// total is a clock that runs during pauses only, jitter aside, read as of
	// end. The difference of two readings is the pause that a call sat out.
	total       time.Duration
	successMark time.Duration // its reading at the latest success
	successes   uint64

	step     time.Duration // the latest pause for a throttle without a wait; zero after a success
	stepCall uint64        // the age of the call that drew it
}

func (p *pause) until() time.Time { return p.end.Add(p.jitter) }

func (p *pause) holds(now time.Time) bool { return p.waves > 0 && now.Before(p.until()) }

// clock reads total as of now.
func (p *pause) clock(now time.Time) time.Duration {
	if now.Before(p.end) {
		return p.total - p.end.Sub(now)
	}
	return p.total
}

// extend makes the pause last at least d from now, or limit if that is
// positive and less. It reports whether the pause grew and whether it is new.
func (p *pause) extend(now time.Time, d, limit time.Duration) (grew, began bool) {
	if limit <= 0 {
		limit = forever
	}
	d = min(d, limit)
	end := now.Add(d)
	if d <= 0 || !end.After(p.end) {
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

// guess returns the pause for a throttle that named no wait.
func (p *pause) guess(c *Call, base time.Duration) time.Duration {
	switch {
	case c.wave != p.waves:
		return 0 // sent before the latest pause began, which answered its wave
	case c.refusedAt != 0 && c.refusedAt <= p.successes:
		return 0 // others have got through since it was last refused, so the trouble is its own
	case p.step == 0:
		p.step = base
	case c.age != p.stepCall:
		p.step = max(p.step, min(2*p.step, maxStep))
	}
	p.stepCall = c.age
	return p.step
}

// exceeds reports whether c would have sat out more than its MaxWait by the pause's end.
func (p *pause) exceeds(c *Call) bool {
	return c.MaxWait >= 0 && p.total-max(c.pauseMark, p.successMark) > c.MaxWait
}

// Throttled tells the gate that the host answered c's attempt with "slow down".
// The gate pauses for wait or, if that is zero, for a step of its own that
// starts at base. It returns the length of the pause if this is news: a new
// pause, or one that has grown by more than a second.
func (g *Gate) Throttled(c *Call, wait, base time.Duration) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if wait <= 0 {
		wait = g.pause.guess(c, base)
	}
	c.refusedAt = g.pause.successes + 1
	return g.pauseLocked(time.Now(), wait, g.limits.MaxPause)
}

func (g *Gate) pauseLocked(now time.Time, d, limit time.Duration) (news time.Duration) {
	g.bucket.settle(now)
	before := g.pause.end
	grew, began := g.pause.extend(now, d, limit)
	if !grew {
		return 0
	}
	g.bucket.resumeAt(g.pause.until())
	g.sweepLocked(now)
	if began || g.pause.end.Sub(before) > time.Second {
		return g.pause.end.Sub(now)
	}
	return 0
}

// Succeeded tells the gate that an attempt got a good answer.
func (g *Gate) Succeeded() {
	g.mu.Lock()
	defer g.mu.Unlock()
	p := &g.pause
	p.successes++
	p.step = 0
	if p.successMark != p.total {
		p.successMark = p.clock(time.Now())
	}
}
