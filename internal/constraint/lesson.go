package constraint

import (
	"cmp"
	"math"
	"time"
)

const (
	// maxCatchUp is how many spans of a climb a process makes up for when it takes up a lesson.
	// A climb that went further without a wave may be one that callers did not press.
	maxCatchUp = 2
	// maxCounted bounds the work for one piece of news, which may tell of any number of attempts.
	maxCounted = 1 << 14
)

// A Lesson is what one process has learned, for others to take up.
type Lesson struct {
	Rate, Span float64 // the estimate, or zero if there is none, and the attempts in which to climb back to it
	Doubting   bool    // refusals are taken for noise, so no limit is in force

	Concurrency    int     // if set, it is the limit, and Rate only what that comes to
	Start          float64 // the rate from which to climb; zero: the usual one
	Noise, Goodput float64 // the share of refusals to tolerate, and the successes a second that this must beat
}

// Lesson returns what has been learned. The host must have pushed back.
func (l *Learned) Lesson() Lesson {
	c := l.controller
	lesson := Lesson{Rate: c.estimate, Span: c.span, Doubting: c.limit == 0, Concurrency: int(c.concurrency())}
	switch {
	case c.limit == 0:
		lesson.Rate, lesson.Noise = 0, float64(c.noise.share)
		lesson.Goodput = LimitOrZero(float64(c.noise.accepted / c.noise.seconds))
	case c.bySlots:
		lesson.Rate = LimitOrZero(float64(lesson.Concurrency) / float64(c.latency.mean))
	default:
		lesson.Start = c.limit
	}
	return lesson
}

// Adopt takes up another process's lesson, in place of any wave that is under way here.
// The fleet has made so many attempts since it was written, and load is this process's.
func (l *Learned) Adopt(now time.Time, from Lesson, since int64, load *Load) {
	if !l.Active(now) {
		l.controller = newController(now)
	}
	c := l.controller
	c.remember(from)
	c.adopt(from)
	c.wave, c.cycle = wave{}, cycle{start: point{int64(load.Started) + c.others, now}}
	c.last = Later(c.last, now)
	for range min(since, maxCounted) {
		if c.progress >= maxCatchUp {
			break
		}
		c.climb(true)
	}
	l.Share(now, l.share)
}

// remember enters in the history a cycle that another process has concluded.
// All climb in step, so the wave came at about the limit that was in force here.
func (c *controller) remember(from Lesson) {
	h, rate := &c.history, LimitOrZero(from.Rate)
	if !c.bySlots {
		h.reached = cmp.Or(c.wave.limit, c.limit)
		h.early = h.reached < 0.99*c.estimate
	}
	if h.settled += float64(c.cycle.accepted); max(rate, h.rate) > 1.4*min(rate, h.rate) {
		h.settled = 0
	}
	h.rate = rate
	switch {
	case from.Concurrency > 0:
		h.slots = int64(from.Concurrency)
	case !c.wave.cutAt.IsZero():
		h.slots = c.wave.alongside
	}
}

// adopt sets the limit from a lesson, whose numbers may be anything.
func (c *controller) adopt(from Lesson) {
	c.estimate, c.span, c.progress = LimitOrZero(from.Rate), max(LimitOrZero(from.Span), 1), 0
	c.bySlots = from.Concurrency > 0
	switch start := LimitOrZero(from.Start); {
	case c.bySlots:
		c.estimate = float64(min(from.Concurrency, math.MaxInt32))
		c.limit = c.estimate
	case c.estimate > 0:
		c.limit = cmp.Or(start, margin*c.estimate)
	case from.Doubting:
		c.limit = 0
	default: // the search for a first estimate
		c.limit, c.span, c.progress = cmp.Or(start, startRate), 1, 2
	}
	switch share := min(LimitOrZero(from.Noise), maxNoise); {
	case c.limit == 0 && share > 0:
		c.noise = noiseFilter{trust: c.noise.trust, share: float32(share), accepted: float32(LimitOrZero(from.Goodput)), seconds: 1}
	case c.noise.share > 0:
		c.noise = noiseFilter{trust: c.noise.trust}
	}
}

// CountOthers counts attempts by other processes: the host's limit is on all of them together. inFlight
// is the whole fleet's. They count as accepted, since a process that is refused follows up with a lesson. l may be nil.
func (l *Learned) CountOthers(now time.Time, attempts, inFlight int64) {
	if !l.Active(now) || attempts <= 0 {
		return
	}
	c := l.controller
	pressed := now.Sub(c.sentAt).Seconds()*c.rate() < 1.5*float64(attempts+1)
	if c.bySlots {
		pressed = inFlight >= c.concurrency()
	}
	if pressed { // and so is the attempt that follows them here
		c.sentAt = now
	}
	inWave := !c.wave.cutAt.IsZero()
	if attempts > maxCounted || !inWave && c.rested(&Attempt{SentAt: now, pressed: pressed}) {
		c.cycle = cycle{}
	}
	// Only an answer seen here can show that the host accepts more in flight than it last refused.
	above := c.cycle.above > 0 && inFlight > c.history.slots
	for range min(attempts, maxCounted) {
		if !c.cycle.start.at.IsZero() {
			c.cycle.accept(point{c.cycle.start.sent + int64(c.cycle.accepted), now}, above)
		}
		if !inWave {
			c.climb(pressed)
		}
	}
	c.others += attempts
	c.last = Later(c.last, now)
	l.Share(now, l.share)
}

// FleetConcurrency returns the concurrency for all processes together, or zero. As in one process,
// it gives way once it has been full for so long that its attempts may never end. l may be nil.
func (l *Learned) FleetConcurrency(now time.Time, stalled time.Duration) int {
	if !l.Active(now) || stalled >= slotPatience+Seconds(4*float64(l.controller.latency.mean)) {
		return 0
	}
	return l.Concurrency(now)
}
