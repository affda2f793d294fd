package constraint

import (
	"testing"
	"time"
)

func TestPauseClockRunsOnlyDuringPauses(t *testing.T) {
	var c pauseClock
	want := func(from, total time.Duration) {
		t.Helper()
		if got := c.since(at(from)); got != total {
			t.Errorf("since %v: %v, want %v", from, got, total)
		}
	}
	c.run(at(0), at(10*sec))
	c.run(at(5*sec), at(12*sec))
	c.run(at(20*sec), at(30*sec))
	want(0, 22*sec)
	want(7*sec, 15*sec)
	want(15*sec, 10*sec)
	c.restart(at(24 * sec))
	want(0, 6*sec)
	c.stop(at(25 * sec))
	want(0, sec)
}

func TestPauseClockMergesOnlyOldPauses(t *testing.T) {
	var c pauseClock
	for i := range time.Duration(1000) {
		c.run(at(2*i*sec), at((2*i+1)*sec))
	}
	if len(c.readings) > maxReadings {
		t.Errorf("%d readings are kept", len(c.readings))
	}
	if all, recent := c.since(at(0)), c.since(at(1960*sec)); all != 1000*sec || recent != 20*sec {
		t.Errorf("%v in all and %v of late, want 1000s and 20s", all, recent)
	}
}
