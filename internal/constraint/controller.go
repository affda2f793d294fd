package constraint

import (
	"math"
	"time"
)

const (
	// learnedFor is how long a learned limit outlasts the host's traffic.
	learnedFor = 10 * time.Minute

	// The limit starts a cycle just under the estimate and climbs, in the first span by creep and
	// then ever faster: after n spans it has gained creep·n + surge·n³.
	margin  = 0.96
	creep   = 0.05
	surge   = 0.02
	maxGain = 0.12 // for one accepted attempt

	// denseWave is the fewest refusals that show a limit when nothing else is known.
	denseWave = 3
	// shortestOutage is how long a host must be shut for that to be more than a busy moment.
	shortestOutage = 3 * time.Second
	// steadying is how many successes must follow a run of refusals before calls stop saving their attempts.
	steadying = 4
)

// A controller finds the rate or the concurrency that a host takes. docs/adaptive.md has the method.
//
// It works in cycles. The limit climbs with each accepted attempt until the host pushes back with a
// wave of refusals. What the host took during the cycle gives the next estimate (see estimate.go),
// and what the wave cost sets the span: the number of attempts over which the limit climbs back.
type controller struct {
	limit    float64 // in force, in attempts a second or, if bySlots, in flight; zero: none
	estimate float64 // of the host's limit, in the same unit; zero: still searching
	span     float64
	progress float64 // of the climb, in spans
	bySlots  bool
	unsteady uint8 // rises with refusals that name no wait, and falls with successes

	latency latency
	cycle   cycle
	wave    wave
	history history
	noise   noiseFilter

	unanswered   int64 // attempts in flight at the latest answer
	last, sentAt time.Time
}

// A wave is one push-back: the refusals up to the first attempt that is accepted after them.
type wave struct {
	first             point
	cutAt             time.Time // of its first refusal; zero: no wave is under way
	resume            time.Time // when its first pause ends
	latest            time.Time // of its latest refusal
	limit             float64   // that was in force
	alongside         int64     // the fewest other attempts in flight with a refused one
	refused, accepted int32
	bySlots           bool
	spared            bool // a refusal after the cut has gone without a pause
	told              bool // the host said how long to wait
	throttled         bool // a refusal was more than a bare 503
}

// dense reports whether a wave alone shows a limit. Less will do if the host named a wait,
// since all callers come back from that at once.
func (w *wave) dense() bool {
	return w.refused >= denseWave && 2*w.refused > w.accepted || w.told && w.refused >= 2*denseWave
}

// latency is a moving mean of the seconds that accepted attempts take.
type latency struct{ samples, mean, deviation float32 }

func (l *latency) add(took time.Duration) {
	s := float32(took.Seconds())
	l.samples = min(l.samples+1, 64)
	l.mean += (s - l.mean) / l.samples
	l.deviation += (max(s-l.mean, l.mean-s) - l.deviation) / l.samples
}

func newController(now time.Time) *controller {
	return &controller{last: now, history: history{lean: firstLean}}
}

func (c *controller) pointOf(a *Attempt) point {
	return point{int64(a.Number) - 1 + a.Elsewhere, a.SentAt}
}

// refused takes in a refusal. It reports whether that counts as push-back, and whether it calls for a pause.
func (c *controller) refused(now time.Time, a *Attempt, overloaded, told bool) (counts, pause bool) {
	c.last = Later(c.last, now)
	if !told {
		c.unsteady = min(c.unsteady+steadying, 2*steadying)
	}
	w := &c.wave
	if w.cutAt.IsZero() {
		tolerant := c.noise.share > 0
		if c.noise.tolerates(float64(c.cycle.accepted)/now.Sub(c.cycle.start.at).Seconds(), told) {
			c.cycle.refused++
			return false, false
		}
		if tolerant && c.noise.trust < 0 { // the limit is real, and the peak that spoke against it is stale
			c.history.peak = 0
		}
		if a.SentAt.Before(c.cycle.start.at) { // a latecomer of the last wave
			return false, false
		}
		*w = wave{first: c.pointOf(a), cutAt: now, resume: now, limit: c.limit, bySlots: c.bySlots, alongside: a.Alongside}
	}
	despiteCut := w.refused > 0 && a.SentAt.After(w.cutAt)
	if despiteCut && !w.spared && w.limit > 0 && c.history.closed == 0 { // the last wave needed no pause either
		w.spared, despiteCut = true, false
	}
	w.refused++
	w.throttled = w.throttled || !overloaded
	w.latest, w.told, w.alongside = now, told, min(w.alongside, a.Alongside)
	if c.bySlots && w.alongside > 0 { // the next answer frees a slot
		return true, false
	}
	return true, despiteCut || w.limit == 0 && (w.dense() || !overloaded)
}

// cut lowers the limit during a wave, which holds the host until resume.
func (c *controller) cut(now, resume time.Time, sent uint64) {
	if w := &c.wave; w.resume.Equal(w.cutAt) {
		w.resume = Later(w.resume, resume)
	}
	c.last = Later(c.last, resume)
	c.revise(point{int64(sent), Later(now, resume)}, false)
}

// accepted takes in an accepted attempt, and reports whether it ended a wave.
func (c *controller) accepted(now time.Time, a *Attempt) (ended bool) {
	c.latency.add(now.Sub(a.SentAt))
	c.noise.accept()
	c.unsteady = max(c.unsteady, 1) - 1
	switch w := &c.wave; {
	case w.cutAt.IsZero():
		if c.rested(a) {
			c.cycle = cycle{}
			if c.noise.share > 0 { // tolerance is judged by the cycle's successes
				c.cycle.start = c.pointOf(a)
			}
		}
	case a.SentAt.Before(w.resume):
		w.accepted++
		return false
	default:
		end := c.pointOf(a)
		if c.wasOutage(end.at) {
			c.limit, c.bySlots = w.limit, w.bySlots
		} else {
			c.revise(end, true)
		}
		c.wave, c.cycle, ended = wave{}, cycle{start: end}, true
	}
	c.last = Later(c.last, now)
	if !c.cycle.start.at.IsZero() && !a.SentAt.Before(c.cycle.start.at) {
		c.cycle.accept(c.pointOf(a), a.Alongside >= c.history.slots)
	}
	c.climb(a.pressed)
	return ended
}

// wasOutage reports whether a wave was a long run of bare 503s from a host that has another way to push back.
func (c *controller) wasOutage(end time.Time) bool {
	return c.history.throttles && !c.wave.throttled && end.Sub(c.wave.cutAt) > shortestOutage
}

// rested reports whether the host was idle before a, so that the cycle no longer shows what it can take.
func (c *controller) rested(a *Attempt) bool {
	idle := a.SentAt.Sub(c.last)
	return idle > 2*time.Second && (c.limit == 0 || !a.pressed && idle.Seconds()*c.rate() > 4)
}

// climb raises the limit for one accepted attempt. A limit that callers do not press stays where it is.
func (c *controller) climb(pressed bool) {
	if c.limit == 0 {
		return
	}
	c.progress += 1 / c.span
	gain := min((creep+3*surge*c.progress*c.progress)/c.span, maxGain)
	if !c.bySlots {
		// The rate must not double before a refusal can come back, nor quickly where a wave is long.
		doubling := max(1.5*float64(c.latency.mean), min(c.history.closed.Seconds()/8, 8))
		gain = min(gain, math.Ln2/doubling/c.limit)
	}
	if pressed {
		c.limit *= 1 + gain
	}
}

// descending reports whether the rate is below that at which a search starts, and still meets wave after wave.
func (c *controller) descending() bool {
	return c.unsteady > steadying && !c.bySlots && c.limit < startRate
}

// rate returns the pace to keep, or zero. A concurrency has one too if the latency is steady,
// so that attempts do not leave in bunches.
func (c *controller) rate() float64 {
	if !c.bySlots || c.limit == 0 {
		return c.limit
	}
	if steady := float64(c.latency.mean - 3*c.latency.deviation); steady > 0 {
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

// step returns the first guess at a pause: a part of the last wave's length, and no less than one turn.
func (c *controller) step() time.Duration {
	var turn time.Duration
	if r := c.rate(); r > 0 && c.estimate > 0 {
		turn = Seconds(1 / r)
	}
	return min(max(c.history.closed/5, turn), maxStep)
}
