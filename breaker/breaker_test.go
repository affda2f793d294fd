package breaker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/breaker"
)

const (
	sec   = time.Second
	lease = 30 * sec // for which a silent probe keeps others out
)

// usual opens at the second failure, for 10s, 20s and then 35s.
var usual = breaker.Settings{Failures: 2, Cooldown: 10 * sec, MaxCooldown: 35 * sec}

// A timeline is a breaker in virtual time. Its times count from the start of the test.
type timeline struct {
	*testing.T
	breaker.Breaker
	start time.Time
}

func play(t *testing.T, s breaker.Settings, story func(*timeline)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		l := &timeline{T: t, start: time.Now()}
		l.Configure(s)
		story(l)
	})
}

// playOpen starts with a usual breaker that has just opened.
func playOpen(t *testing.T, story func(*timeline)) {
	t.Helper()
	play(t, usual, func(l *timeline) {
		l.open()
		story(l)
	})
}

func (l *timeline) at(d time.Duration) { time.Sleep(d - time.Since(l.start)) }

func (l *timeline) pass() uint64 { return l.Pass(time.Now()) }

func (l *timeline) open() {
	l.Helper()
	l.attempt(breaker.Failure, breaker.Unchanged, 0)
	l.attempt(breaker.Failure, breaker.Opened, usual.Cooldown)
}

// attempt makes one that ends at once, and checks what its report changes.
func (l *timeline) attempt(o breaker.Outcome, want breaker.Change, cooldown time.Duration) {
	l.Helper()
	l.report(l.pass(), o, want, cooldown)
}

func (l *timeline) report(ticket uint64, o breaker.Outcome, want breaker.Change, cooldown time.Duration) {
	l.Helper()
	if got, d := l.Report(ticket, o); got != want || d != cooldown {
		l.Fatalf("at %v: change %d with a cool-down of %v, want %d with %v", time.Since(l.start), got, d, want, cooldown)
	}
}

func (l *timeline) wantClosed() {
	l.Helper()
	if since, until, probing := l.Hold(time.Now()); !since.IsZero() || !until.IsZero() || probing {
		l.Fatalf("at %v: held until %v, want it closed", time.Since(l.start), until.Sub(l.start))
	}
}

type hold struct {
	since, until time.Duration
	probing      bool
}

func (l *timeline) wantHold(want hold) {
	l.Helper()
	since, until, probing := l.Hold(time.Now())
	if got := (hold{since.Sub(l.start), until.Sub(l.start), probing}); got != want {
		l.Fatalf("at %v: %+v, want %+v", time.Since(l.start), got, want)
	}
}

func TestOnlyFailuresInARowOpenIt(t *testing.T) {
	const success, failure, neutral, repeat = breaker.Success, breaker.Failure, breaker.Neutral, breaker.Repeat
	for name, tt := range map[string]struct {
		outcomes      []breaker.Outcome
		failing, open bool
	}{
		"too few":                     {[]breaker.Outcome{failure}, true, false},
		"enough":                      {[]breaker.Outcome{failure, failure}, true, true},
		"a success clears the count":  {[]breaker.Outcome{failure, success}, false, false},
		"a success comes between":     {[]breaker.Outcome{failure, success, failure}, true, false},
		"a neutral one comes between": {[]breaker.Outcome{failure, neutral, failure}, true, true},
		"one call keeps failing":      {[]breaker.Outcome{failure, repeat, repeat}, true, false},
		"a repeat comes between":      {[]breaker.Outcome{failure, repeat, failure}, true, true},
		"nothing is known":            {[]breaker.Outcome{neutral, repeat}, false, false},
	} {
		play(t, usual, func(l *timeline) {
			for _, o := range tt.outcomes {
				l.Report(l.pass(), o)
			}
			if since, _, _ := l.Hold(time.Now()); since.IsZero() == tt.open || l.Failing() != tt.failing {
				l.Errorf("%s: open %t and failing %t, want %t and %t", name, !since.IsZero(), l.Failing(), tt.open, tt.failing)
			}
		})
	}
}

func TestZeroValueNeverOpens(t *testing.T) {
	l := &timeline{T: t}
	for range 100 {
		l.attempt(breaker.Failure, breaker.Unchanged, 0)
	}
	l.wantClosed()
}

func TestCooldownDoublesToItsLimitAndStartsAfreshAfterASuccess(t *testing.T) {
	playOpen(t, func(l *timeline) {
		for _, probe := range []struct {
			at       time.Duration
			outcome  breaker.Outcome
			cooldown time.Duration
		}{
			{10 * sec, breaker.Failure, 20 * sec},
			{30 * sec, breaker.Repeat, 35 * sec},
			{65 * sec, breaker.Failure, 35 * sec},
		} {
			l.wantHold(hold{until: probe.at})
			l.at(probe.at)
			l.attempt(probe.outcome, breaker.Opened, probe.cooldown)
		}
		l.at(100 * sec)
		l.attempt(breaker.Success, breaker.Closed, 0)
		l.wantClosed()
		l.open()
		l.wantHold(hold{since: 100 * sec, until: 110 * sec})
	})
}

func TestAttemptBeforeTheCooldownEndsIsNoProbe(t *testing.T) {
	playOpen(t, func(l *timeline) {
		l.at(10*sec - 1)
		l.attempt(breaker.Success, breaker.Unchanged, 0)
		l.wantHold(hold{until: 10 * sec})
	})
}

func TestOneProbeGoesAtATime(t *testing.T) {
	playOpen(t, func(l *timeline) {
		l.at(10 * sec)
		probe := l.pass()
		l.wantHold(hold{until: 10*sec + lease, probing: true})
		l.attempt(breaker.Success, breaker.Unchanged, 0)

		l.report(probe, breaker.Neutral, breaker.Vacated, 0)
		l.wantHold(hold{until: 10 * sec})
		l.attempt(breaker.Success, breaker.Closed, 0)
	})
}

func TestSilentProbeLosesItsPlaceButIsStillHeard(t *testing.T) {
	for outcome, want := range map[breaker.Outcome]struct {
		change   breaker.Change
		cooldown time.Duration
	}{
		breaker.Success: {breaker.Closed, 0},
		breaker.Failure: {breaker.Opened, 20 * sec},
		breaker.Neutral: {breaker.Unchanged, 0},
	} {
		playOpen(t, func(l *timeline) {
			l.at(10 * sec)
			slow := l.pass()
			l.at(10*sec + lease)
			l.wantHold(hold{until: 10 * sec})
			l.pass()
			l.report(slow, outcome, want.change, want.cooldown)
			if outcome != breaker.Success { // the second probe keeps its place
				l.wantHold(hold{until: 10*sec + 2*lease, probing: true})
			}
		})
	}
}

func TestResultsFromBeforeAnOpeningOrClosingAreIgnored(t *testing.T) {
	play(t, usual, func(l *timeline) {
		early := []uint64{l.pass(), l.pass(), l.pass()}
		l.open()
		l.report(early[0], breaker.Success, breaker.Unchanged, 0)
		l.report(early[1], breaker.Failure, breaker.Unchanged, 0)
		l.wantHold(hold{until: 10 * sec})

		l.at(10 * sec)
		l.attempt(breaker.Success, breaker.Closed, 0)
		l.report(early[2], breaker.Failure, breaker.Unchanged, 0)
		l.open() // which takes two failures still
	})
}

func TestOutageThatNobodyWatchedCountsFromTheNextProbe(t *testing.T) {
	playOpen(t, func(l *timeline) {
		l.at(20 * sec)
		l.wantHold(hold{until: 10 * sec})
		l.at(time.Hour)
		l.wantHold(hold{since: time.Hour, until: 10 * sec})
		l.pass()
		l.at(time.Hour + sec)
		l.wantHold(hold{since: time.Hour, until: time.Hour + lease, probing: true})
	})
}

func TestNewSettingsKeepItOpenButCanShortenTheCooldown(t *testing.T) {
	playOpen(t, func(l *timeline) {
		l.Configure(breaker.Settings{Failures: 9, Cooldown: time.Hour})
		l.wantHold(hold{until: 10 * sec})
		l.Configure(breaker.Settings{Failures: 9, Cooldown: sec})
		l.wantHold(hold{until: sec})
		l.at(sec)
		l.attempt(breaker.Success, breaker.Closed, 0)
	})
}

func TestTurningItOffClosesIt(t *testing.T) {
	playOpen(t, func(l *timeline) {
		l.Configure(breaker.Settings{})
		l.wantClosed()
	})
}

func TestResetForgetsTheFailuresAndTheProbeInFlight(t *testing.T) {
	playOpen(t, func(l *timeline) {
		l.at(10 * sec)
		probe := l.pass()
		l.Reset()
		l.wantClosed()
		l.report(probe, breaker.Failure, breaker.Unchanged, 0)
		l.open()
	})
}

func TestConcernLastsToTheLatestFailureOrTheNextProbe(t *testing.T) {
	play(t, usual, func(l *timeline) {
		for _, step := range []struct {
			at      time.Duration
			outcome breaker.Outcome
			until   time.Time
			open    bool
		}{
			{1 * sec, breaker.Failure, l.start.Add(sec), false},
			{2 * sec, breaker.Failure, l.start.Add(12 * sec), true},
			{12 * sec, breaker.Success, time.Time{}, false},
		} {
			l.at(step.at)
			l.Report(l.pass(), step.outcome)
			if until, open := l.Concern(); !until.Equal(step.until) || open != step.open {
				l.Errorf("at %v: until %v and open %t, want %v and %t", step.at, until, open, step.until, step.open)
			}
		}
	})
}
