package constraint

import (
	"testing"
	"time"
)

// answerAt tells p the answer to an attempt that starts and ends at now.
func answerAt(p *Pause, now time.Duration, call uint64, answer Answer) *Outcome {
	o := &Outcome{Answer: answer}
	p.Report(at(now), startAt(p, now, call), o)
	return o
}

// wantPause checks that p holds from now for the given length, plus its jitter.
func wantPause(t *testing.T, p *Pause, now, length time.Duration) {
	t.Helper()
	got := p.Check(at(now), demandAt(now, 0)).Bound.Sub(at(now))
	if got < length || got > length+length/20 {
		t.Errorf("at %v: paused for %v, want %v and up to a twentieth more", now, got, length)
	}
}

func TestPauseIsOnlyEverExtended(t *testing.T) {
	p := &Pause{MaxPause: 60 * sec}
	answerAt(p, 0, 1, Answer{Throttled: true, Wait: 10 * sec})
	wantPause(t, p, 0, 10*sec)
	if o := answerAt(p, 0, 2, Answer{Throttled: true, Wait: sec}); o.Grew {
		t.Error("a shorter wait changed the pause")
	}
	answerAt(p, 0, 3, Answer{Accepted: true})
	wantPause(t, p, 0, 10*sec)
	answerAt(p, sec, 4, Answer{Throttled: true, Wait: 20 * sec})
	wantPause(t, p, sec, 20*sec)
	wantStart(t, p, 22*sec, 0, 22*sec)

	answerAt(p, 30*sec, 5, Answer{Throttled: true, Wait: time.Hour})
	wantStart(t, p, 30*sec, 0, 90*sec)
	p.Lift(at(40*sec), new(Outcome))
	wantStart(t, p, 40*sec, 0, 40*sec)
}

func TestPauseGuessDoublesUntilASuccess(t *testing.T) {
	var p Pause
	bare := Answer{Throttled: true, Step: 2 * sec}
	for i, want := range []time.Duration{2 * sec, 4 * sec, 8 * sec, maxStep} {
		now := time.Duration(i) * 20 * sec
		answerAt(&p, now, uint64(i), bare)
		wantPause(t, &p, now, want)
	}
	if !p.Check(at(80*sec), demandAt(80*sec, 0)).Trial {
		t.Error("the attempt after several guesses is no trial")
	}
	answerAt(&p, 80*sec, 8, Answer{Accepted: true})
	answerAt(&p, 80*sec, 9, bare)
	wantPause(t, &p, 80*sec, 2*sec)
}

func TestPauseCountsSimultaneousThrottlesOnce(t *testing.T) {
	var p Pause
	for _, a := range []*Attempt{startAt(&p, 0, 1), startAt(&p, 0, 2)} {
		p.Report(at(0), a, &Outcome{Answer: Answer{Throttled: true, Step: sec}})
	}
	wantPause(t, &p, 0, sec)
}

func TestPauseSparesTheHostForOneBadCall(t *testing.T) {
	var p Pause
	bare, bad := Answer{Throttled: true, Step: sec}, startAt(&p, 0, 1)
	p.Report(at(0), bad, &Outcome{Answer: bare})
	answerAt(&p, 2*sec, 2, Answer{Accepted: true})
	p.Charge(at(3*sec), bad)
	p.Report(at(3*sec), bad, &Outcome{Answer: bare})
	wantStart(t, &p, 3*sec, 0, 3*sec)
}

func TestPauseRefusesPastMaxWaitWithoutASuccess(t *testing.T) {
	var p Pause
	d := demandAt(0, 0)
	d.MaxWait = 15 * sec
	for i, step := range []struct {
		answer  Answer
		refused bool
	}{
		{Answer{Throttled: true, Wait: 10 * sec}, false},
		{Answer{Throttled: true, Wait: 10 * sec}, true},
		{Answer{Accepted: true}, false},
		{Answer{Throttled: true, Wait: 15 * sec}, false},
	} {
		now := time.Duration(i) * 20 * sec
		answerAt(&p, now, 1, step.answer)
		if got := p.Check(at(now), d).Refused; got != step.refused {
			t.Errorf("at %v: refused is %v", now, got)
		}
	}
}

func TestExtendedPauseStaysWithinMaxPause(t *testing.T) {
	for _, wait := range []time.Duration{60*sec - time.Millisecond, 60 * sec, time.Hour} {
		p := &Pause{MaxPause: 60 * sec}
		answerAt(p, 0, 1, Answer{Throttled: true, Wait: 20 * sec})
		p.jitter = maxPauseJitter
		o := answerAt(p, sec, 2, Answer{Throttled: true, Wait: wait})
		if want := at(61 * sec); !p.Until().Equal(want) || !o.Resume.Equal(want) {
			t.Errorf("a wait of %v: paused until %v and reported %v, want %v", wait, p.Until(), o.Resume, want)
		}
	}
}

func TestPauseWithItsOwnLimitIsNotShortened(t *testing.T) {
	for _, c := range []struct{ maxPause, d, want time.Duration }{
		{0, 30 * sec, 30*sec + maxPauseJitter},
		{60 * sec, 30 * sec, 30*sec + maxPauseJitter},
		{60 * sec, time.Hour, time.Hour},
		{10 * sec, 20*sec + time.Millisecond, 20*sec + maxPauseJitter},
	} {
		p := &Pause{MaxPause: c.maxPause}
		p.Extend(at(0), 20*sec, time.Hour, ByPause, new(Outcome))
		p.jitter = maxPauseJitter
		p.Extend(at(0), c.d, c.d, ByBan, new(Outcome))
		if got := p.Until().Sub(at(0)); got != c.want {
			t.Errorf("%v with a MaxPause of %v: paused for %v, want %v", c.d, c.maxPause, got, c.want)
		}
	}
}
