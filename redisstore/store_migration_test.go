package redisstore_test

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

func TestMigratingSlotAffectsOnlyItsOwnStates(t *testing.T) {
	t.Parallel()
	const key = "polite:v1:{host:a.test}"
	nodes, ctx := testprog.RedisCluster(t), t.Context()
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{nodes[0].Addr}})
	defer func() { _ = rdb.Close() }()
	w := &world{T: t, host: testserver.New(testserver.Always(served))}
	closed := w.joinWith(polite.Policy{}, redisstore.New(rdb, patientAndClosed))
	open := w.joinWith(polite.Policy{}, redisstore.New(rdb, patient))
	w.await("the cluster", func() bool { return closed.try(ctx, site) == nil })
	downs := closed.downs.Load()

	from := polite.Must(rdb.MasterForKey(ctx, key))
	if w.addr = nodes[0].Addr; w.addr == from.Options().Addr {
		w.addr = nodes[1].Addr
	}
	to, slot := w.client(), from.ClusterKeySlot(ctx, key).Val()
	w.must(to.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.ClusterMyID(ctx).Val()))
	w.must(from.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.ClusterMyID(ctx).Val()))

	if err := closed.try(ctx, site); !errors.Is(err, polite.ErrStore) || !redis.IsTryAgainError(err) {
		t.Errorf("got %v, want ErrStore for TRYAGAIN", err)
	}
	if err := closed.try(ctx, "http://b.test/"); err != nil {
		t.Errorf("a host in another slot: %v", err)
	}
	if err := open.try(ctx, site); err != nil {
		t.Errorf("without FailClosed: %v", err)
	}
	w.must(from.Do(ctx, "CLUSTER", "SETSLOT", slot, "STABLE"))
	if err := closed.try(ctx, site); err != nil {
		t.Errorf("after the migration: %v", err)
	}
	w.between("events down", int(closed.downs.Load()-downs+open.downs.Load()), 0, 0)
}
