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
	// unknownBurst stands in for the burst that a lesson leaves out. Too low a guess would overstate each rate.
	unknownBurst = 20
)

// A Lesson is what one process has learned, for others to take up.
type Lesson struct {
	Rate, Span float64 // the estimate, or zero if there is none, and the attempts in which to climb back to it
	Doubting   bool    // refusals are taken for noise, so no limit is in force

	Concurrency    int     // if set, it is the limit, and Rate only what that comes to
	Start          float64 // the rate from which to climb; zero: the usual one
	Burst          float64 // that the host took at first; zero: unknown
	Noise, Goodput float64 // the share of refusals to tolerate, and the successes a second that this must beat
	Alongside      int64   // the other attempts in flight at the latest wave; zero: unknown
}

// Lesson returns what has been learned. The host must have pushed back.
func (l *Learned) Lesson() Lesson {
	c := l.controller
	lesson := Lesson{
		Rate: c.estimate, Span: c.span, Doubting: c.limit == 0,
		Concurrency: int(c.concurrency()), Burst: c.history.burst, Alongside: c.history.slots,
	}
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
	here := point{int64(load.Started) + load.Elsewhere, now}
	c.remember(from, here)
	c.adopt(from)
	c.catchUp(here, since, LimitOrZero(from.Rate))
	c.last = Later(c.last, now)
	l.Share(now, l.share)
}

// catchUp begins a cycle, of which so many attempts were made before here. They are taken to have
// come at the given rate: a cycle that left them out might be too short to show any.
func (c *controller) catchUp(here point, attempts int64, rate float64) {
	var made int64
	for ; rate > 0 && made < min(attempts, maxCounted) && c.progress < maxCatchUp; made++ {
		c.climb(true)
	}
	start := here
	if made > 0 {
		start = point{here.sent - made, here.at.Add(-Seconds(float64(made) / rate))}
	}
	c.wave, c.cycle = wave{}, cycle{start: start}
	for range made {
		c.cycle.accept(here, false)
	}
}

// remember enters in the history the cycle that another process has concluded at end, if its wave has been heard of.
// All climb in step, so that wave came at about the limit that is in force here.
func (c *controller) remember(from Lesson, end point) {
	w := &c.wave
	if w.cutAt.IsZero() && c.cycle.elsewhere > 0 && c.cycle.accepted > 0 {
		*w = wave{
			first: end, cutAt: end.at, resume: end.at, latest: end.at,
			limit: c.limit, bySlots: c.bySlots, alongside: c.history.slots, refused: c.cycle.elsewhere,
		}
	}
	if !w.cutAt.IsZero() {
		c.revise(end, true)
	}
	c.history.burst = cmp.Or(LimitOrZero(from.Burst), c.history.burst, unknownBurst)
	if slots := max(from.Alongside, int64(from.Concurrency)); slots > 0 {
		c.history.slots = slots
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

// CountOthers counts attempts by other processes, in load too: the host's limit is on all of them together. inFlight
// is the whole fleet's. They count as accepted until [Learned.CountRefusals] says otherwise. l may be nil.
func (l *Learned) CountOthers(now time.Time, attempts, inFlight int64, load *Load) {
	load.Elsewhere += max(attempts, 0)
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
		c.noise.accept()
		if !c.cycle.start.at.IsZero() {
			c.cycle.accept(point{int64(load.Started) + load.Elsewhere, now}, above)
		}
		if !inWave {
			c.climb(pressed)
		}
	}
	c.last = Later(c.last, now)
	l.Share(now, l.share)
}

// CountRefusals counts refusals of other processes' attempts, and must follow each of this one's too.
// They start no wave, which is for those that were refused to do, but are part of one that starts here. l may be nil.
func (l *Learned) CountRefusals(now time.Time, refusals int64) {
	if !l.Active(now) {
		return
	}
	c := l.controller
	cy, w := &c.cycle, &c.wave
	for range min(refusals, maxCounted) {
		cy.accepted = max(cy.accepted-1, 0)
		if w.cutAt.IsZero() && c.noise.tolerates(float64(cy.accepted)/now.Sub(cy.start.at).Seconds(), false) {
			cy.refused++
		} else {
			cy.elsewhere++
		}
	}
	if !w.cutAt.IsZero() {
		w.refused, cy.elsewhere = w.refused+cy.elsewhere, 0
	}
}

// FleetConcurrency returns the concurrency for all processes together, or zero. As in one process,
// it gives way once it has been full for so long that its attempts may never end. l may be nil.
func (l *Learned) FleetConcurrency(now time.Time, stalled time.Duration) int {
	if !l.Active(now) || stalled >= slotPatience+Seconds(4*float64(l.controller.latency.mean)) {
		return 0
	}
	return l.Concurrency(now)
}
