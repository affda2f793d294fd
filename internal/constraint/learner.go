package constraint

import (
	"math"
	"time"
)

const (
	// Before the first estimate.
	startRate  = 10   // attempts a second,
	startGain  = 1.12 // which each accepted attempt multiplies by this,
	startLimit = 2000 // until it is as good as none

	// Making an estimate.
	minEvidence = 8   // accepted attempts
	wastedShare = 0.5 // of a pause's last second
	firstLean   = 0.4
	shortPause  = 1500 * time.Millisecond
	longPause   = 15 * time.Second
	refusalGoal = 0.008

	// The climb from one: see rate.
	margin   = 0.96
	creep    = 0.05
	surge    = 0.02
	outgrown = 12 // times the estimate, at which the limit is forgotten

	// The span is the number of accepted attempts in which the climb passes the estimate.
	minSpan        = 24
	spanGrowth     = 4
	spanPerRefusal = 160 // so that probing draws under 1% refusals,
	spanPerPause   = 12  // and spends little time in pauses that earn nothing
	jump           = 1.4 // a change of the estimate that unsettles the span

	idleGap    = 5 * time.Second  // more than this between attempts is the caller's silence, not the host's limit
	learnedFor = 10 * time.Minute // without traffic
)

// A learner finds a host's rate from its throttles. It is pure: all it knows
// comes through its methods. docs/adaptive.md explains the method.
//
// Time falls into cycles, each a run of accepted attempts and the push-back
// that ends it. The host's allowance is spent at the end of both this cycle and
// the last, so what it accepted in between is what it earned: its rate.
type learner struct {
	estimate float64 // attempts a second; zero: none
	span     float64
	lean     float64 // from 0, the rate achieved in a cycle, to 1, the rate at its push-back
	noise    noiseDetector

	cycle, previous cycle
	begun           bool      // the first push-back is over
	held            bool      // pushed back, with nothing sent since accepted
	last            time.Time // of the latest answer, or the end of the latest pause
}

type cycle struct {
	accepted, refused int32
	wave, stragglers  int32         // refused and accepted during the latest push-back
	elapsed, pause    time.Duration // sending, and held back
}

func (c cycle) seconds() float64 { return max(c.elapsed+c.pause, time.Millisecond).Seconds() }

func (c cycle) rate() float64 { return float64(c.accepted) / c.seconds() }

func (c cycle) share() float64 { return float64(c.refused) / float64(c.accepted) }

// dense reports whether much of a wave was refused, as a limit does and noise does not.
func (c cycle) dense() bool {
	return c.wave >= denseWave && 2*c.wave > c.stragglers
}

func newLearner(now time.Time) *learner {
	return &learner{last: now, span: minSpan, lean: firstLean}
}

// throttled notes a refused attempt, and the time at which traffic resumes.
func (l *learner) throttled(now, resume time.Time) {
	l.advance(now)
	if !l.held {
		l.cycle.wave, l.cycle.stragglers = 0, 0
	}
	l.cycle.refused++
	l.cycle.wave++
	l.held = true
	if resume.After(l.last) {
		l.cycle.pause += resume.Sub(l.last)
		l.last = resume
	}
}

// accepted notes an attempt that got through. fresh means that it was sent after
// the latest pause, and pressed that calls are waiting. It reports whether a new cycle has begun.
func (l *learner) accepted(now time.Time, fresh, pressed bool) (began bool) {
	switch {
	case l.held && fresh:
		l.held = false
		l.endCycle()
		began = l.cycle == cycle{}
	case l.held:
		l.cycle.stragglers++
	}
	if !pressed && l.estimate > 0 { // the caller's slowness is not the host's
		l.last = Later(l.last, now.Add(-2*l.gap()))
	}
	l.advance(now)
	l.cycle.accepted++
	return began
}

// adopt begins a cycle with what another process made of the last one.
func (l *learner) adopt(now time.Time, estimate, span float64, doubting bool) {
	l.estimate, l.span, l.begun, l.held, l.last = estimate, max(span, minSpan), true, false, now
	l.cycle = cycle{}
	if doubting != l.noise.doubting {
		l.noise.turn()
	}
}

// resumed notes that the pause was lifted early.
func (l *learner) resumed(now time.Time) {
	if l != nil && l.last.After(now) {
		l.cycle.pause -= l.last.Sub(now)
		l.last = now
	}
}

func (l *learner) advance(now time.Time) {
	if gap := now.Sub(l.last); gap > 0 {
		l.cycle.elapsed += min(gap, idleGap+2*l.gap())
		l.last = now
	}
}

func (l *learner) endCycle() {
	c, reached := l.cycle, l.rate()
	switch {
	case !l.begun: // it began with an unknown allowance, so it shows no rate
		l.begun, l.noise = true, noiseDetector{proven: c.dense(), doubting: !c.dense()}
	case reached == 0 && (c.dense() || !l.noise.doubting) && c.elapsed > max(2*idleGap, 10*c.pause):
		// The host bore the caller's own pace for long, so the cycle shows that and not the limit.
		l.estimate, l.span, l.noise = 0, minSpan, noiseDetector{proven: c.dense(), doubting: !c.dense()}
	case c.accepted < minEvidence:
		return // it runs on into the next
	case l.noise.believes(c):
		l.revise(c, reached)
	default:
		l.estimate, l.span = 0, minSpan
	}
	l.cycle, l.previous = cycle{}, c
}

// revise makes a new estimate from a cycle that was pushed back at the rate reached.
func (l *learner) revise(c cycle, reached float64) {
	accepted := float64(c.accepted)
	// Waits come in whole seconds, so part of the pause may have earned nothing.
	wasted := min(c.pause, time.Second, c.elapsed).Seconds()
	estimate := accepted / (c.seconds() - wastedShare*wasted)
	if p := l.previous; l.estimate > 0 || !l.noise.proven { // a sliding window gives back unevenly what it was given unevenly
		estimate = max(estimate, (accepted+float64(p.accepted))/(c.seconds()+p.seconds()))
	}

	early := accepted < l.span/3
	switch {
	case c.pause >= longPause:
		// A long window loses nothing by being spent early, so slow down only as far as it takes to draw few refusals.
		estimate = max(estimate, accepted/max(c.elapsed, time.Millisecond).Seconds()*min(refusalGoal/c.share(), 1))
		l.span = max(l.span, accepted/spanGrowth)
		early = false
	case early:
		l.lean /= 2
	case c.pause < shortPause && reached > estimate:
		// A host with a small burst banks nothing while we are slower than it allows.
		estimate *= math.Pow(reached/estimate, l.lean)
	}

	switch {
	case estimate < l.estimate/jump && c.pause >= shortPause:
		l.span *= estimate / l.estimate // so that the climb takes no longer than it did
	case estimate > l.estimate*jump && l.estimate > 0 && c.share() < refusalGoal:
		l.span /= 2
	case !early:
		l.span = min(spanGrowth*l.span, max(spanPerRefusal*float64(c.refused), spanPerPause*wasted*estimate))
	}
	l.estimate, l.span = estimate, max(l.span, minSpan)
}

// rate returns the ceiling on attempts a second, or zero for none. It creeps
// past the estimate and then gathers speed, to follow a limit that has risen.
func (l *learner) rate() float64 {
	c := &l.cycle
	if l.estimate == 0 {
		if r := startRate * math.Pow(startGain, float64(c.accepted)); l.begun && !l.noise.doubting && r < startLimit {
			return r
		}
		return 0
	}
	x := max(float64(c.accepted), c.elapsed.Seconds()) / l.span // time too, or a very low estimate would last for ever
	if growth := margin * math.Exp(creep*x+surge*x*x*x); growth < outgrown {
		return l.estimate * growth
	}
	return 0
}

// gap returns the time in which the host is thought to earn one request, or zero.
func (l *learner) gap() time.Duration {
	if l.estimate == 0 {
		return 0
	}
	return Seconds(1 / l.estimate)
}

// step returns the least pause worth trying for a throttle that names no wait.
func (l *learner) step() time.Duration {
	switch {
	case l == nil:
		return 0
	case l.previous.pause >= 2*shortPause:
		return min(max(l.previous.pause/6, l.gap()), maxStep)
	}
	return min(l.gap(), maxStep)
}

// stale reports whether the host has not been heard from for so long that all this may be wrong.
func (l *learner) stale(now time.Time) bool { return now.Sub(l.last) >= learnedFor }
