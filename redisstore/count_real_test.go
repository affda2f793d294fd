package redisstore_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/storetest"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/redisstore"
)

func TestRealClusterKeepsBudgetsThatLieOnDifferentNodes(t *testing.T) {
	t.Parallel()
	nodes := testprog.RedisCluster(t)
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Addr}})
	defer func() { _ = rdb.Close() }()
	w := &world{T: t}
	f := storetest.NewFleet(t, func() polite.Store { return redisstore.New(rdb, patientAndClosed) })
	all := f.JoinMany(3,
		polite.Limit{Name: "{calls", Max: 10, Window: day},
		polite.Limit{Name: "tokens}", Max: 3500, Window: 1000 * day, Burst: 3500, Unit: "tokens", Scope: polite.PerHost},
		polite.Limit{Max: 2, Scope: polite.PerClient})
	for tenant := range 3 {
		w.between("calls of a tenant", f.Spend(call{Tenant: strconv.Itoa(tenant), Tokens: 100, Delay: 5 * time.Millisecond}, all...), 10, 10)
	}
	time.Sleep(time.Second) // for the last grants that were not used to come back
	f.Passes(all[0], call{Tenant: "last", Tokens: 500})(300)
	w.between("calls with the rest", f.Spend(call{Tenant: "last", Tokens: 100}, all[1]), 2, 2)
	_, peak := f.Host.Open()
	w.between("at once", peak, 1, 2)

	holders := map[string]bool{}
	for _, node := range nodes {
		w.addr = node.Addr
		if len(w.client().Keys(t.Context(), "*{limit:*").Val()) > 0 {
			holders[node.Addr] = true
		}
	}
	w.between("nodes with counts", len(holders), 2, 3)
}

func TestRealRedisGetsABudgetBackAfterARestart(t *testing.T) {
	w, server := onRealRedis(t, nil)
	f := storetest.NewFleet(t, func() polite.Store { return redisstore.New(w.client(), patient) })
	m := f.Join(dailyTokens)
	f.Passes(m, call{Tokens: 50})
	server.Kill()
	f.Passes(m, call{Tokens: 30})
	server.Restart()
	rdb := w.client()
	w.await("the count", func() bool {
		keys := rdb.Keys(t.Context(), "*{limit:*}").Val()
		return len(keys) == 1 && rdb.HGet(t.Context(), keys[0], "total").Val() == "80"
	})
	w.between("calls with the rest", f.Spend(call{Tokens: 10}, f.Join(dailyTokens)), 2, 2)
}

func TestRealRedisKeepsAFullWindowSmallAndExact(t *testing.T) {
	w, _ := onRealRedis(t, nil)
	rdb := w.client()
	for _, each := range []int64{10_000, 1e13 - 1} {
		c := fleet.Count{ID: strconv.FormatInt(each, 16), Terms: constraint.Terms{Max: each * 100, Window: day}, Sender: "a", Number: 1}
		for i := range 100 {
			c.Changes = append(c.Changes, fleet.Change{Add: each, After: -day / 100 * time.Duration(i)})
		}
		if reply := redisstore.New(rdb, patient).Exchange(fleet.Request{Count: &c}); reply.Count.Used != c.Terms.Max {
			t.Errorf("got %+v, want %d used", reply, c.Terms.Max)
		}
		bytes := 0
		for _, key := range rdb.Keys(t.Context(), "*{limit:"+c.ID+"}*").Val() {
			bytes += int(rdb.MemoryUsage(t.Context(), key, 0).Val())
		}
		t.Logf("%d a day: %d bytes", c.Terms.Max, bytes)
		w.between("bytes", bytes, 1, 6<<10)
	}
}
