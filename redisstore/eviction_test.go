package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

// repeat runs f at intervals until stop is called.
func (w *world) repeat(every time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(w.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(every) {
			f()
		}
	})
	return func() { cancel(); wg.Wait() }
}

func (w *world) four(p polite.Policy, o redisstore.Options) []*member {
	return []*member{w.join(p, o), w.join(p, o), w.join(p, o), w.join(p, o)}
}

func (w *world) wantEvents(members []*member, downs, ups int) {
	w.Helper()
	for _, m := range members {
		w.between("events down", int(m.downs.Load()), downs, downs)
		w.between("events up", int(m.ups.Load()), ups, ups)
	}
}

func TestStateThatKeepsVanishingIsOneOutage(t *testing.T) {
	for name, c := range map[string]struct {
		key   string // or all
		every time.Duration
	}{
		"all keys":       {"", 7 * time.Millisecond},
		"now and then":   {"", 3 * time.Second},
		"only the hash":  {stateKey, 7 * time.Millisecond},
		"only the procs": {stateKey + ":procs", 7 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, testserver.Always(served), func(w *world) {
				all := w.four(polite.Policy{Rate: 4}, redisstore.Options{})
				w.press(2*time.Second, 1, all...)
				stop := w.repeat(c.every, func() {
					if c.key == "" {
						w.redis.FlushAll()
					}
					w.redis.Del(c.key)
				})
				w.between("hits while it vanishes", len(w.press(25*time.Second, 1, all...)), 90, 112)
				w.wantEvents(all, 1, 0)
				stop()
				w.between("hits while it recovers", len(w.press(14*time.Second, 1, all...)), 50, 60)
				w.wantEvents(all, 1, 1)
				time.Sleep(2 * time.Second) // for the others to lose their places in the line
				w.between("hits of one alone", len(w.press(2*time.Second, 1, all[0])), 7, 9)
			})
		})
	}
}

func TestEvictionFromTheStartSplitsByProcesses(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		defer w.repeat(7*time.Millisecond, w.redis.FlushAll)()
		m := w.join(polite.Policy{Rate: 20}, redisstore.Options{Processes: 4})
		w.between("hits", len(w.press(4*time.Second, 1, m)), 20, 24)
	})
}

func TestRareFlushesAndExpiryAreNoOutage(t *testing.T) {
	for name, c := range map[string]struct {
		flush bool
		rest  time.Duration // between rounds of calls
	}{"flushes": {true, 6 * time.Second}, "procs expire": {false, 11 * time.Second}, "all expires": {false, 61 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, testserver.Always(served), func(w *world) {
				w.redis.ClockTTL(true)
				m := w.join(polite.Policy{}, redisstore.Options{FailClosed: true})
				for round := range 12 {
					if c.flush && round%3 == 0 {
						w.redis.FlushAll()
					}
					for host := range 4 {
						m.takes(0, 0, fmt.Sprintf("http://h%d.test/", host))
					}
					time.Sleep(c.rest)
				}
			})
		})
	}
}

func TestRealRedisThatEvictsIsAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		spikes bool // memory is short only for moments, so that no write is refused
		cause  string
	}{
		"full":       {"volatile-lru", false, "OOM"},
		"spikes":     {"volatile-lru", true, "maxmemory-policy"},
		"noeviction": {"noeviction", false, "OOM"},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := onRealRedis(t, testserver.Always(served))
			rdb, ctx, p := w.client(), w.Context(), polite.Policy{Rate: 20}
			w.must(rdb.ConfigSet(ctx, "maxmemory-policy", c.policy))
			w.must(rdb.ConfigSet(ctx, "maxmemory", "4mb"))
			all, closed := w.four(p, patient), w.join(p, patientAndClosed)
			for range 2 { // so that each has seen the others
				for _, m := range all {
					m.takes(0, time.Minute, site)
				}
			}
			stop := w.repeat(20*time.Millisecond, func() {
				_, _ = rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
					if p.SetRange(ctx, "filler", 4<<20, "x"); c.spikes {
						p.Del(ctx, "filler")
					}
					return nil
				})
			})
			defer stop()
			w.press(time.Second, 2, all...)
			start := time.Now()
			hits := len(w.press(2*time.Second, 2, all...))
			t.Logf("%d hits in %v", hits, time.Since(start))
			w.between("hits", hits, 1, int(20*time.Since(start).Seconds())+12)
			w.await("ErrStore", func() bool {
				err := closed.try(ctx, site)
				return errors.Is(err, polite.ErrStore) && strings.Contains(err.Error(), c.cause)
			})
			stop()
			w.must(rdb.Del(ctx, "filler"))
			for _, m := range append(all, closed) {
				w.await("the store", func() bool { return closed.try(ctx, site) == nil && m.try(ctx, site) == nil && m.ups.Load() > 0 })
			}
		})
	}
}
