package transport_test

import (
	"testing"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// The search starts at 10 a second, so it takes several waves to come down. The oldest call would be first in line for each.
func TestCallsShareTheRefusalsThatFindALowLimit(t *testing.T) {
	const runs = 30
	total := 0
	for _, rate := range []float64{0.5, 1, 2} {
		for range runs {
			Play(t, polite.Policy{}, testserver.TokenBucket(rate, 5).Handler(RTT, false), func(r *Rig) {
				lost, _ := each(r, 16, 60, func(int) Answer { return r.Get(Site) })
				total += lost
			})
		}
	}
	if t.Logf("%d calls lost in %d runs", total, 3*runs); total >= 3*runs {
		t.Error("want less than one a run")
	}
}
