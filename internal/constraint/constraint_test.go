package constraint

import (
	"testing"
	"time"
)

const (
	ms  = time.Millisecond
	sec = time.Second
)

// at returns a time on the tests' timeline.
func at(d time.Duration) time.Time { return time.Unix(1e9, 0).Add(d) }

// demandAt returns the demand of a patient call that arrives at d.
func demandAt(d time.Duration, ahead int64) *Demand {
	return &Demand{
		Patience: &Patience{Arrived: at(d), MaxWait: Forever, GuardWait: Forever},
		Load:     new(Load), From: at(d), Cost: 1, Ahead: ahead,
	}
}

// wantStart checks when c lets a call start that asks at now with so many ahead.
func wantStart(t *testing.T, c Constraint, now time.Duration, ahead int64, want time.Duration) {
	t.Helper()
	got := now
	if h := c.Check(at(now), demandAt(now, ahead)); h.Cause != "" {
		got = h.Until.Sub(at(0))
	}
	if got != want {
		t.Errorf("at %v with %d ahead: starts at %v, want %v", now, ahead, got, want)
	}
}

// startAt charges c for the first attempt of a new call.
func startAt(c Constraint, now time.Duration, call uint64) *Attempt {
	a := new(Attempt)
	a.Begin(call, at(now), 1)
	c.Charge(at(now), a)
	return a
}

func TestLeastPatienceTakesEachFieldOnItsOwn(t *testing.T) {
	a := Patience{Arrived: at(0), MaxWait: 5 * sec, GuardWait: sec}
	b := Patience{Deadline: at(9 * sec), Arrived: at(sec), MaxWait: 2 * sec, GuardWait: 3 * sec}
	want := Patience{Deadline: at(9 * sec), Arrived: at(0), MaxWait: 2 * sec, GuardWait: sec}
	if ab, ba := a.Least(&b), b.Least(&a); ab != want || ba != want {
		t.Errorf("got %+v and %+v, want %+v", ab, ba, want)
	}
}
