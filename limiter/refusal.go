package limiter

import "time"

// unknownWait is the advice in RetryAt where the end of a wait cannot be foreseen.
const unknownWait = time.Second

// A Refusal is the error for a wait that would be in vain. With the cause
// ByConcurrency it means that the queue is full.
type Refusal struct {
	Cause    Cause
	RetryAt  time.Time // the earliest that a new call could be let through
	Deadline bool      // the call's deadline is what the wait would exceed
	Err      error     // with the cause ByStore, why the store is down
}

func (r *Refusal) Error() string {
	return "limiter: refused until " + r.RetryAt.Format(time.RFC3339)
}

// Check returns the refusal, if any, that c would get if
// it entered after the given delay, as far as can be told now.
func (g *Gate) Check(c *Call, delay time.Duration) *Refusal {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if !c.entered {
		c = &Call{Deadline: c.Deadline, MaxWait: c.MaxWait, GuardWait: c.GuardWait, age: g.youngest + 1, pauseMark: g.pause.clock(now)}
	}
	_, ahead := g.queue.place(c)
	return g.refusalLocked(c, now, now.Add(delay), ahead)
}

// refusalLocked returns why c, ready at the given time and with so many calls
// ahead, would wait in vain. It assumes the best of what it cannot know: slots
// come free, probes succeed and jitter is nil.
func (g *Gate) refusalLocked(c *Call, now, ready time.Time, ahead int) *Refusal {
	var r Refusal
	vain := false
	free := now // when neither the guard nor a pause holds calls
	if since, until, early := g.guardHold(now); !since.IsZero() {
		limit := since.Add(max(c.GuardWait, 0))
		r.Cause = ByGuard
		switch {
		case !early && now.Before(until):
			free = until
			vain, r.Deadline = until.After(limit), c.misses(until)
		case early || ahead > 0: // another call's attempt decides, at an unknown time
			vain, r.RetryAt = !now.Before(limit), now.Add(unknownWait)
			if !vain {
				g.sweepByLocked(limit)
			}
		}
	}
	if until := g.pause.until(); g.pause.holds(now) {
		if long, late := g.pause.exceeds(c), c.misses(until); long || late {
			vain, r.Cause, r.Deadline = true, g.pauseCauseLocked(now), late
		}
		free = later(free, until)
	}
	if vain || r.Deadline {
		return &Refusal{Cause: r.Cause, RetryAt: later(r.RetryAt, free), Deadline: r.Deadline}
	}
	if c.Deadline.IsZero() {
		return nil
	}
	if g.link != nil {
		free = later(free, g.link.earliest)
	}
	if at := later(g.bucket.due(free, ahead), ready); at.After(now) && c.misses(at) {
		return &Refusal{Cause: ByRate, RetryAt: at, Deadline: true}
	}
	return nil
}

// sweepByLocked has the head sweep the queue at t at the latest.
func (g *Gate) sweepByLocked(t time.Time) {
	if b := g.backlog(); b.sweepAt.IsZero() || t.Before(b.sweepAt) {
		b.sweepAt = t
		g.queue.wakeHead()
	}
}

// sweepLocked turns out the calls whose wait a change has made vain, and has
// the head look again.
func (g *Gate) sweepLocked(now time.Time) {
	if g.queue.len == 0 {
		return
	}
	g.backlog().sweepAt = time.Time{}
	ahead := 0
	for c := g.queue.head; c != nil; {
		next := c.next
		if r := g.refusalLocked(c, now, now, ahead); r != nil {
			g.turnOutLocked(c, r)
		} else {
			ahead++
		}
		c = next
	}
	g.queue.wakeHead()
}

func (g *Gate) turnOutLocked(c *Call, err error) {
	c.err = err
	g.queue.remove(c)
	c.nudge()
}
