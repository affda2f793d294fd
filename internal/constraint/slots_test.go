package constraint

import (
	"testing"
	"time"
)

func TestSlotsCountCostInFlightAndAhead(t *testing.T) {
	full := Hold{Cause: ByConcurrency, Share: 1.0 / 3}
	for _, c := range []struct {
		limit, inFlight, ahead, cost int64
		want                         Hold
	}{
		{0, 99, 99, 1, Hold{}},
		{3, 2, 0, 1, Hold{}},
		{3, 3, 0, 1, full},
		{3, 2, 1, 1, full},
		{3, 2, 0, 2, full},
	} {
		d := demandAt(0, c.ahead)
		d.Load.InFlight, d.Cost = c.inFlight, c.cost
		if got := (&Slots{Limit: c.limit}).Check(time.Time{}, d); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
