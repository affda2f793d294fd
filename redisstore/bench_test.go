package redisstore_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

// fleetUnreached is a rate that Redis must keep count of, but at which nobody waits.
const fleetUnreached = 1e6

// A fleetBench is a client with a store whose requests go nowhere. It counts the round trips to Redis.
type fleetBench struct {
	tb     testing.TB
	rdb    *redis.Client
	client *http.Client
	trips  atomic.Int64
}

func fleetNewBench(tb testing.TB, addr string, concurrency int) *fleetBench {
	f := &fleetBench{tb: tb, rdb: redis.NewClient(&redis.Options{Addr: addr})}
	tb.Cleanup(func() { _ = f.rdb.Close() })
	f.rdb.AddHook(f)
	f.client = polite.Must(polite.NewTransport(f, polite.Config{
		Default: polite.Policy{Rate: fleetUnreached, Concurrency: concurrency},
		Store:   redisstore.New(f.rdb, redisstore.Options{Timeout: fleetPatient, FailClosed: true}),
	})).Client()
	f.get(0) // connects, and loads the scripts
	f.trips.Store(0)
	return f
}

func (f *fleetBench) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody, Request: req}, nil
}

func (f *fleetBench) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f *fleetBench) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		f.trips.Add(1)
		return next(ctx, cmd)
	}
}

func (f *fleetBench) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		f.trips.Add(1)
		return next(ctx, cmds)
	}
}

func (f *fleetBench) get(host int) {
	if err := fleetGet(f.client, fmt.Sprintf("http://www.host-%d.example/", host)); err != nil {
		f.tb.Error(err)
	}
}

// info returns the sum of some fields of a section of Redis's INFO.
func (f *fleetBench) info(section string, fields ...string) (sum float64) {
	info := f.rdb.InfoMap(f.tb.Context(), section)
	for _, field := range fields {
		sum += polite.Must(strconv.ParseFloat(info.Item(section, field), 64))
	}
	return sum
}

func (f *fleetBench) cpu() float64 { return f.info("CPU", "used_cpu_sys", "used_cpu_user") }

func (f *fleetBench) memory() float64 { return f.info("Memory", "used_memory") }

func TestFleetCallTakesAtMostTwoRoundTrips(t *testing.T) {
	for concurrency, want := range map[int]int64{0: 2, polite.Off: 1} {
		for addr := range fleetSingle(t) {
			f := fleetNewBench(t, addr, concurrency)
			const calls = 50
			for i := range calls {
				f.get(i % 10)
			}
			// Slots are renewed once a second, which this short run may just meet.
			if got := f.trips.Load(); got/calls != want || got%calls > 2 {
				t.Errorf("Concurrency %d: %d calls took %d round trips, want %d each", concurrency, calls, got, want)
			}
		}
	}
}

func BenchmarkFleet(b *testing.B) {
	for _, c := range []struct {
		name                        string
		hosts, callers, concurrency int // callers for each core
	}{
		{"OneHost", 1, 8, 0},
		{"ManyHosts", 1000, 8, 0},
		{"ManyHostsNoSlots", 1000, 8, polite.Off},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := fleetNewBench(b, testprog.Redis(b).Addr, c.concurrency)
			cpu := f.cpu()
			var calls atomic.Int64
			f.trips.Store(0)
			b.SetParallelism(c.callers)
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					f.get(int(calls.Add(1)) % c.hosts)
				}
			})
			b.StopTimer()
			n := float64(b.N)
			b.ReportMetric(n/b.Elapsed().Seconds(), "admissions/s")
			b.ReportMetric(float64(f.trips.Load())/n, "trips/op")
			b.ReportMetric((f.cpu()-cpu)*1e6/n, "redis-µs/op")
		})
	}
}

// BenchmarkFleetMemory gives what Redis keeps for a host that has just been
// called, and for each recent request to a busy one. Keep it to a few seconds, or keys expire.
func BenchmarkFleetMemory(b *testing.B) {
	for name, step := range map[string]int{"Host": 1, "Request": 0} {
		b.Run(name, func(b *testing.B) {
			f := fleetNewBench(b, testprog.Redis(b).Addr, 0)
			before := f.memory()
			for host := step; b.Loop(); host += step {
				f.get(host)
			}
			b.ReportMetric((f.memory()-before)/float64(b.N), "redis-B/op")
		})
	}
}

// BenchmarkFleetLesson gives the size of the hash of a host that has pushed back, which outlasts its other keys.
func BenchmarkFleetLesson(b *testing.B) {
	f := fleetNewBench(b, testprog.Redis(b).Addr, 0)
	host := testserver.Capacity{Limit: testserver.TokenBucket(40, 10), Status: http.StatusTooManyRequests}
	client := polite.Must(polite.NewTransport(testserver.New(host.Handler()), polite.Config{
		Store: redisstore.New(f.rdb, patientAndClosed),
	})).Client()
	for b.Loop() {
		if err := fleetGet(client, site); err != nil {
			b.Fatal(err)
		}
	}
	if !f.rdb.HExists(b.Context(), siteKey, "lesson").Val() {
		b.Skip("too few calls for a lesson")
	}
	b.ReportMetric(float64(f.rdb.MemoryUsage(b.Context(), siteKey).Val()), "redis-B")
}
