package transport_test

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestEachOfManyLimitsHolds(t *testing.T) {
	for _, n := range []int{63, 64, 65, 1000} {
		limits, all := make([]polite.Limit, n), polite.Cost{}
		for i := range limits {
			unit := strconv.Itoa(i)
			limits[i], all[unit] = polite.Limit{Name: unit, Max: 2, Window: Sec, Unit: unit, Scope: polite.LimitScope(i % 3)}, 1
		}
		Play(t, limitedTo(limits...), Always(OK), func(r *Rig) {
			for _, unit := range []string{"0", strconv.Itoa(n - 2), strconv.Itoa(n - 1)} {
				everything, _ := polite.WithCost(r.Context(), all)
				one, _ := polite.WithCost(r.Context(), polite.Cost{unit: 2})
				another, _ := polite.WithCost(r.Context(), polite.Cost{"1": 1})
				r.WantStatus(r.GetCtx(everything, Site), 200)
				if e := r.WantRefusal(r.GetCtx(polite.WithOverride(one, polite.Override{NoWait: true}), Site), polite.ErrRateLimited); e.Limit != unit {
					t.Errorf("of %d limits, %q refused a call that costs only in %q", n, e.Limit, unit)
				}
				waiting := r.Start(one, Site)
				r.WantBetween("a call in another unit", r.GetCtx(another, Site).Elapsed, 0, RTT)
				r.WantBetween("the call that is held", waiting().Elapsed, Sec, 1100*Ms)
				time.Sleep(2 * Sec)
			}
			r.WantHits(9)
		})
	}
}

func TestLimitsAtTheEndsOfTheirRangesHold(t *testing.T) {
	for _, window := range []time.Duration{Ms, Sec, 3660 * Day} {
		for _, most := range []int64{1, 1e15} {
			for _, burst := range []int64{0, 1, 1e15} {
				l := polite.Limit{Max: most, Window: window, Burst: burst, Unit: "tokens"}
				t.Run(fmt.Sprint(l, " burst ", burst), func(t *testing.T) {
					size, refill := most, window.Seconds()
					if burst > 0 {
						size, refill = burst, refill*float64(burst)/float64(most)
					}
					Play(t, limitedTo(l), Always(OK), func(r *Rig) {
						ctx, settle := polite.WithCost(r.Context(), tokens(size))
						r.WantStatus(r.GetCtx(ctx, Site), 200)
						settle(tokens(0))
						r.WantStatus(r.GetCtx(costing(r.Context(), size), Site), 200)
						last := r.GetCtx(polite.WithOverride(costing(r.Context(), size), polite.Override{Priority: math.MinInt}), Site)
						if refill <= 1 {
							r.WantStatus(last, 200)
							r.WantBetween("the wait", last.Elapsed, time.Duration(refill*float64(Sec)), 1100*Ms)
						} else if wait := time.Until(r.WantRefusal(last, polite.ErrRateLimited).RetryAt); wait.Seconds() < min(refill, (3660*Day).Seconds())-1 {
							t.Errorf("RetryAt is in %v, and room comes in %gs", wait, refill)
						}
					})
				})
			}
		}
	}
}
