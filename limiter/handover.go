package limiter

import (
	"errors"
	"time"
)

// ErrRecalled is what Enter returns to the calls that [Gate.Recall] sends back.
var ErrRecalled = errors.New("limiter: recalled")

// Recall empties the queue. A call that enters this gate again has its old place.
func (g *Gate) Recall() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.queue.head != nil {
		g.turnOutLocked(g.queue.head, ErrRecalled)
	}
}

// Move readies c for another gate, where it keeps its age and nothing else.
func (c *Call) Move() { *c = Call{age: c.age} }

// Inherit takes on the pause of a gate whose calls now come here. If that one
// had spent tokens since this one last did, this one goes on without any, and keeps its gap.
func (g *Gate) Inherit(from Status) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.limits.IgnoreQuota && from.PauseCause == ByQuota {
		from.PausedUntil, from.PauseCause = time.Unix(0, from.throttleEnd), ByPause
	}
	g.inheritLocked(from, time.Now())
}

func (g *Gate) inheritLocked(from Status, now time.Time) {
	if !from.RestedAt.IsZero() && !g.bucket.last.After(from.last) {
		g.bucket.drain(now)
		g.bucket.gapEnd = later(g.bucket.gapEnd, from.gapEnd)
	}
	if from.PauseCause == ByBan {
		g.banLocked().end = later(g.ban.read().end, from.PausedUntil)
	}
	if d := from.PausedUntil.Sub(now); from.PausedUntil.After(g.pause.until()) {
		g.pauseLocked(now, d, d, from.PauseCause)
	}
}

// Resume ends the pause, whatever caused it, and forgets the quota.
func (g *Gate) Resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.resumeLocked(time.Now())
}

// liftPauseLocked ends the pause now.
func (g *Gate) liftPauseLocked(now time.Time) {
	if p := &g.pause; p.holds(now) {
		p.total, p.end, p.jitter, p.steps, p.throttleEnd = p.clock(now), now, 0, 0, 0
		g.bucket.resumeAt(now)
		g.learner.resumed(now)
	}
}

func (g *Gate) resumeLocked(now time.Time) {
	g.liftPauseLocked(now)
	if now.Before(g.ban.read().end) {
		g.banLocked().end = now
	}
	g.ledger = nil
	g.sweepLocked(now)
}

// Owe takes from a new gate the tokens that its bucket earns until restedAt.
func (g *Gate) Owe(restedAt time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.bucket.gapEnd = restedAt.Add(-seconds(float64(max(g.limits.Burst, 1)-1) / max(g.bucket.rate, 1e-9)))
	if b := g.bucket.tokens; b != nil {
		b.AllowN(restedAt.Add(-seconds(float64(b.Burst())/g.bucket.rate)), b.Burst())
	}
}
