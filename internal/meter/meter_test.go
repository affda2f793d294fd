package meter_test

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite/internal/meter"
	"github.com/polite/polite/internal/verdict"
)

var start = time.Unix(1_000_000, 0)

func want(t *testing.T, got, want meter.Reading) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v\nwant %+v", got, want)
	}
}

func TestOutcomesAreCountedAndLeaveRecentAfterAMinute(t *testing.T) {
	var m meter.Meter
	for range 3 {
		m.CallBegan()
	}
	m.AttemptBegan(false)
	m.AttemptEnded(start, verdict.Throttled)
	m.AttemptBegan(true)
	later := start.Add(5 * time.Second)
	m.CallEnded(later, verdict.Answered, verdict.Answered)
	m.CallEnded(later, verdict.Refused, verdict.Refused)
	m.AttemptBegan(false)
	m.CallEnded(start, verdict.Abandoned, verdict.Abandoned) // late, so it counts in the newest sample

	totals := meter.Reading{Calls: 3, Succeeded: 1, Failed: 2, Refused: 1, Attempts: 3, Retries: 1, Throttled: 1}
	recent := totals
	recent.Recent[10], recent.Recent[11] = meter.Sample{Refused: 1}, meter.Sample{Accepted: 1, Succeeded: 1, Failed: 2}
	want(t, m.Read(later), recent)
	want(t, m.Read(later.Add(time.Minute)), totals)
}

func TestWaitsAreSummedByCauseAndSaturate(t *testing.T) {
	var m meter.Meter
	m.Waited("toy", 1)
	before := m.Read(start)
	m.Waited("rate", math.MaxInt64)
	m.Waited("rate", 1)
	m.Waited("toy", 2)
	want(t, m.Read(start), meter.Reading{Waits: []meter.Wait{{Cause: "toy", For: 3}, {Cause: "rate", For: math.MaxInt64}}})
	if !slices.Equal(before.Waits, []meter.Wait{{Cause: "toy", For: 1}}) {
		t.Errorf("an earlier reading changed to %v", before.Waits)
	}
}

func TestMovedCallIsCountedOnceAndAbsorbedInItsPeriod(t *testing.T) {
	var sum, gone meter.Meter
	sum.CallBegan()
	sum.CallMoved(&gone)
	want(t, sum.Read(start.Add(10*time.Second)), meter.Reading{})
	gone.Waited("rate", 1)
	gone.AttemptBegan(false)
	gone.CallEnded(start, verdict.ServerError, verdict.ServerError)
	sum.Absorb(&gone)
	want(t, sum.Read(start.Add(10*time.Second)), meter.Reading{
		Calls: 1, Failed: 1, Attempts: 1,
		Waits:  []meter.Wait{{Cause: "rate", For: 1}},
		Recent: [12]meter.Sample{9: {Refused: 1, Failed: 1}},
	})
}

func TestBusyPeriodIsCountedInFullAndLeavesNothingBehind(t *testing.T) {
	var sum, busy meter.Meter
	for range 1000 {
		busy.CallEnded(start, verdict.Answered, verdict.Answered)
	}
	sum.CallEnded(start, verdict.Answered, verdict.Answered)
	sum.Absorb(&busy)
	want(t, sum.Read(start), meter.Reading{Succeeded: 1001, Recent: [12]meter.Sample{11: {Accepted: 1001, Succeeded: 1001}}})
	want(t, sum.Read(start.Add(time.Minute)), meter.Reading{Succeeded: 1001})
}
