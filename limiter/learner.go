package limiter

import (
	"math"
	"time"
)

const (
	startRate  = 10   // attempts a second after a first push-back,
	startGain  = 1.1  // which each accepted attempt multiplies by this,
	startLimit = 2000 // until it is as good as none

	minEvidence = 8    // accepted attempts that an estimate needs
	margin      = 0.96 // of the estimate, at which traffic resumes
	agreement   = 1.25 // two estimates within this factor confirm each other
	outgrown    = 12   // times the estimate, at which the limit is forgotten

	// The span is the number of accepted attempts over which the rate climbs back past the estimate.
	minSpan        = 24
	spanPerRefusal = 130 // so that probing draws under 1% refusals,
	spanPerPause   = 12  // and spends under a tenth of the time in pauses that earn nothing

	idleGap    = 5 * time.Second  // more than this between attempts is the caller's silence, not the host's limit
	learnedFor = 10 * time.Minute // without traffic
	maxDoubt   = 64
)

// A learner finds a host's rate from its throttles. It is pure: all it knows
// comes through its methods. docs/adaptive.md explains the method.
//
// Time falls into cycles, each a run of accepted attempts and the push-back
// that ends it. The host's allowance is spent at the end of both this cycle and
// the last, so what it accepted in between is what it earned: its rate.
type learner struct {
	estimate float64 // attempts a second; zero: none yet
	span     float64
	depth    int // fewest accepted in any cycle: at least the burst that the host has on resuming

	cycle cycle
	last  time.Time // of the latest accepted attempt, or the end of the latest pause
	held  bool      // pushed back, with nothing accepted since

	// Throttles that do not depend on the rate would drive it to zero. If cut
	// after cut does not stop them, the estimate is dropped for some cycles.
	best  float64 // the highest estimate since cuts began
	cuts  int
	doubt int // cycles to go without an estimate
	spell int // the length of the latest such spell
}

type cycle struct {
	point       // so far
	refused int // attempts
	cuts    int // push-backs merged into it for want of evidence
	pause   time.Duration
	marks   [4]point // recent ones, the oldest first
}

// A point is a cycle's progress.
type point struct {
	accepted int
	elapsed  time.Duration
}

func newLearner(now time.Time, accepted int) *learner {
	return &learner{last: now, span: minSpan, depth: max(accepted, 1), held: true, cycle: cycle{cuts: -1}}
}

// throttled notes a refused attempt, and the time at which traffic resumes.
func (l *learner) throttled(now, resume time.Time) {
	l.advance(now)
	l.cycle.refused++
	l.held = true
	if resume.After(l.last) {
		l.cycle.pause += resume.Sub(l.last)
		l.last = resume
	}
}

// accepted notes an attempt that got through. fresh means that it was sent after the latest pause.
func (l *learner) accepted(now time.Time, fresh bool) {
	if l.held && fresh {
		l.held = false
		l.endCycle()
	}
	l.advance(now)
	c := &l.cycle
	c.accepted++
	if newest := len(c.marks) - 1; float64(c.accepted-c.marks[newest].accepted) >= l.span/4 {
		copy(c.marks[:], c.marks[1:])
		c.marks[newest] = c.point
	}
}

func (l *learner) advance(now time.Time) {
	if gap := now.Sub(l.last); gap > 0 {
		usual := 0.0
		if l.estimate > 0 {
			usual = 2 / l.estimate
		}
		l.cycle.elapsed += min(gap, idleGap+seconds(usual))
		l.last = now
	}
}

func (l *learner) endCycle() {
	c := l.cycle
	switch {
	case c.cuts < 0: // the first began with an unknown allowance
	case c.accepted < minEvidence:
		l.cycle.cuts++
		return
	default:
		l.depth = min(l.depth, c.accepted)
		l.revise(c.measure(l.depth), c)
	}
	l.cycle = cycle{}
}

// measure returns a rate that the host is known to allow. A pause longer than
// the host's burst lasts makes the whole cycle's too low, so its later parts
// count too, less the burst that they may have spent.
func (c *cycle) measure(depth int) float64 {
	rate := float64(c.accepted) / max(c.elapsed+c.pause, time.Millisecond).Seconds()
	if c.cuts > 0 {
		return rate
	}
	for _, m := range c.marks {
		if n, t := c.accepted-m.accepted-depth, c.elapsed-m.elapsed; n >= depth && t > 0 {
			rate = max(rate, float64(n)/t.Seconds())
		}
	}
	return rate
}

func (l *learner) revise(rate float64, c cycle) {
	if l.doubt > 0 {
		l.best = max(l.best, rate)
		if l.doubt--; l.doubt > 0 {
			return
		}
		rate = l.best
	}
	old := l.estimate
	l.estimate = rate
	switch {
	case rate > old*agreement:
		l.span = max(l.span/2, minSpan)
	case rate > old/agreement && float64(c.accepted) >= l.span/2:
		wanted := max(spanPerRefusal*float64(c.refused), spanPerPause*min(c.pause.Seconds(), 2)*rate)
		l.span = min(4*l.span, wanted)
	}
	if float64(c.accepted) >= max(l.span, 4*minSpan) && rate >= old/agreement {
		l.best, l.cuts = rate, 0
	}
	if rate >= l.best {
		l.best, l.cuts = rate, 0
	} else if l.cuts++; l.cuts >= 3 && rate < l.best/2 {
		l.spell = min(max(2*l.spell, 4), maxDoubt)
		l.estimate, l.span, l.best, l.cuts, l.doubt = 0, minSpan, 0, 0, l.spell
	}
}

// rate returns the ceiling on attempts a second, or zero for none. It creeps
// past the estimate and then gathers speed, to follow a limit that has risen.
func (l *learner) rate() float64 {
	c := &l.cycle
	if l.estimate == 0 {
		if r := startRate * math.Pow(startGain, float64(c.accepted)); l.doubt == 0 && r < startLimit {
			return r
		}
		return 0
	}
	x := max(float64(c.accepted), c.elapsed.Seconds()) / l.span // time too, or a very low estimate would last for ever
	if growth := margin * math.Exp(0.04*x+0.02*x*x*x); growth < outgrown {
		return l.estimate * growth
	}
	return 0
}

// stale reports whether the host has not been heard from for so long that all this may be wrong.
func (l *learner) stale(now time.Time) bool { return now.Sub(l.last) >= learnedFor }

func seconds(s float64) time.Duration {
	return time.Duration(min(s*float64(time.Second), float64(forever)))
}
