package constraint

import (
	"cmp"
	"math"
	"time"
)

var (
	startRate = Tune("startRate", 10) // attempts a second after a first wave of refusals
	minCycle  = int32(Tune("minCycle", 8))

	margin   = Tune("margin", 0.96)
	creep    = Tune("creep", 0.05)
	surge    = Tune("surge", 0.02)
	maxGain  = Tune("maxGain", 0.12)

	spanPerRefusal = Tune("spanPerRefusal", 160)
	spanPerPause   = Tune("spanPerPause", 20)
	wastedShare = Tune("wasted", 0.5)
	tauMax = Tune("tauMax", 8)
	deepest = Tune("deepest", 0.5)
	recoverSpan = Tune("recoverSpan", 8)
	lateShare = Tune("lateShare", 0.5)
	edge = Tune("edge", 0.9)
	edgeAgree = Tune("edgeAgree", 1.25)
	tauLat = Tune("tauLat", 1.5)
	tauPause = Tune("tauPause", 8)
	slotsGain = Tune("slotsGain", 0.75)
	slotsSpan = Tune("slotsSpan", 1.5)
	firstSpread = Tune("firstSpread", 0.1)
	earlyAt = Tune("earlyAt", 0.99)
	oneWindow = Tune("oneWindow", 1)
	secondCut = Tune("secondCut", 0.8)
	longPause = Tune("longPause", 1.5)
	maxLean = Tune("maxLean", 1.3)
	firstLean = Tune("firstLean", 0.6)
	leanLow = Tune("leanLow", 1)
	leanHigh = Tune("leanHigh", 2)
	tiny = Tune("tiny", 16)
	crowdedBy = Tune("crowdedBy", 1.05)
	crowdedRuns = int(Tune("crowdedRuns", 2))
	peakMin = Tune("peakMin", 16)
	keep = float32(Tune("keep", 0.5))
	aboveMin = Tune("aboveMin", 0)
	aboveShare = Tune("aboveShare", 0.03)
	jump = Tune("jump", 1.4)
	minSettled = Tune("minSettled", 30)
	fullySettled = Tune("fullySettled", 500)
	unpacedSpan = Tune("unpacedSpan", 100)
)

const (
	denseWave = 3
	learnedFor = 10 * time.Minute // without traffic
	peakLife = 2 * time.Minute
)

type controller struct {
	limit    float64 // in force, in attempts a second or, if bySlots, in flight; zero: none
	estimate float64 // of the host's, in the same unit
	bySlots  bool
	span     float64
	progress float64 // of the climb, in spans

	burst float64
	crowded int
	peak, lean, settled, rateEstimate float64
	wasEarly bool
	slots int64 // in flight at the last push-back
	longest time.Duration
	closed time.Duration // length of the last push-back
	samples, latency, deviation float32

	cycle    cycle
	previous struct{ attempts, seconds float32 }
	wave     wave
	noise    noiseFilter
	unanswered int64
	reached float64
	others int64
	last, sentAt time.Time
}

// A wave is a push-back.
type wave struct {
	first point
	cutAt time.Time // zero: none is under way
	resume time.Time
	limit float64 // that was in force
	bySlots bool
	refused, accepted int32
	alongside int64
	latest time.Time
	told bool
}

func (w *wave) dense() bool { return w.refused >= denseWave && 2*w.refused > w.accepted }

func (c *controller) pointOf(a *Attempt) point { return point{int64(a.Number) - 1 + c.others, a.SentAt} }

// refused counts a refusal, and reports whether a pause should follow.
func (c *controller) refused(now time.Time, a *Attempt, overloaded, told bool) (counts, pause bool) {
	c.last = Later(c.last, now)
	w := &c.wave
	if w.cutAt.IsZero() && c.noise.tolerates(float64(c.cycle.accepted)/now.Sub(c.cycle.start.at).Seconds(), told) {
		c.cycle.refused++
		return false, false
	}
	if w.cutAt.IsZero() {
		*w = wave{first: c.pointOf(a), cutAt: now, resume: now, limit: c.limit, bySlots: c.bySlots, alongside: a.Alongside}
		if !c.cycle.start.at.IsZero() && a.SentAt.Before(c.cycle.start.at) { // a latecomer of the last wave
			*w = wave{}
			return false, false
		}
	}
	fresh := w.refused > 0 && a.SentAt.After(w.cutAt)
	w.refused++
	w.latest, w.told = now, told
	w.alongside = min(w.alongside, a.Alongside)
	return true, !(c.bySlots && w.alongside > 0) && (fresh || w.limit == 0 && (w.dense() || !overloaded))
}

func (c *controller) paused(now, resume time.Time, sent uint64) {
	if w := &c.wave; w.resume.Equal(w.cutAt) {
		w.resume = Later(w.resume, resume)
	}
	c.last = Later(c.last, resume)
	c.revise(point{int64(sent) + c.others, Later(now, resume)}, false)
}

func (c *controller) accepted(now time.Time, a *Attempt, pressed bool) (began bool) {
	took := float32(now.Sub(a.SentAt).Seconds())
	c.samples = min(c.samples+1, 64)
	c.latency += (took - c.latency) / c.samples
	c.deviation += (float32(math.Abs(float64(took-c.latency))) - c.deviation) / c.samples
	c.noise.accept()
	w := &c.wave
	if !w.cutAt.IsZero() {
		if a.SentAt.Before(w.resume) {
			w.accepted++
			return false
		}
		c.revise(c.pointOf(a), true)
		began = true
	}
	if idle := a.SentAt.Sub(c.last); !began && idle > 2*time.Second && (c.limit == 0 || !pressed && idle.Seconds()*c.rate() > 4) {
		c.cycle = cycle{}
	}
	c.last = Later(c.last, now)
	if !c.cycle.start.at.IsZero() && !a.SentAt.Before(c.cycle.start.at) {
		c.cycle.accept(c.pointOf(a), a.Alongside >= c.slots)
	}
	c.climb(pressed)
	return began
}

func (c *controller) climb(pressed bool) {
	if c.limit == 0 {
		return
	}
	c.progress += 1 / c.span
	gain := min((creep+3*surge*c.progress*c.progress)/c.span, maxGain)
	if !c.bySlots {
		doubling := max(tauLat*float64(c.latency), min(c.closed.Seconds()/tauPause, tauMax))
		gain = min(gain, math.Ln2/doubling/c.limit)
	}
	if pressed {
		c.limit *= 1 + gain
	}
}

func (c *controller) rate() float64 {
	if !c.bySlots || c.limit == 0 {
		return c.limit
	}
	if steady := float64(c.latency - 3*c.deviation); steady > 0 {
		return 1.03 * math.Floor(c.limit) / steady
	}
	return 0
}

func (c *controller) concurrency() int64 {
	if c.bySlots {
		return int64(c.limit)
	}
	return 0
}

// revise
func (c *controller) revise(end point, over bool) {
	w, cy := &c.wave, &c.cycle
	closed := 0.0
	if w.resume.After(w.cutAt) || w.refused > 2 {
		closed = end.at.Sub(w.cutAt).Seconds()
	}
	if over {
		c.longest = min(max(c.longest, Seconds(closed)), time.Minute)
	}
	if cy.start.at.IsZero() { // it began with an unknown allowance, so it shows no rate
		taken := float64(max(end.sent-int64(w.refused), 0))
		c.limit, c.progress = 0, 0
		switch {
		case w.limit > 0:
			c.limit = min(w.limit, cmp.Or(c.estimate, w.limit))
		case w.dense():
			c.limit, c.bySlots = max(min(max(taken, startRate)/max(closed, firstSpread), startRate*max(closed, 1)), 1), false
			c.estimate, c.span, c.progress = 0, 1, 2
		}
		if over {
			if c.burst == 0 {
				c.burst = max(taken, 1)
			}
			c.slots, c.closed = max(w.alongside, min(int64(w.accepted), int64(taken))), Seconds(closed)
			c.wave, c.cycle = wave{}, cycle{start: end}
			Debug("first %v taken %v slots %v limit %.2f", end.at.Format("04:05.000"), taken, c.slots, c.limit)
		}
		return
	}

	searching := c.estimate == 0 || w.limit == 0
	early := !searching && (w.bySlots && float64(w.alongside) < c.estimate || !w.bySlots && w.limit < c.estimate*earlyAt)
	sustained := 0.0
	if !w.bySlots {
		sustained = min(cy.sustained(w.first, c.burst), w.limit)
	}
	attempts, seconds := cy.earned(end)
	attempts = max(attempts-float64(w.refused), 1)
	if over {
		attempts = max(min(attempts, float64(cy.accepted+w.accepted)+lateShare*float64(c.unanswered)), 1)
	}
	own := max(attempts/seconds, sustained)
	borne := own
	falling := early && c.wasEarly && attempts < tiny
	if !falling {
		borne = max(borne, (attempts+float64(c.previous.attempts))/(seconds+float64(c.previous.seconds)))
	}
	wasted := max(min(closed, end.at.Sub(w.latest).Seconds(), seconds-closed), 0)
	if w.told {
		wasted = min(wasted, 1)
	}
	rate := max(borne, attempts/(seconds-wastedShare*wasted))
	if seconds < 2*closed && closed < 1.5 {
		rate = max(rate, attempts/closed*oneWindow)
	}
	if w.limit == 0 && w.dense() {
		rate = max(rate, startRate/max(closed, 1))
	}
	if w.limit > 0 && !w.bySlots {
		switch {
		case falling:
			rate = min(max(rate, deepest*w.limit), secondCut*w.limit)
		case !early && closed < longPause:
			rate *= min(math.Pow(w.limit/rate, c.lean), maxLean)
		}
		if low := min(w.limit, c.reached); !searching && !early && max(w.limit, c.reached) < edgeAgree*low {
			rate = max(rate, edge*low)
		}
		rate = min(rate, w.limit)
	}

	slots := w.alongside
	crowded := c.crowded + 1
	if w.bySlots || w.limit == 0 || float64(slots) < crowdedBy*w.limit*float64(c.latency)+0.5 {
		crowded = 0
	}
	switch {
	case w.bySlots:
		c.bySlots = slots >= c.slots || slots == c.slots-1 && !c.wasEarly
	case crowded >= crowdedRuns:
		c.bySlots, slots = true, min(slots, c.slots)
	default:
		c.bySlots = slots >= c.slots && float64(cy.above) <= aboveMin+aboveShare*float64(cy.accepted) && cy.accepted > int32(slots)
	}
	c.bySlots = c.bySlots && slots > 0 && float64(slots) > slotsGain*max(borne, c.peak)*float64(c.latency)
	c.limit = margin * rate
	if c.bySlots {
		c.limit = float64(slots)
	}
	if !over {
		return
	}
	Debug("cycle %v n %v/%v secs %.2f closed %.2f refused %d reached %.2f borne %.2f sust %.2f rate %.2f slots %d (%d) above %d bySlots %v span %.0f x %.2f early %v strikes %.2f", end.at.Format("04:05.000"), attempts, cy.accepted, seconds, closed, w.refused, w.limit, borne, sustained, rate, slots, c.slots, cy.above, c.bySlots, c.span, c.progress, early, c.noise.strikes)
	c.crowded = crowded
	switch {
	case c.progress < leanLow:
		c.lean /= 2
	case c.progress > leanHigh:
		c.lean = firstLean
	}
	reached := w.limit
	if w.bySlots {
		reached = math.Floor(reached) / float64(c.latency)
	}
	c.reached = reached
	shortfall := 0.0
	if reached > 0 && reached < c.peak {
		shortfall = math.Log(c.peak / reached)
	}
	c.peak *= math.Exp2(-seconds / peakLife.Seconds())
	if attempts >= peakMin {
		c.peak = max(c.peak, min(own, borne*1.1))
	}
	c.settled += attempts
	if was := c.rateEstimate; rate > was*jump || rate < was/jump {
		c.settled = 0
		c.previous.attempts, c.previous.seconds = 0, 0
	}
	if rate < c.peak/2 {
		c.settled = 0
	}
	c.estimate, c.rateEstimate = rate, rate
	goal := max(spanPerRefusal*float64(w.refused), spanPerPause*min(closed, seconds)*rate)
	c.span = goal * min(max(c.settled, minSettled)/fullySettled, 1)
	if rate < c.peak/2 {
		c.span = min(c.span, recoverSpan)
	}
	if c.bySlots {
		c.estimate, c.span = float64(slots), goal*slotsSpan
	}
	if w.limit == 0 {
		c.span = min(c.span, max(rate, 4), unpacedSpan)
	}
	if searching && w.limit > 0 {
		c.burst = min(c.burst, max(attempts, 20))
	}
	c.slots, c.closed, c.progress, c.wasEarly = slots, Seconds(closed), 0, early
	if c.noise.judge(attempts, seconds, w.refused, shortfall, early) {
		c.limit, c.estimate, c.bySlots, c.wasEarly = 0, 0, false, false
		Debug("undone %v", c.noise)
	}
	c.previous.attempts, c.previous.seconds = keep*c.previous.attempts+float32(attempts), keep*c.previous.seconds+float32(seconds)
	c.wave, c.cycle = wave{}, cycle{start: end}
}

func (c *controller) step() time.Duration {
	gap := time.Duration(0)
	if r := c.rate(); r > 0 && c.estimate > 0 {
		gap = Seconds(1 / r)
	}
	return min(max(c.closed/5, gap), maxStep)
}
