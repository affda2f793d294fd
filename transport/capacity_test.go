package transport_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

const jobSize = 4000

// A simulated is a server with a capacity, and the callers that press it.
type simulated struct {
	testserver.Capacity
	name    string
	callers int
	ideal   float64 // seconds for a job
}

// simulate draws a server. Its callers can offer twice its capacity or more, and a job takes 20 s or more.
func simulate(seed uint64) simulated {
	dice := rand.New(rand.NewPCG(seed, 0))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, dice.Float64()) }
	for {
		s := simulated{callers: int(between(4, 64))}
		s.Seed, s.Status, s.Tell = seed, []int{429, 503}[seed/4%2], seed/8%3 == 0
		s.RTT, s.Work = time.Duration(between(1, 100))*Ms, time.Duration(between(5, 1000))*Ms
		s.Jitter, s.Spread = s.RTT/10, []float64{0, 0.3, 0.8}[dice.IntN(3)]
		latency := (s.RTT + s.Jitter/2 + s.Work).Seconds()
		rate, window := between(1, 150), []time.Duration{Sec, Sec, 10 * Sec, time.Minute}[dice.IntN(4)]
		size := int(rate * window.Seconds())
		switch seed % 4 {
		case 0:
			size = int(between(2, 200))
			s.name, s.Limit = fmt.Sprintf("bucket %.1f/s burst %d", rate, size), testserver.TokenBucket(rate, size)
		case 1:
			s.name, s.Limit, rate = fmt.Sprintf("fixed %d/%v", size, window), testserver.FixedWindow(size, window), float64(size)/window.Seconds()
		case 2:
			s.name, s.Limit, rate = fmt.Sprintf("sliding %d/%v", size, window), testserver.SlidingWindow(size, window), float64(size)/window.Seconds()
		default:
			s.Slots, size = int(between(1, 32)), 0
			s.name, rate = fmt.Sprint("slots ", s.Slots), float64(s.Slots)/latency
		}
		s.ideal = float64(jobSize-size) / rate
		if seed%4 == 1 || seed%4 == 2 {
			s.ideal = float64((jobSize-1)/size) * window.Seconds()
		}
		if float64(s.callers)/latency >= 2*rate && s.ideal >= 20 && size <= jobSize/4 {
			s.name += fmt.Sprintf(", %d, Retry-After %t, %d callers, %v+%v±%v", s.Status, s.Tell, s.callers, s.RTT, s.Work, s.Spread)
			return s
		}
	}
}

// A score is how a job went.
type score struct {
	pace    float64 // of the ideal
	refused float64 // percent
	lost    int
}

func (s score) meets(want score) bool {
	return s.pace >= want.pace && s.refused <= want.refused && s.lost <= want.lost
}

func (s simulated) target() score {
	if s.Status == 429 && s.Slots == 0 {
		return score{0.85, 2, jobSize / 1000}
	}
	return score{0.85, 3, jobSize / 1000}
}

func (s simulated) run(t *testing.T) (got score) {
	Play(t, polite.Policy{}, s.Handler(), func(r *Rig) {
		got.lost = r.Job(s.callers, jobSize)
		got.pace = s.ideal / r.Now().Seconds() * float64(jobSize-got.lost) / jobSize
		got.refused = 100 * float64(r.Count(s.Status)) / jobSize
	})
	return got
}

// The controller was tuned on seeds below 1,000. A median needs the whole set, which is too slow under the race detector.
func TestCapacityIsFoundOnSimulatedServers(t *testing.T) {
	const size, sample = 120, 24
	for name, first := range map[string]uint64{"tuned on": 0, "held out": 1008} {
		t.Run(name, func(t *testing.T) {
			var paces, refusals []float64
			for seed := first; seed < first+size; seed++ {
				judged := seed < first+sample || testprog.IsLong()
				if !judged && testprog.IsRace() {
					return
				}
				got := judge(t, seed, judged)
				paces, refusals = append(paces, got.pace), append(refusals, got.refused)
			}
			slices.Sort(paces)
			slices.Sort(refusals)
			t.Logf("pace: median %.2f, worst %.2f; refused: median %.2f%%, worst %.2f%%", paces[size/2], paces[0], refusals[size/2], refusals[size-1])
			if paces[size/2] < 0.93 || refusals[size/2] > 1 {
				t.Error("want a median pace of 0.93, and 1% refused")
			}
		})
	}
}

// judge returns the score of a server's first run. If strict, the server must also meet its own target.
func judge(t *testing.T, seed uint64, strict bool) score {
	s := simulate(seed)
	want, known := knownCapacityMisses[s.name]
	if !known {
		want = s.target()
	}
	var runs []score
	wantInThreeRuns(t, func() bool {
		got := simulate(seed).run(t) // a limit has state
		runs = append(runs, got)
		t.Logf("%4d: pace %.2f, refused %.2f%%, lost %d, on target %t: %s", seed, got.pace, got.refused, got.lost, got.meets(s.target()), s.name)
		return !strict || got.meets(want)
	}, "%s: want %+v", s.name, want)
	return runs[0]
}

// servedRate has callers press a host for a time, and returns the successes a second.
func servedRate(t *testing.T, p polite.Policy, callers int, length time.Duration, h testserver.Handler) (rate float64) {
	Play(t, p, h, func(r *Rig) {
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() {
				for r.Now() < length {
					if r.Get(Site).Err != nil {
						time.Sleep(Sec)
					}
				}
			})
		}
		wg.Wait()
		rate = r.ServedRate(0, length)
	})
	return rate
}

// refusals are the four ways to say no.
var refusals = []testserver.Capacity{{Status: 429}, {Status: 429, Tell: true}, {Status: 503}, {Status: 503, Tell: true}}

func TestHostThatBansIsUsedNearItsLimit(t *testing.T) {
	testprog.SkipUnderRace(t)
	for _, c := range refusals {
		for name, limit := range map[string]func() testserver.Limit{
			"bucket, 30s":            func() testserver.Limit { return testserver.TokenBucket(10, 10).Banning(30*Sec, false) },
			"bucket, 12s, restarted": func() testserver.Limit { return testserver.TokenBucket(10, 10).Banning(12*Sec, true) },
			"window, 30s":            func() testserver.Limit { return testserver.FixedWindow(10, Sec).Banning(30*Sec, false) },
			"window, 20s, restarted": func() testserver.Limit { return testserver.SlidingWindow(50, 5*Sec).Banning(20*Sec, true) },
		} {
			wantShare(t, fmt.Sprintf("%s, %d, Retry-After %t, of the limit", name, c.Status, c.Tell), 0.7, func() float64 {
				c.Limit, c.RTT = limit(), RTT
				return servedRate(t, polite.Policy{}, 16, time.Hour, c.Handler()) / 10
			})
		}
	}
}

// wantNoHarm compares what measure gets with and without learning.
func wantNoHarm(t *testing.T, name string, measure func(polite.Policy) float64) {
	t.Helper()
	wantShare(t, name+", of Adaptive Off", 0.7, func() float64 {
		return measure(polite.Policy{}) / measure(polite.Policy{Adaptive: polite.Off})
	})
}

// jobRate returns the successes a second of a job.
func jobRate(t *testing.T, p polite.Policy, callers, calls int, h testserver.Handler) (rate float64) {
	Play(t, p, h, func(r *Rig) {
		lost := r.JobOver(callers, calls, func(n int) string { return fmt.Sprint(Site, "/", n) })
		rate = float64(calls-lost) / r.Now().Seconds()
	})
	return rate
}

func TestRandomRefusalsDoNoHarm(t *testing.T) {
	testprog.SkipUnderRace(t)
	for _, c := range refusals {
		for _, share := range []float64{0.01, 0.05, 0.2} {
			for callers, rtt := range map[int]time.Duration{1: 50 * Ms, 16: RTT, 64: 300 * Ms} {
				wantNoHarm(t, fmt.Sprintf("%v%% of %d, Retry-After %t, %d callers", 100*share, c.Status, c.Tell, callers), func(p polite.Policy) float64 {
					c.Limit, c.RTT = testserver.AtRandom(share, uint64(callers)), rtt
					return jobRate(t, p, callers, jobSize, c.Handler())
				})
			}
		}
	}
}

func TestFewRandom503sCostLittle(t *testing.T) {
	for seed, rtt := range []time.Duration{RTT, RTT, 50 * Ms, 300 * Ms} {
		wantShare(t, fmt.Sprintf("3%% of 503, seed %d, round trip %v, of the pace", seed, rtt), 0.8, func() float64 {
			c := testserver.Capacity{Limit: testserver.AtRandom(0.03, uint64(seed)), RTT: rtt, Status: 503}
			return jobRate(t, polite.Policy{}, 16, jobSize, c.Handler()) / (16 / rtt.Seconds())
		})
	}
}

func TestNeighbourThatComesAndGoesDoesNoHarm(t *testing.T) {
	for _, c := range refusals {
		wantNoHarm(t, fmt.Sprintf("neighbour, %d, Retry-After %t", c.Status, c.Tell), func(p polite.Policy) float64 {
			c.Limit, c.RTT = testserver.TokenBucket(20, 20).Beside(18, 20*Sec), RTT
			return servedRate(t, p, 16, 10*time.Minute, c.Handler())
		})
	}
}

// The neighbour leaves 2 a second at first. A climb that is slow by the time that it leaves never finds the other 18.
func TestRateThatANeighbourLeavesAtFirstIsNotKept(t *testing.T) {
	testprog.SkipUnderRace(t)
	const runs = 100
	var kept int
	for range runs {
		c := testserver.Capacity{Status: 429, RTT: RTT, Limit: testserver.TokenBucket(20, 20).Beside(18, 20*Sec)}
		if servedRate(t, polite.Policy{}, 16, 2*time.Minute, c.Handler()) < 4 {
			kept++
		}
	}
	t.Logf("%d of %d runs stayed under 4 a second", kept, runs)
	if kept > runs/10 {
		t.Error("want a tenth at most")
	}
}

func TestHostThatRefusesEachFirstAttemptDoesNoHarm(t *testing.T) {
	for _, callers := range []int{1, 16, 50, 200} {
		for _, rtt := range []time.Duration{RTT, 200 * Ms} {
			wantNoHarm(t, fmt.Sprintf("first attempts refused, %d callers, round trip %v", callers, rtt), func(p polite.Policy) float64 {
				seen := map[string]bool{}
				return jobRate(t, p, callers, 200, func(h Hit) Reply {
					if seen[h.Path] {
						return OK.After(rtt)
					}
					seen[h.Path] = true
					return Status(429, "Retry-After", "1").After(rtt)
				})
			})
		}
	}
}

func TestHostThatRefusesEveryFewRequestsDoesNoHarm(t *testing.T) {
	for _, c := range refusals {
		for _, every := range []int{2, 5} {
			for callers, rtt := range map[int]time.Duration{1: Sec, 8: RTT} {
				wantNoHarm(t, fmt.Sprintf("one in %d, %d, Retry-After %t, %d callers", every, c.Status, c.Tell, callers), func(p polite.Policy) float64 {
					n := 0
					c.RTT, c.Limit = rtt, func(time.Duration) time.Duration {
						if n++; n%every == 0 {
							return Sec
						}
						return 0
					}
					return jobRate(t, p, callers, 400, c.Handler())
				})
			}
		}
	}
}

func TestLimitThatFollowsLongNoiseIsFound(t *testing.T) {
	const change = 2 * time.Minute
	wantInThreeRuns(t, func() (found bool) {
		noise, limit := testserver.AtRandom(0.1, 1), testserver.TokenBucket(20, 20)
		c := testserver.Capacity{Status: 429, RTT: 100 * Ms, Limit: func(at time.Duration) time.Duration {
			if at < change {
				return noise(at)
			}
			return limit(at)
		}}
		Play(t, polite.Policy{}, c.Handler(), func(r *Rig) {
			for r.Now() < change-10*Sec {
				r.Job(32, 1000)
			}
			for r.Now() < change {
				r.Job(32, 100)
			}
			before := r.Count(429)
			lost := r.Job(32, 2000)
			refused := r.Count(429) - before
			t.Logf("%d lost, %d refused", lost, refused)
			found = lost <= 20 && refused <= 300
		})
		return found
	}, "want at most 20 of 2,000 calls lost under the new limit, and 300 refusals")
}

func TestOutageLeavesALearnedRateAsItWas(t *testing.T) {
	limited, down := testserver.TokenBucket(10, 10).Handler(RTT, true), Status(503).After(RTT)
	Play(t, polite.Policy{}, func(h Hit) Reply {
		if h.At >= 40*Sec && h.At < time.Minute {
			return down
		}
		return limited(h)
	}, func(r *Rig) {
		if lost, after := r.Job(50, 1000), r.ServedRate(75*Sec, 105*Sec); lost > 0 || after < 9 {
			r.Errorf("%d lost, and %.1f a second after the outage", lost, after)
		}
	})
}
