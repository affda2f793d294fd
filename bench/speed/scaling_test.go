//go:build unix

package speed

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
)

// Ten times the size may cost mostGrowth times the CPU.
const (
	smallSize, largeSize = 3_000, 30_000
	mostGrowth           = 15
)

// cpuOf returns the processor time that the whole process spends on work, and on whatever work wakes.
func cpuOf(work func()) time.Duration {
	used := func() time.Duration {
		var u syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
			panic(err)
		}
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	runtime.GC()
	before := used()
	work()
	synctest.Wait()
	return used() - before
}

// scale runs a scenario in virtual time at both sizes, in interleaved rounds, and compares the medians.
// It is for tests rather than benchmarks because synctest needs a *testing.T.
func scale(t *testing.T, scenario func(t *testing.T, n int) time.Duration) {
	const rounds, patience = 5, 10 * time.Second
	testprog.Long(t)
	if testprog.IsRace() {
		t.Skip("the race detector distorts CPU time")
	}
	times := map[int][]time.Duration{}
	for began := time.Now(); len(times[largeSize]) < rounds && time.Since(began) < patience; {
		for _, n := range []int{smallSize, largeSize} {
			synctest.Test(t, func(t *testing.T) { times[n] = append(times[n], scenario(t, n)) })
		}
	}
	median := func(n int) time.Duration { return slices.Sorted(slices.Values(times[n]))[len(times[n])/2] }
	growth := float64(median(largeSize)) / float64(median(smallSize))
	t.Logf("CPU: %v at %d, %v at %d: %.1f times", median(smallSize), smallSize, median(largeSize), largeSize, growth)
	if growth > mostGrowth {
		t.Errorf("want at most %d times", mostGrowth)
	}
}

// throttler is a base that takes latency to answer, and asks for a wait in the replies that refuses picks, counted from 1.
type throttler struct {
	latency    time.Duration
	retryAfter string
	refuses    func(reply int) bool
	replies    atomic.Int64
}

func (b *throttler) RoundTrip(req *http.Request) (*http.Response, error) {
	time.Sleep(b.latency)
	if b.refuses(int(b.replies.Add(1))) {
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {b.retryAfter}}, Body: http.NoBody, Request: req}, nil
	}
	return empty.RoundTrip(req)
}

// over returns a transport that makes one attempt a call and learns no rate.
func (b *throttler) over(p polite.Policy) (*polite.Transport, polite.Policy) {
	p.Retry.Attempts, p.Adaptive = 1, polite.Off
	return polite.Must(polite.NewTransport(b, polite.Config{Default: p})), p
}

func TestScalingOfPausesWithTheQueue(t *testing.T) {
	for _, deadlines := range []bool{false, true} {
		t.Run(fmt.Sprintf("deadlines=%t", deadlines), func(t *testing.T) {
			scale(t, func(t *testing.T, n int) time.Duration {
				base := &throttler{latency: time.Millisecond, retryAfter: "1", refuses: func(reply int) bool { return reply%20 == 0 }}
				rt, _ := base.over(polite.Policy{Concurrency: 1})
				return cpuOf(func() {
					share(n, n, func(i int) {
						ctx := t.Context()
						if deadlines { // each its own, and none in the way
							var cancel context.CancelFunc
							ctx, cancel = context.WithTimeout(ctx, 24*time.Hour+time.Duration(i*7919%n)*time.Second)
							defer cancel()
						}
						call(rt, request(ctx, "http://site.test/"))
					})
				})
			})
		})
	}
}

func TestScalingOfASplitWithTheQueue(t *testing.T) {
	for name, tenant := range map[string]func(call int) int{
		"two tenants":   func(call int) int { return call % 2 },
		"a tenant each": func(call int) int { return call },
	} {
		t.Run(name, func(t *testing.T) {
			scale(t, func(t *testing.T, n int) time.Duration {
				base := &throttler{retryAfter: "60", refuses: func(reply int) bool { return reply == 1 }}
				rt, policy := base.over(polite.Policy{})
				call(rt, request(t.Context(), "http://site.test/"))
				var wg sync.WaitGroup
				defer wg.Wait()
				for i := range n {
					req := request(t.Context(), "http://site.test/")
					req.Header.Set("Authorization", strconv.Itoa(tenant(i)))
					wg.Go(func() { call(rt, req) })
				}
				synctest.Wait()

				policy.SplitBy = []string{"Authorization"}
				used := cpuOf(func() {
					if err := rt.Update(policy, nil); err != nil {
						t.Error(err)
					}
				})
				if queued := rt.Stats().Total.Queued; queued != n {
					t.Errorf("%d calls still wait out the pause, want %d", queued, n)
				}
				return used
			})
		})
	}
}

func TestScalingOfResumeWithTheHosts(t *testing.T) {
	scale(t, func(t *testing.T, n int) time.Duration {
		base := &throttler{retryAfter: "3000", refuses: func(reply int) bool { return reply <= n }}
		rt, _ := base.over(polite.Policy{})
		hosts := make([]string, n)
		for i := range hosts {
			hosts[i] = fmt.Sprintf("host-%d.test", i)
			call(rt, request(t.Context(), "http://"+hosts[i]))
		}
		used := cpuOf(func() {
			for _, host := range hosts {
				rt.Resume(host)
			}
		})
		if slices.ContainsFunc(rt.Stats().Hosts, func(h polite.HostStats) bool { return !h.PausedUntil.IsZero() }) {
			t.Error("a host is still paused")
		}
		return used
	})
}
