package constraint

import "time"

// A point is a place in the stream of attempts to a host.
type point struct {
	sent int64 // attempts before it
	at   time.Time
}

// A cycle is a run of accepted attempts and the push-back that ends it. The host's allowance
// is spent at the end of this cycle and of the last, so what it accepted in between is what it earned.
type cycle struct {
	start    point
	accepted int64 // a cycle can last for months
	above    int64 // those of them that had as many others in flight as the last refusal had
	refused  int32 // as noise

	elsewhere int32 // refusals in other processes that no wave has taken in yet

	// marks are points of the run, evenly spread: every one, then every second, and so on.
	marks *marks // nil until an attempt is accepted
}

type marks struct {
	points [12]struct{ sent, seconds float32 } // since the cycle's start
	n      int8
	stride int8 // its power of two
}

// accept counts an accepted attempt.
func (c *cycle) accept(p point, above bool) {
	if c.marks == nil {
		c.marks = new(marks)
	}
	if ms := c.marks; c.accepted%(1<<ms.stride) == 0 {
		if int(ms.n) == len(ms.points) {
			for i := range len(ms.points) / 2 {
				ms.points[i] = ms.points[2*i]
			}
			ms.n, ms.stride = ms.n/2, ms.stride+1
		}
		m := &ms.points[ms.n]
		m.sent, m.seconds = float32(p.sent-c.start.sent), float32(p.at.Sub(c.start.at).Seconds())
		ms.n++
	}
	c.accepted++
	if above {
		c.above++
	}
}

// earned returns the attempts that the host took up to end, and the seconds that it took.
func (c *cycle) earned(end point) (attempts, seconds float64) {
	return float64(max(end.sent-c.start.sent-int64(c.refused), 0)), max(end.at.Sub(c.start.at), time.Millisecond).Seconds()
}

// sustained returns the highest rate that the host bore up to a refusal, beyond a burst that it may have banked.
func (c *cycle) sustained(refusal point, burst float64) (rate float64) {
	if c.marks == nil {
		return 0
	}
	attempts, seconds := c.earned(refusal)
	for _, m := range c.marks.points[:c.marks.n] {
		if span := seconds - float64(m.seconds); span > 0 {
			rate = max(rate, (attempts-float64(m.sent)-burst)/span)
		}
	}
	return rate
}
