package constraint

import (
	"math/rand/v2"
	"time"
)

const (
	// maxPauseJitter bounds the twentieth that is added to a pause at most, so
	// that clients given the same wait do not come back together.
	maxPauseJitter = 500 * time.Millisecond
	// maxStep is where guessed pauses stop doubling. From there they grow with the
	// time that the host has been shut, up to maxGuess, to outlast a ban that each probe restarts.
	maxStep  = 10 * time.Second
	maxGuess = 5 * time.Minute
)

// A Pause holds all attempts after the host has said to slow down. This is where
// a 429 becomes a pause: see [Pause.Report].
//
// It lasts as long as the host asked, up to MaxPause, and is only ever extended.
// Where the host names no wait, it is a guess that doubles until a call succeeds.
// A call is refused if it would sit out more than its MaxWait while nothing succeeds.
type Pause struct {
	MaxPause time.Duration // zero or less: no limit

	end      time.Time     // as asked for
	jitter   time.Duration // added to end
	mix      *pauseMix     // nil while only throttles have made pauses
	begun    uint64        // pauses so far
	servedAt uint64        // those of them before the latest success
	served   pauseClock

	tally
	refusedAt tally // at the latest throttle

	// For throttles that name no wait.
	step     time.Duration // the latest guess
	stepCall uint64        // the call that drew it
	steps    int32         // guesses since the latest success
	guessed  time.Duration // their sum
	worked   time.Duration // the guess that the latest success followed
}

// A pauseMix says how much of a pause is owed to which cause.
type pauseMix struct {
	cause       Cause     // of the pause's end
	throttleEnd time.Time // where that would be without quotas and bans
	banEnd      time.Time
}

// A tally counts answers.
type tally struct{ successes, throttles uint64 }

// PauseState describes a pause, for statistics and for another gate to take on.
type PauseState struct {
	Until       time.Time // zero if there is none
	Cause       Cause     // ByPause, ByQuota or ByBan
	ThrottleEnd time.Time // where it would end without quotas and bans
}

// Until returns when the latest pause ends or ended.
func (p *Pause) Until() time.Time { return p.end.Add(p.jitter) }

// State describes the pause that holds at now. p may be nil.
func (p *Pause) State(now time.Time) PauseState {
	switch {
	case p == nil || !now.Before(p.Until()):
		return PauseState{}
	case p.mix == nil:
		return PauseState{p.Until(), ByPause, p.end}
	case now.Before(p.mix.banEnd):
		return PauseState{p.Until(), ByBan, p.mix.throttleEnd}
	}
	return PauseState{p.Until(), p.mix.cause, p.mix.throttleEnd}
}

// Check implements [Constraint].
func (p *Pause) Check(now time.Time, d *Demand) Hold {
	s := p.State(now)
	if s.Until.IsZero() {
		return Hold{Trial: p.steps > 1}
	}
	h := until(s.Cause, s.Until)
	h.Refused = p.served.since(d.Arrived) > d.MaxWait
	return h
}

// Charge implements [Constraint].
func (p *Pause) Charge(_ time.Time, a *Attempt) { a.pauses = p.begun }

// Report implements [Constraint]. It pauses for the wait that a throttle names,
// or that a spent quota before it in the list has put in o.
func (p *Pause) Report(now time.Time, a *Attempt, o *Outcome) {
	if a == nil {
		return
	}
	wait, cause := o.Wait, ByPause
	if o.quotaWait {
		cause = ByQuota
	}
	switch {
	case o.Accepted:
		p.successes++
		if p.steps > 0 {
			p.worked = p.step
		}
		p.steps, p.servedAt = 0, p.begun
		p.served.restart(now)
	case o.Throttled:
		if o.MinWait > wait {
			wait, cause = o.MinWait, ByPause
		}
		if wait <= 0 && o.Step > 0 && p.precedes(a) && !p.blames(a) { // simultaneous throttles count once
			wait = p.guess(a, o.Step)
		}
		p.throttles++
		a.refusedAt, p.refusedAt = p.tally, p.tally
	}
	o.Cause = cause
	p.Extend(now, wait, OrForever(p.MaxPause), cause, o)
}

// precedes reports whether the latest pause began before a was sent.
func (p *Pause) precedes(a *Attempt) bool { return a.pauses == p.begun }

// Extend makes the pause last at least d from now, or limit if that is less, and notes any change in o.
func (p *Pause) Extend(now time.Time, d, limit time.Duration, cause Cause, o *Outcome) {
	if d <= 0 {
		return
	}
	d = min(d, limit)
	end := now.Add(d)
	p.attribute(end, cause)
	if !end.After(p.end) {
		return
	}
	isNew := !now.Before(p.Until())
	if isNew {
		p.begun++
		p.jitter = rand.N(min(d/20, maxPauseJitter, limit-d) + 1)
	} else { // the jitter must not carry it past MaxPause, nor its loss bring the end forward
		room := max(limit, OrForever(p.MaxPause)) - d
		p.jitter = min(p.jitter, max(room, p.Until().Sub(end)))
	}
	if isNew || end.Sub(p.end) > time.Second {
		o.Pause = d
	}
	p.served.run(now, end)
	p.end = end
	o.Grew, o.Cause, o.Resume = true, cause, p.Until()
}

// attribute notes that a cause asks for a pause until end. p.end has yet to follow.
func (p *Pause) attribute(end time.Time, cause Cause) {
	if p.mix == nil {
		if cause == ByPause {
			return
		}
		p.mix = &pauseMix{cause: ByPause, throttleEnd: p.end}
	}
	switch cause {
	case ByPause:
		p.mix.throttleEnd = Later(p.mix.throttleEnd, end)
	case ByBan:
		p.mix.banEnd = Later(p.mix.banEnd, end)
	}
	if end.After(p.end) {
		p.mix.cause = cause
	}
}

// Lift ends the pause now, and notes any change in o.
func (p *Pause) Lift(now time.Time, o *Outcome) {
	if !now.Before(p.Until()) {
		return
	}
	p.served.stop(now)
	p.end, p.jitter, p.steps = now, 0, 0
	p.mix = new(pauseMix)
	o.Resume = now
}

// blames reports whether a throttle without a wait is the call's own trouble,
// for which the host need not pause. So it is if most others have got through since
// the call was last refused.
func (p *Pause) blames(a *Attempt) bool {
	last := a.refusedAt
	return last.throttles > 0 && p.successes-last.successes > 2*(p.throttles-last.throttles)
}

// FollowsSuccess reports whether a was sent with no pause since the latest success. p may be nil.
func (p *Pause) FollowsSuccess(a *Attempt) bool { return p == nil || a.pauses <= p.servedAt }

// provedTooShort reports whether a, which was throttled, followed soon on the
// latest pause, with no success since the throttle before.
func (p *Pause) provedTooShort(a *Attempt) bool {
	return p.precedes(a) && p.throttles > 0 && p.successes == p.refusedAt.successes && a.SentAt.Sub(p.Until()) < quotaLife
}

// guess returns the pause for a throttle that named no wait.
func (p *Pause) guess(a *Attempt, first time.Duration) time.Duration {
	switch {
	case p.steps == 0:
		p.step, p.guessed = first, 0
	case a.Call != p.stepCall:
		p.step = max(p.step, min(2*p.step, max(maxStep, p.worked, p.guessed/3), maxGuess))
	}
	p.guessed += p.step
	p.steps++
	p.stepCall = a.Call
	return p.step
}
