package constraint

import (
	"testing"
	"time"
)

var banSettings = BanSettings{After: 2, First: time.Minute, MaxPause: 3 * time.Minute}

// bannedAtZero returns a ban of a minute that has halved a rate of 8.
func bannedAtZero() *Ban {
	b := new(Ban)
	b.Share(at(0), 1)
	b.TurnedAway(at(0), banSettings, 8)
	b.TurnedAway(at(0), banSettings, 8)
	return b
}

func TestBanNeedsAnUnbrokenStreak(t *testing.T) {
	var b Ban
	b.TurnedAway(at(0), banSettings, 0)
	b.Succeeded(at(0))
	if got := b.TurnedAway(at(0), banSettings, 0); got != 0 {
		t.Errorf("paused for %v after a broken streak", got)
	}
	if got := b.TurnedAway(at(0), banSettings, 0); got != time.Minute || b.Rate(at(0)) != 1 {
		t.Errorf("paused for %v at rate %v, want 1m at 1", got, b.Rate(at(0)))
	}
}

func TestFurtherBansDoubleThePauseAndHalveTheRate(t *testing.T) {
	b := bannedAtZero()
	startAt(b, 60*sec, 1)
	wantStart(t, b, 60*sec, 0, 60*sec+250*ms)
	for i, want := range []time.Duration{2 * time.Minute, 3 * time.Minute} {
		now := at(time.Duration(i+1) * time.Hour)
		rate := b.Rate(now)
		b.TurnedAway(now, banSettings, rate)
		if got := b.TurnedAway(now, banSettings, rate); got != want || b.Rate(now) != rate/2 {
			t.Errorf("paused for %v at rate %v, want %v at %v", got, b.Rate(now), want, rate/2)
		}
	}
}

func TestBanEndsAfterEnoughSuccessesAndTime(t *testing.T) {
	early, late := bannedAtZero(), bannedAtZero()
	due := time.Minute + amnestyTime
	for i := range amnestySuccesses - 1 {
		if early.Succeeded(at(due-ms)) || late.Succeeded(at(due)) {
			t.Fatalf("lifted after %d successes", i+1)
		}
	}
	if early.Succeeded(at(due - ms)) {
		t.Error("lifted too soon")
	}
	if !late.Succeeded(at(due)) {
		t.Error("not lifted")
	}
	wantStart(t, late, due, 100, due)
}

func TestBanIsForgottenAfterADay(t *testing.T) {
	b, now := bannedAtZero(), time.Minute+banLife
	wantStart(t, b, now-sec, 1, now-750*ms)
	wantStart(t, b, now, 100, now)
	b.TurnedAway(at(now), banSettings, 8)
	if got := b.TurnedAway(at(now), banSettings, 8); got != time.Minute {
		t.Errorf("paused for %v, want a first ban's 1m", got)
	}
}
