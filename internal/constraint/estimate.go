package constraint

import (
	"cmp"
	"math"
	"time"
)

// The simulated servers of transport's capacity tests chose these values.
const (
	startRate = 10 // attempts a second after a first wave

	// A span is long enough for the wave to be a small part of the next cycle, in refusals and in time.
	spanPerRefusal = 220
	spanPerPause   = 20
	// An estimate gets its whole span once this many attempts have borne it out.
	fullySettled = 250
	// A doubtful estimate is tested often for this many seconds, while waves shut the host for less than briefWave.
	probation, briefWave = 30, 2
	slowestTested        = 2 // attempts a second, below which such short cycles pass for noise

	// A cycle's mean rate understates a limit that was found late in a steep climb.
	// The estimate then leans towards the rate reached, by this power of their ratio.
	firstLean = 0.6

	peakHalfLife = 2 * time.Minute
	shortCycle   = 16 // attempts, which say little about a rate
)

// history is what earlier cycles have shown.
type history struct {
	burst   float64 // that the host took at first
	rate    float64 // the latest estimate as a rate
	peak    float64 // the highest rate borne lately
	reached float64 // the rate at which the last wave came
	settled float64 // attempts since the estimate last jumped
	lean    float64
	slots   int64 // others in flight at the last wave

	closed, longest time.Duration // how long the last wave kept the host shut, and the longest
	early           bool          // the last wave came below the estimate
	throttles       bool          // the host has pushed back with more than a bare 503
}

// A finding is what one cycle shows.
type finding struct {
	attempts, seconds float64 // that the host took, and in what time
	closed            float64 // seconds for which the wave has kept the host shut
	borne             float64 // the rate that the host has certainly borne
	searching         bool    // there was no estimate
	early             bool    // the wave came below the estimate
}

// revise sets the limit from the cycle up to end. Until the wave is over, that is provisional and enters no history.
func (c *controller) revise(end point, over bool) {
	w, h := &c.wave, &c.history
	var closed float64
	if w.resume.After(w.cutAt) || w.refused >= denseWave {
		closed = end.at.Sub(w.cutAt).Seconds()
	}
	if c.cycle.start.at.IsZero() {
		c.startOver(end, closed, over)
	} else {
		f := c.measure(end, closed, over)
		rate := c.estimateRate(&f, end)
		c.limit, c.bySlots = margin*rate, c.showsSlots(&f)
		if c.bySlots {
			c.limit = float64(w.alongside)
		}
		if over {
			c.conclude(&f, rate)
		}
	}
	if over {
		h.closed, h.throttles = Seconds(closed), h.throttles || w.throttled
		h.longest = min(max(h.longest, h.closed), time.Minute)
	}
}

// startOver handles a wave after a rest. The host had an unknown allowance banked, so the cycle shows no rate.
func (c *controller) startOver(end point, closed float64, over bool) {
	w, h := &c.wave, &c.history
	taken := float64(max(end.sent-int64(w.refused), 0))
	c.limit, c.progress = 0, 0
	switch {
	case w.limit > 0:
		c.limit = min(w.limit, cmp.Or(c.estimate, w.limit))
	case w.dense():
		c.limit = max(min(max(taken, startRate)/max(closed, 0.1), startRate*max(closed, 1)), 1)
		c.bySlots, c.estimate, c.span, c.progress = false, 0, 1, 2 // a steep climb
	}
	if over {
		h.burst = cmp.Or(h.burst, max(taken, 1))
		h.slots = max(w.alongside, min(int64(w.accepted), int64(taken)))
	}
}

func (c *controller) measure(end point, closed float64, over bool) finding {
	w, cy := &c.wave, &c.cycle
	f := finding{closed: closed, searching: c.estimate == 0 || w.limit == 0}
	f.attempts, f.seconds = cy.earned(end)
	f.attempts -= float64(w.refused)
	if over { // those still in flight may yet be refused
		f.attempts = min(f.attempts, float64(cy.accepted+int64(w.accepted))+float64(c.unanswered)/2)
	}
	f.attempts = max(f.attempts, 1)
	f.borne = f.attempts / f.seconds
	if w.bySlots {
		f.early = !f.searching && float64(w.alongside) < c.estimate
	} else {
		f.early = !f.searching && w.limit < 0.99*c.estimate
		f.borne = max(f.borne, min(cy.sustained(w.first, c.history.burst), w.limit))
	}
	return f
}

// estimateRate returns the host's limit, supposing that it is on the rate.
func (c *controller) estimateRate(f *finding, end point) float64 {
	w, h := &c.wave, &c.history
	// The host opened at some time between the last refusal and the end. Take the middle.
	unsure := max(min(f.closed, end.at.Sub(w.latest).Seconds(), f.seconds-f.closed), 0)
	if w.told { // Retry-After is rounded to a second
		unsure = min(unsure, 1)
	}
	rate := max(f.borne, f.attempts/(f.seconds-unsure/2))
	switch {
	case w.limit == 0 && w.dense():
		return max(rate, startRate/max(f.closed, 1))
	case w.limit == 0 || w.bySlots:
		return rate
	case f.searching && f.attempts < shortCycle && Seconds(f.closed) > max(3*h.closed, shortestOutage):
		// The first wave had not ended: only a route without a limit was served. So the first burst belongs to this cycle.
		rate = max(rate, h.burst/f.seconds)
	case f.early && h.early && f.attempts < shortCycle: // the limit has fallen, by more than such a cycle can show
		return min(max(rate, 0.5*w.limit), 0.8*w.limit)
	case f.early && f.attempts < shortCycle: // one such cycle may be the tail of the last wave
		rate = max(rate, 0.8*w.limit)
	case !f.early && f.closed < 1.5:
		rate *= min(math.Pow(w.limit/rate, h.lean), 1.3)
	}
	// Two waves at the same rate mark the limit, however much time a ban took out of the cycle.
	if low := min(w.limit, h.reached); !f.searching && !f.early && max(w.limit, h.reached) < 1.25*low {
		rate = max(rate, 0.9*low)
	}
	return min(rate, w.limit)
}

// showsSlots reports whether the host limits concurrency: refusals come with the same number in
// flight each time, next to nothing is accepted above it, and that number can carry the rate borne.
func (c *controller) showsSlots(f *finding) bool {
	w, h, cy := &c.wave, &c.history, &c.cycle
	slots := w.alongside
	if slots == 0 || float64(slots) <= 0.9*max(f.borne, h.peak)*float64(c.latency.mean) {
		return false
	}
	if w.bySlots {
		return slots >= h.slots || slots == h.slots-1 && !h.early
	}
	return slots >= h.slots && float64(cy.above) <= 0.03*float64(cy.accepted) && cy.accepted >= slots
}

// conclude enters a cycle in the history, and lifts the limit if cuts have not helped.
func (c *controller) conclude(f *finding, rate float64) {
	w, h := &c.wave, &c.history
	switch {
	case c.progress < 1: // the estimate was too high
		h.lean /= 2
	case c.progress > 2:
		h.lean = firstLean
	}
	high := h.peak
	if f.attempts < shortCycle { // a run of such cycles sets no peak, and must not cut for ever
		high = max(high, min(h.reached, 1.25*h.rate)) // beyond that, the climb overshot
	}
	h.reached = w.limit
	if w.bySlots {
		h.reached = math.Floor(w.limit) / float64(c.latency.mean)
	}
	var shortfall float64
	if h.reached > 0 && h.reached < high {
		shortfall = math.Log(high / h.reached)
	}
	h.peak *= math.Exp2(-f.seconds / peakHalfLife.Seconds())
	if f.attempts >= shortCycle {
		h.peak = max(h.peak, f.borne)
	}
	if f.searching {
		h.settled += f.attempts
	} else { // attempts beyond the span were above the estimate, and do not bear it out
		h.settled += min(f.attempts, c.span)
	}
	if max(rate, h.rate) > 1.4*min(rate, h.rate) || rate < h.peak/2 {
		h.settled = 0
	}
	if f.searching && w.limit > 0 {
		h.burst = min(h.burst, max(f.attempts, 20))
	}
	h.rate, h.slots, h.early = rate, w.alongside, f.early

	c.estimate, c.span, c.progress = rate, c.nextSpan(f, rate), 0
	if c.bySlots {
		c.estimate = c.limit
	}
	if c.noise.judge(f, w.refused, shortfall) {
		c.limit, c.estimate, c.bySlots, h.early = 0, 0, false, false
	}
}

// nextSpan returns the attempts over which to climb back: the more the wave cost, the more.
func (c *controller) nextSpan(f *finding, rate float64) float64 {
	span := max(spanPerRefusal*float64(c.wave.refused), spanPerPause*min(f.closed, f.seconds)*rate)
	if c.bySlots {
		span *= 1.5
	} else {
		least := min(max(1.5*rate, 5), 30) // at a low rate, even a short span takes long
		span *= min(max(c.history.evidence(rate, f.closed), least)/fullySettled, 1)
	}
	span = max(span, c.span/3) // or steep climbs and deep cuts would feed each other
	if c.wave.limit == 0 {     // an unpaced burst gives only a rough estimate
		span = min(span, max(rate, 4), 100)
	}
	return span
}

// evidence returns the attempts that bear out an estimate. A low rate from a host that took a large burst
// may be only what a neighbour has left for the moment, so its first attempts count for less.
// That needs cheap waves.
func (h *history) evidence(rate, closed float64) float64 {
	if h.settled >= probation*rate || rate < slowestTested || max(closed, h.longest.Seconds()) >= briefWave {
		return h.settled
	}
	return h.settled * min(rate/min(h.burst/2, startRate), 1)
}
