package redisstore_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

func TestStallCostsOneTimeoutAndTwoEvents(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		m := w.member(polite.Policy{})
		m.takes(0, 0, site)
		w.stalled.Store(true)
		m.takes(250*time.Millisecond, 250*time.Millisecond, site)
		for range 20 {
			time.Sleep(time.Second)
			m.takes(0, 0, "http://b.test/")
		}
		w.stalled.Store(false)
		time.Sleep(time.Second)
		m.takes(0, 0, site)
		m.takes(0, 0, "http://b.test/")
		w.between("events down", int(m.downs.Load()), 1, 1)
		w.between("events up", int(m.ups.Load()), 1, 1)
	})
}

func TestCallEndsWithItsContextWhileRedisStalls(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		p := polite.Policy{Concurrency: 1}
		m := w.join(p, redisstore.Options{Timeout: 5 * time.Second})
		w.stalled.Store(true)
		time.AfterFunc(time.Second, func() { w.stalled.Store(false) })
		ctx, cancel := context.WithTimeout(w.Context(), 100*time.Millisecond)
		defer cancel()
		if err := m.try(ctx, site); !errors.Is(err, context.DeadlineExceeded) || w.host.Now() != 100*time.Millisecond {
			w.Errorf("got %v after %v", err, w.host.Now())
		}
		time.Sleep(time.Second)
		w.member(p).takes(0, 0, site) // the slot that came too late has been given back
	})
}

func TestFailClosed(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		m := w.join(polite.Policy{}, redisstore.Options{FailClosed: true})
		w.refusing.Store(true)
		for range 5 {
			if err := m.try(w.Context(), site); !errors.Is(err, polite.ErrStore) || w.host.Now() > 250*time.Millisecond {
				w.Errorf("got %v after %v, want ErrStore", err, w.host.Now())
			}
		}
		w.between("hits", len(w.host.Hits()), 0, 0)
		w.between("events down", int(m.downs.Load()), 1, 1)
		w.refusing.Store(false)
		time.Sleep(time.Second)
		m.takes(0, 0, site)
	})
}

func TestColdStartSplitsByProcesses(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		w.refusing.Store(true)
		m := w.join(polite.Policy{Rate: 20, Burst: 8}, redisstore.Options{Processes: 4})
		w.between("hits", len(w.press(4*time.Second, 3, m)), 20, 22)
	})
}

func TestOutageSplitsByTheProcessesLastSeen(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		p := polite.Policy{Rate: 10}
		a, b := w.member(p), w.member(p)
		w.press(time.Second, 2, a, b)
		w.refusing.Store(true)
		w.between("hits of one", len(w.press(4*time.Second, 2, a)), 18, 21)
	})
}

func TestFirstProcessBackLeavesRoomForTheOthers(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		slower := &world{T: w.T, host: w.host, redis: w.redis, addr: w.addr}
		p := polite.Policy{Rate: 20}
		a, b := w.member(p), slower.member(p)
		w.press(time.Second, 2, a, b)
		w.refusing.Store(true)
		slower.refusing.Store(true)
		w.press(2*time.Second, 2, a, b)
		w.refusing.Store(false)
		w.between("hits while only one is back", len(w.press(2*time.Second, 2, a, b)), 38, 42)
		slower.refusing.Store(false)
		w.press(3*time.Second, 2, a, b)
		time.Sleep(300 * time.Millisecond) // for the place in line that b has abandoned to lapse
		w.between("hits of one alone, later", len(w.press(2*time.Second, 2, a)), 38, 42)
	})
}

func TestFullShareOfSlotsEndsWithTheOutage(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		w.refusing.Store(true)
		m := w.join(polite.Policy{Concurrency: 4}, redisstore.Options{Processes: 4})
		stream := polite.Must(m.open(w.Context(), site))
		defer func() { _ = stream.Body.Close() }()
		time.AfterFunc(time.Second, func() { w.refusing.Store(false) })
		m.takes(3*time.Second, 4*time.Second, site)
	})
}

func TestSlotFreedDuringAnOutageComesBackWithRedis(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		m := w.member(polite.Policy{Concurrency: 1})
		stream := polite.Must(m.open(w.Context(), site))
		w.refusing.Store(true)
		_ = stream.Body.Close()
		w.refusing.Store(false)
		time.Sleep(500 * time.Millisecond)
		m.takes(0, time.Second, site)
	})
}

func TestSlotsAndScriptsComeBackAfterAFlush(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		p := polite.Policy{Concurrency: 1}
		a, b := w.member(p), w.member(p)
		stream := polite.Must(a.open(w.Context(), site))
		w.redis.FlushAll()
		if err := w.client().ScriptFlush(w.Context()).Err(); err != nil {
			w.Fatal(err)
		}
		time.Sleep(1500 * time.Millisecond)
		time.AfterFunc(7*time.Second, func() { _ = stream.Body.Close() })
		b.takes(7*time.Second, 7500*time.Millisecond, site)
		w.between("events down", int(a.downs.Load()+b.downs.Load()), 0, 0)
	})
}
