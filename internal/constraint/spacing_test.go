package constraint

import (
	"testing"
	"time"
)

func TestSpacingFollowsAChangeOfGap(t *testing.T) {
	var s Spacing
	s.SetGap(2*sec, time.Time{})
	wantStart(t, &s, 0, 0, 0)
	startAt(&s, 0, 1)
	wantStart(t, &s, sec, 0, 2*sec)
	wantStart(t, &s, sec, 3, 8*sec)
	s.SetGap(5*sec, at(0))
	wantStart(t, &s, sec, 0, 5*sec)
	s.SetGap(3*sec, at(0))
	s.HoldUntil(at(2 * sec))
	wantStart(t, &s, sec, 0, 3*sec)
}

func TestSpacingAddsJitterToTheRate(t *testing.T) {
	s := Spacing{Jitter: sec, NextToken: func(now time.Time) time.Time { return now.Add(5 * sec) }}
	gaps := map[time.Duration]bool{}
	for i := range time.Duration(50) {
		startAt(&s, i*10*sec, 1)
		gap := s.End().Sub(at(i * 10 * sec))
		if gap < 5*sec || gap >= 6*sec {
			t.Fatalf("gap of %v, want 5s to 6s", gap)
		}
		gaps[gap] = true
	}
	if len(gaps) < 25 {
		t.Errorf("only %d different gaps in 50", len(gaps))
	}
}
