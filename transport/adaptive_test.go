package transport_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

func TestUnknownLimitIsLearnedFromTheFirstWave(t *testing.T) {
	Play(t, polite.Policy{}, testserver.TokenBucket(10, 10).Handler(RTT, true), func(r *Rig) {
		lost := r.Job(50, 500)
		r.Logf("%d refused, done in %v", r.Count(429), r.Now())
		if lost > 0 || r.Count(429) > 55 || r.Now() > 58*Sec {
			r.Errorf("%d lost and %d refused in %v, want none and at most 55 in 58s", lost, r.Count(429), r.Now())
		}
	})
}

// A limited is one server of the family that learning is tuned on.
type limited struct {
	name  string
	rate  float64
	burst int
	limit func() testserver.Limit
}

func family() (servers []limited) {
	for _, b := range [][2]int{{2, 10}, {5, 20}, {10, 10}, {20, 200}, {50, 10}, {100, 100}, {200, 10}, {200, 50}} {
		rate, burst := float64(b[0]), b[1]
		servers = append(servers, limited{fmt.Sprintf("bucket %v/s burst %d", rate, burst), rate, burst, func() testserver.Limit { return testserver.TokenBucket(rate, burst) }})
	}
	for _, w := range [][2]int{{10, 5}, {10, 1}, {50, 1}, {200, 1}, {300, 10}, {60, 60}, {120, 60}, {600, 60}, {3000, 60}} {
		n, window := w[0], time.Duration(w[1])*Sec
		rate := float64(n) / window.Seconds()
		servers = append(servers,
			limited{fmt.Sprintf("fixed %d/%v", n, window), rate, n, func() testserver.Limit { return testserver.FixedWindow(n, window) }},
			limited{fmt.Sprintf("sliding %d/%v", n, window), rate, n, func() testserver.Limit { return testserver.SlidingWindow(n, window) }})
	}
	return servers
}

func TestLimitsAreLearnedAcrossAFamilyOfServers(t *testing.T) {
	var paces []float64
	for i, s := range family() {
		for j, tell := range []bool{true, false} {
			if (2*i+j)%5 != 0 && !testprog.IsLong() {
				continue
			}
			Play(t, polite.Policy{}, s.limit().Handler(RTT, tell), func(r *Rig) {
				calls := max(5000, int(120*s.rate)+s.burst)
				lost := r.Job(16, calls)
				refused := 100 * float64(r.Count(429)) / float64(calls)
				pace := float64(calls-lost-s.burst) / s.rate / r.Now().Seconds()
				paces = append(paces, pace)
				report := t.Logf
				if lost*500 > calls || refused > 2 || pace < cmp.Or(knownFamilyMisses[s.name], 0.7) {
					report = t.Errorf
				}
				report("%-24s Retry-After %-5v pace %.2f, refused %.2f%%, lost %d", s.name, tell, pace, refused, lost)
			})
		}
	}
	slices.Sort(paces)
	t.Logf("median pace %.2f, worst %.2f", paces[len(paces)/2], paces[0])
	if paces[len(paces)/2] < 0.9 {
		t.Error("the median pace is below 0.9")
	}
}

func TestLimitThatChangesIsFollowed(t *testing.T) {
	const change = 2 * time.Minute
	for _, after := range []float64{2, 10, 40, 1e6} {
		for _, tell := range []bool{true, false} {
			first, second := testserver.TokenBucket(20, 20), testserver.TokenBucket(after, 20)
			limit := testserver.Limit(func(at time.Duration) time.Duration {
				if at < change {
					return first(at)
				}
				return second(at)
			})
			Play(t, polite.Policy{Rate: 100}, limit.Handler(RTT, tell), func(r *Rig) {
				want := min(after, 100)
				calls := 2400 + int(want*180)
				lost := r.Job(16, calls)
				got := r.ServedRate(change+90*Sec, change+150*Sec)
				r.Logf("20/s, then %v/s: %.1f/s after 90 s, %d refused", after, got, r.Count(429))
				if got < 0.85*want || got > 101 || lost*500 > calls || r.Count(429)*25 > calls {
					t.Errorf("20/s, then %v/s: %.1f/s, %d of %d refused, %d lost", after, got, r.Count(429), calls, lost)
				}
			})
		}
	}
}

func TestLearnedRateIsForgottenWithoutTraffic(t *testing.T) {
	limit := testserver.TokenBucket(2, 50).Handler(RTT, true)
	Play(t, polite.Policy{}, limit, func(r *Rig) {
		r.Job(16, 300)
		time.Sleep(10 * time.Minute)
		began := r.Now()
		r.Job(16, 16)
		r.WantBetween("16 calls took", r.Now()-began, RTT, RTT)
	})
}

func TestAdaptiveOffLearnsNothing(t *testing.T) {
	Play(t, polite.Policy{Adaptive: polite.Off, Rate: 20}, testserver.TokenBucket(10, 10).Handler(RTT, true), func(r *Rig) {
		r.Job(16, 1000)
		if r.Count(429) < 40 {
			r.Errorf("%d refused, want one in every 20 or so", r.Count(429))
		}
	})
}

// jobTime returns how long 16 workers take for the calls.
func jobTime(t *testing.T, p polite.Policy, calls int, h testserver.Handler) (took time.Duration) {
	Play(t, p, h, func(r *Rig) {
		r.JobOver(16, calls, func(n int) string { return fmt.Sprint(Site, "/", n%100) })
		took = r.Now()
	})
	return took
}

func TestOneStrayThrottleCostsLittle(t *testing.T) {
	const latency = 400 * Ms // so that 4,000 calls take 100 s
	for _, stray := range []Reply{Status(429), Status(429, "Retry-After", "1")} {
		for _, at := range []int{1, 17, 2000} {
			took := jobTime(t, polite.Policy{}, 4000, func(h Hit) Reply {
				if h.N == at {
					return stray.After(latency)
				}
				return OK.After(latency)
			})
			t.Logf("stray at request %d: %v", at, took)
			if took > 160*Sec {
				t.Errorf("stray at request %d: the job took %v, want at most 160s", at, took)
			}
		}
	}
}

func TestRandomThrottlesDoNotCollapseTheRate(t *testing.T) {
	for _, share := range []float64{0.01, 0.05} {
		for _, noise := range []Reply{Status(429), Status(429, "Retry-After", "1")} {
			for _, rate := range []polite.Rate{polite.Off, 20} {
				run := func(adaptive polite.Switch) time.Duration {
					dice := rand.New(rand.NewPCG(3, 4))
					return jobTime(t, polite.Policy{Adaptive: adaptive, Rate: rate}, 5000, func(Hit) Reply {
						if dice.Float64() < share {
							return noise.After(RTT)
						}
						return OK.After(RTT)
					})
				}
				ratio := run(polite.On).Seconds() / run(polite.Off).Seconds()
				report := t.Logf
				if ratio > 2 {
					report = t.Errorf
				}
				report("%v%% at random, %v, Rate %v: %.2f times as long as with Adaptive Off", 100*share, noise.Header, rate, ratio)
			}
		}
	}
}

func TestURLThatIsAlwaysThrottledSlowsTheOthersLittle(t *testing.T) {
	clean := jobTime(t, polite.Policy{}, 20_000, Always(OK.After(RTT)))
	took := jobTime(t, polite.Policy{}, 20_000, func(h Hit) Reply {
		if h.Path == "/50" {
			return Status(429).After(RTT)
		}
		return OK.After(RTT)
	})
	t.Logf("%.2f times as long as a clean run", took.Seconds()/clean.Seconds())
	if took > 5*clean/2 {
		t.Errorf("took %v, against %v for a clean run", took, clean)
	}
}

func TestQuietSpellIsNotTakenForTheLimit(t *testing.T) {
	for _, before := range []int{30, 1000} {
		Play(t, polite.Policy{}, testserver.TokenBucket(50, 20).Handler(RTT, true), func(r *Rig) {
			r.Job(30, before)
			for r.Now() < 5*time.Minute {
				r.Get(Site)
				time.Sleep(Sec)
			}
			began := r.Now()
			r.Job(30, 3000)
			r.WantBetween("a minute's worth of calls took", r.Now()-began, 59*Sec, 90*Sec)
		})
	}
}
