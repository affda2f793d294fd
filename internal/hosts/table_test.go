package hosts_test

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/hosts"
)

type value struct {
	key   string
	worth hosts.Worth
}

type table struct{ hosts.Table[value] }

func newTable(limit int) *table {
	return &table{hosts.Table[value]{
		Limit: limit,
		Init:  func(key string, v *value) { v.key = key },
		Worth: func(v *value, _ time.Time) hosts.Worth { return v.worth },
	}}
}

// use gives each key's value a worth, a millisecond apart.
func (tb *table) use(worth hosts.Worth, keys ...string) {
	for _, key := range keys {
		e := tb.Acquire(key)
		e.Value.worth = worth
		tb.Release(e, time.Now())
		time.Sleep(time.Millisecond)
	}
}

func (tb *table) want(t *testing.T, want ...string) {
	t.Helper()
	var kept []string
	for v := range tb.All() {
		kept = append(kept, v.key)
	}
	slices.Sort(kept)
	if !slices.Equal(kept, want) {
		t.Fatalf("kept %v, want %v", kept, want)
	}
}

func TestReleaseEvictsIdleValuesWorthNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tb := newTable(0)
		tb.use(hosts.Nothing, "idle", "dropped")
		tb.use(1, "valued")
		time.Sleep(hosts.IdleLife - time.Minute)
		tb.Find("dropped").Drop()
		tb.use(hosts.Nothing, "recent")
		tb.want(t, "dropped", "idle", "recent", "valued")
		time.Sleep(2 * time.Minute)
		tb.use(hosts.Nothing, "new")
		tb.want(t, "new", "recent", "valued")
		if tb.Find("idle") != nil {
			t.Error("found an evicted entry")
		}
	})
}

func TestOverTheLimitTheLeastWorthGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tb := newTable(5)
		tb.use(hosts.Pinned, "pinned")
		busy := tb.Acquire("busy")
		busy.Retain()
		busy.Drop()
		tb.use(1, "valued")
		tb.use(hosts.Nothing, "1", "2", "3", "4", "5")
		tb.want(t, "4", "5", "busy", "pinned", "valued")
		tb.use(hosts.Pinned, "a", "b", "c", "d")
		tb.want(t, "a", "b", "busy", "c", "d", "pinned")
	})
}

func TestValueUsedWhileItIsJudgedStays(t *testing.T) {
	tb := newTable(1)
	tb.use(hosts.Nothing, "a")
	tb.Worth = func(*value, time.Time) hosts.Worth {
		tb.Find("a").Drop() // stands for another goroutine
		return hosts.Nothing
	}
	tb.use(hosts.Nothing, "b")
	tb.want(t, "a", "b")
}

func TestKnownKeyCostsNoAllocation(t *testing.T) {
	var tb hosts.Table[int]
	key := strconv.Itoa(12345)
	if n := testing.AllocsPerRun(100, func() { tb.Release(tb.Acquire(key), time.Now()) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestChurnKeepsOneValueForEachKeyAndLosesNoUse(t *testing.T) {
	type counter struct {
		key  int
		uses atomic.Int64
	}
	const workers, rounds = 4, 5000
	var (
		live    [8]atomic.Bool
		retired int64
		wg      sync.WaitGroup
	)
	tb := hosts.Table[counter]{
		Limit: 2,
		Init: func(key string, c *counter) {
			c.key, _ = strconv.Atoi(key)
			if live[c.key].Swap(true) {
				t.Errorf("two values for %s", key)
			}
		},
		Evicted: func(c *counter) {
			retired += c.uses.Load()
			live[c.key].Store(false)
		},
	}
	total := func() (sum int64) {
		for _, c := range tb.Snapshot(func() { sum = retired }) {
			sum += c.uses.Load()
		}
		return sum
	}
	for range workers {
		wg.Go(func() {
			for n := range rounds {
				e := tb.Acquire(strconv.Itoa(n % len(live)))
				e.Value.uses.Add(1)
				tb.Release(e, time.Now())
				if n%100 == 0 && total() <= int64(n) {
					t.Error("a snapshot missed some uses")
				}
			}
		})
	}
	wg.Wait()
	if got := total(); got != workers*rounds {
		t.Errorf("%d uses, want %d", got, workers*rounds)
	}
}
