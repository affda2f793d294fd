package redisstore_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

// patient keeps a busy machine from passing for an outage.
var (
	patient          = redisstore.Options{Timeout: 2 * time.Second}
	patientAndClosed = redisstore.Options{Timeout: patient.Timeout, FailClosed: true}
)

func onRealRedis(t *testing.T, h testserver.Handler) (*world, *testprog.RedisServer) {
	t.Parallel()
	server := testprog.Redis(t)
	return &world{T: t, host: testserver.New(h), addr: server.Addr}, server
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 15*time.Second {
			w.Fatalf("still waiting for %s", what)
		}
	}
}

func TestRealRedisKeepsABanThroughARestartUntilResume(t *testing.T) {
	w, server := onRealRedis(t, testserver.Script(testserver.Status(http.StatusForbidden), served))
	p := polite.Policy{Rate: 40, SplitBy: []string{"Authorization"}, Blocked: polite.Blocked{After: 1, Pause: time.Hour}}
	blocked := func(m *member) bool { return errors.Is(m.try(w.Context(), site, "ann"), polite.ErrBlocked) }
	a := w.join(p, patient)
	a.takes(0, time.Minute, site, "ann")
	server.Restart()
	rdb := w.client()
	w.await("the ban to be put back", func() bool {
		keys := rdb.Keys(w.Context(), "*#*}").Val()
		return blocked(a) && len(keys) == 1 && rdb.HExists(w.Context(), keys[0], "ban").Val()
	})

	b := w.join(p, patient)
	if !blocked(b) {
		t.Error("a new process is not blocked")
	}
	w.join(p, patient).Resume("a.test")
	for _, m := range []*member{a, b} {
		w.await("the ban to be lifted", func() bool { return !blocked(m) })
		w.between("rate", int(m.Stats().Hosts[0].Rate), 20, 20)
	}
}

func TestRealRedisStallEndsAtOurTimeoutAndNotTheClients(t *testing.T) {
	w, server := onRealRedis(t, testserver.Always(served))
	m := w.join(polite.Policy{}, redisstore.Options{Timeout: time.Second, FailClosed: true})
	m.takes(0, time.Minute, site)
	server.Stop()
	for range 3 {
		if err := m.try(w.Context(), site); !errors.Is(err, polite.ErrStore) {
			t.Errorf("got %v, want ErrStore", err)
		}
	}
	if waited := m.Stats().Hosts[0].Waited.Store; waited > 2500*time.Millisecond {
		t.Errorf("waited %v for Redis, want one timeout", waited)
	}
	server.Continue()
	w.await("Redis", func() bool { return m.try(w.Context(), site) == nil })
	w.between("events down", int(m.downs.Load()), 1, 1)
	w.between("events up", int(m.ups.Load()), 1, 1)
}

func TestRealRedisHoldsNoSlotAfterCancellationsAndUpdates(t *testing.T) {
	w, _ := onRealRedis(t, testserver.Always(served.After(2*time.Millisecond)))
	p := polite.Policy{Concurrency: 3}
	a, b := w.join(p, patient), w.join(p, patient)
	for i := range 30 {
		next := polite.Policy{Concurrency: 3, Rate: polite.Rate(1000 + i)}
		time.AfterFunc(5*time.Millisecond, func() { _ = a.Update(next, nil) })
		w.press(15*time.Millisecond, 8, a, b)
	}
	_, peak := w.host.Open()
	w.between("at once", peak, 1, 3)
	rdb := w.client()
	w.await("the slots", func() bool { return rdb.Exists(w.Context(), "polite:v1:{host:a.test}:slots").Val() == 0 })
}
