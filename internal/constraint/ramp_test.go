package constraint

import (
	"testing"
	"time"
)

func resumedRamp() *Ramp {
	r := new(Ramp)
	r.Report(at(0), nil, &Outcome{Resume: at(0)})
	return r
}

func TestRampNarrowsItsGapsAndEnds(t *testing.T) {
	r := resumedRamp()
	var now time.Duration
	for _, next := range []time.Duration{100 * ms, 180 * ms, 244 * ms} {
		startAt(r, now, 1)
		wantStart(t, r, now, 0, next)
		now = next
	}
	for range 30 {
		startAt(r, now, 1)
		now = r.end.Sub(at(0))
	}
	if now < 450*ms || now > 500*ms || r.gap != 0 {
		t.Errorf("gap of %v after %v, want none after about half a second", r.gap, now)
	}
}

func TestRampSparesLateAndPacedAttempts(t *testing.T) {
	r := resumedRamp()
	startAt(r, rampLife+ms, 1)
	wantStart(t, r, rampLife+ms, 0, rampLife+ms)

	r = resumedRamp()
	r.Charge(at(0), &Attempt{paced: true})
	wantStart(t, r, 0, 0, 0)
}
