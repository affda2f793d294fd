package constraint

import (
	"testing"
)

func TestRateSpendsItsBurstAndThenPaces(t *testing.T) {
	var r Rate
	wantStart(t, &r, 0, 1000, 0)
	r.Set(at(0), 10, 2, false)
	wantStart(t, &r, 0, 1, 0)
	startAt(&r, 0, 1)
	startAt(&r, 0, 2)
	wantStart(t, &r, 0, 0, 100*ms)
	wantStart(t, &r, 0, 4, 500*ms)
	if got := r.FullAt(at(0)); !got.Equal(at(200 * ms)) {
		t.Errorf("full after %v, want 200ms", got.Sub(at(0)))
	}
	wantStart(t, &r, 60*sec, 2, 60*sec+100*ms)
}

func TestRateChargesEveryAttemptThatItLetsThrough(t *testing.T) {
	var r Rate
	r.Set(at(0), 3, 1, false) // gaps that are no whole number of nanoseconds
	now := at(0)
	for range 3001 {
		now = r.Due(now, 1)
		r.Charge(now, &Attempt{Cost: 1})
	}
	if took := now.Sub(at(0)); (took - 1000*sec).Abs() > ms {
		t.Errorf("3000 gaps took %v, want 1000s", took)
	}
}

func TestRateGainsNoTokensFromNewSettings(t *testing.T) {
	var r Rate
	r.Set(at(0), 1, 5, true)
	wantStart(t, &r, 0, 0, sec)
	r.Set(at(0), 2, 50, true)
	wantStart(t, &r, 0, 0, 500*ms)
	r.Set(at(0), 0, 0, true)
	wantStart(t, &r, 0, 0, 0)
}

func TestRateBanksNoBurstDuringAPause(t *testing.T) {
	var r Rate
	r.Set(at(0), 1, 5, false)
	r.Report(at(0), nil, &Outcome{Resume: at(10 * sec)})
	wantStart(t, &r, 0, 2, 12*sec)
	wantStart(t, &r, 10*sec, 0, 10*sec)
	startAt(&r, 10*sec, 1)
	wantStart(t, &r, 10*sec, 0, 11*sec)
	wantStart(t, &r, 20*sec, 4, 20*sec)
}

func TestRateTakesOnADebt(t *testing.T) {
	var r Rate
	r.Set(at(0), 1, 5, false)
	r.Owe(at(0), at(3*sec))
	wantStart(t, &r, 0, 1, 0)
	wantStart(t, &r, 0, 2, sec)
}
