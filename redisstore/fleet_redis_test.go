package redisstore_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/polite/polite/internal/testprog"
)

// A fleetNode is one server of a fleet's Redis.
type fleetNode interface {
	Kill()
	Restart()
	Stop()
	Continue()
}

// fleetNodes are the servers by their addresses.
type fleetNodes map[string]fleetNode

// fleetSingle starts redis-server, or outside CI miniredis if that is missing.
func fleetSingle(t *testing.T) fleetNodes {
	if _, err := exec.LookPath("redis-server"); err != nil && os.Getenv("CI") != "true" {
		t.Log("redis-server is not on PATH: using miniredis")
		m := miniredis.RunT(t)
		return fleetNodes{m.Addr(): fleetMini{t, m}}
	}
	r := testprog.Redis(t)
	return fleetNodes{r.Addr: r}
}

func fleetCluster(t *testing.T) fleetNodes {
	nodes := fleetNodes{}
	for _, r := range testprog.RedisCluster(t) {
		nodes[r.Addr] = r
	}
	return nodes
}

// holder returns the node that has the keys of the only state.
func (nodes fleetNodes) holder(t *testing.T) fleetNode {
	t.Helper()
	var holders []fleetNode
	for addr, node := range nodes {
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		keys, err := rdb.DBSize(t.Context()).Result()
		if _ = rdb.Close(); err != nil {
			t.Fatal(err)
		}
		if keys > 0 {
			holders = append(holders, node)
		}
	}
	if len(holders) != 1 {
		t.Fatalf("%d nodes have keys, want 1", len(holders))
	}
	return holders[0]
}

type fleetMini struct {
	t *testing.T
	m *miniredis.Miniredis
}

func (n fleetMini) Kill() { n.m.Close(); n.m.FlushAll() }

func (n fleetMini) Restart() {
	fleetAwait(n.t, "miniredis to get its port back", func() bool { return n.m.Restart() == nil })
}

func (n fleetMini) Stop() {
	n.t.Skip("miniredis is no process to send SIGSTOP to: install redis-server to run this test")
}

func (n fleetMini) Continue() {}
