package transport_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

var autoConcurrency = polite.Policy{AutoConcurrency: polite.On}

// A spread draws durations as multiples of a typical one.
type spread struct {
	name string
	draw func(*rand.Rand) float64
}

// workSpreads all have a mean of 1.
var workSpreads = []spread{
	{"constant", func(*rand.Rand) float64 { return 1 }},
	{"uniform", func(r *rand.Rand) float64 { return 0.5 + r.Float64() }},
	{"exponential", (*rand.Rand).ExpFloat64},
}

func (s spread) of(typical time.Duration, seed uint64) func() time.Duration {
	random := rand.New(rand.NewPCG(seed, 1))
	return func() time.Duration { return time.Duration(s.draw(random) * float64(typical)) }
}

func median[T float64 | time.Duration](all []T) T {
	return slices.Sorted(slices.Values(all))[len(all)/2]
}

// runPool returns the share of a pool's capacity that a job used, and its median latency over the unloaded one.
func runPool(t *testing.T, s spread, workers, callers int, network time.Duration, seed uint64) (used, slowdown float64) {
	const typical, calls = 100 * Ms, 4000
	var busy time.Duration
	var unloaded, seen []time.Duration
	work := s.of(typical, seed)
	pool := testserver.Pool(workers, func() time.Duration {
		d := work()
		busy, unloaded = busy+d, append(unloaded, d+network)
		return d
	})
	Play(t, autoConcurrency, func(h Hit) Reply {
		seen = append(seen, pool(h).Delay+network)
		return OK.After(seen[len(seen)-1])
	}, func(r *Rig) {
		if lost := r.Job(callers, calls); lost > 0 {
			r.Errorf("lost %d calls", lost)
		}
		capacity := min(float64(workers), float64(callers)*float64(typical)/float64(typical+network))
		used = float64(busy) / float64(r.Arrivals()[calls-1]) / capacity
	})
	return min(used, 1), float64(median(seen)) / float64(median(unloaded))
}

func TestAutoConcurrencyKeepsAPoolBusyButNotQueued(t *testing.T) {
	judgePools(t, []int{5}, []time.Duration{20 * Ms}, 0)
	if testprog.IsLong() {
		t.Run("tuned on", func(t *testing.T) { judgePools(t, []int{1, 4, 16, 48}, []time.Duration{0, 80 * Ms}, 0) })
		t.Run("held out", func(t *testing.T) {
			judgePools(t, []int{1, 2, 3, 8, 24, 64}, []time.Duration{0, 30 * Ms, 150 * Ms}, 1000)
		})
	}
}

// judgePools wants 0.9 of capacity at under twice the latency from most pools, and not much worse from any.
func judgePools(t *testing.T, sizes []int, delays []time.Duration, seed uint64) {
	var uses, slowdowns []float64
	missed := 0
	for _, s := range workSpreads {
		for _, workers := range sizes {
			for _, network := range delays {
				seed++
				callers := max([]int{16, 100, 50, 30}[seed%4], min(3*workers, 100))
				used, slowdown := runPool(t, s, workers, callers, network, seed)
				uses, slowdowns = append(uses, used), append(slowdowns, slowdown)
				if used < 0.9 || slowdown >= 2 {
					missed++
					t.Logf("%s, %d workers, %d callers, %v away: %.2f of capacity at %.2f times the latency", s.name, workers, callers, network, used, slowdown)
				}
			}
		}
	}
	t.Logf("%d of %d missed; capacity: median %.2f, worst %.2f; latency: median %.2f, worst %.2f",
		missed, len(uses), median(uses), slices.Min(uses), median(slowdowns), slices.Max(slowdowns))
	if missed > len(uses)/3 || slices.Min(uses) < 0.75 || slices.Max(slowdowns) > 4 {
		t.Error("want at most a third to miss, and none under 0.75 of capacity or over four times the latency")
	}
}

func TestAutoConcurrencyLeavesOtherSlownessAlone(t *testing.T) {
	mix := func(fast float64) spread {
		return spread{fmt.Sprint(fast, " fast"), func(r *rand.Rand) float64 {
			if r.Float64() < fast {
				return 0.1
			}
			return 2
		}}
	}
	tail := spread{"heavy tail", func(r *rand.Rand) float64 { return min(math.Exp(1.2*r.NormFloat64()), 100) }}
	spreads, crowds, seed := []spread{tail, mix(0.25), workSpreads[1]}, []int{30}, uint64(0)
	if testprog.IsLong() {
		spreads, crowds = append([]spread{tail, mix(0.1), mix(0.25), mix(0.8)}, workSpreads...), []int{16, 100, 24, 64} // the last two were not tuned on
	}
	const calls = 4000
	var paces []float64
	for _, callers := range crowds {
		for _, s := range spreads {
			for _, step := range []time.Duration{0, 300 * Ms} {
				seed++
				took := func(p polite.Policy) (d time.Duration) {
					work := s.of(100*Ms, seed)
					Play(t, p, func(h Hit) Reply {
						if h.N > calls/3 {
							return OK.After(work() + step)
						}
						return OK.After(work())
					}, func(r *Rig) {
						r.Job(callers, calls)
						d = r.Arrivals()[calls-1]
					})
					return d
				}
				pace := float64(took(polite.Policy{})) / float64(took(autoConcurrency))
				paces = append(paces, pace)
				if pace < 0.85 {
					t.Errorf("%s, %d callers, a step of %v: %.2f of the pace", s.name, callers, step, pace)
				}
			}
		}
	}
	t.Logf("pace: median %.2f, worst %.2f of %d", median(paces), slices.Min(paces), len(paces))
}
