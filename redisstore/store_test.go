package redisstore_test

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

func TestLoadFollowsTheRateAndNotTheWaiters(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		p := polite.Policy{Rate: 10}
		w.between("hits", len(w.press(3*time.Second, 200, w.member(p), w.member(p))), 29, 31)
		w.between("scripts", int(w.scripts.Load()), 30, 130)
	})
}

func TestScriptsSentTwiceCountOnce(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		w.doubling.Store(true)
		p := polite.Policy{Rate: 10, Concurrency: 1}
		w.between("hits", len(w.press(2*time.Second, 2, w.member(p), w.member(p))), 19, 21)
	})
}

func TestGroupsShareAndTenantsAndPrefixesDoNot(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		p := polite.Policy{Rate: 1, Group: "api", SplitBy: []string{"Authorization"}}
		w.member(p).takes(0, 0, site, "ann")
		w.member(p).takes(0, 0, site, "bob")
		w.join(p, redisstore.Options{Prefix: "other:"}).takes(0, 0, site, "ann")
		w.member(p).takes(time.Second, time.Second, "http://b.test/", "ann")
	})
}

func TestBanAndItsHalvedRateAreShared(t *testing.T) {
	forbidden := testserver.Status(http.StatusForbidden)
	inWorld(t, testserver.Script(forbidden, forbidden, served), func(w *world) {
		p := polite.Policy{Rate: 10, Blocked: polite.Blocked{After: 2, Pause: 10 * time.Minute}}
		a, b := w.member(p), w.member(p)
		a.takes(0, 0, site)
		a.takes(0, time.Second, site)
		if err := b.try(w.Context(), site); !errors.Is(err, polite.ErrBlocked) {
			w.Errorf("got %v, want ErrBlocked", err)
		}
		time.Sleep(11 * time.Minute)
		w.between("hits", len(w.press(4*time.Second, 2, b, w.member(p))), 19, 22)
	})
}

func TestLearnedRateIsShared(t *testing.T) {
	inWorld(t, testserver.TokenBucket(5, 5).Handler(10*time.Millisecond, true), func(w *world) {
		var p polite.Policy
		w.press(time.Minute, 4, w.member(p), w.member(p)) // a younger estimate is still probed every few seconds
		time.Sleep(time.Second)                           // for the host to have room for each newcomer's first request, which leaves as the lesson is read
		hits := w.press(10*time.Second, 4, w.member(p), w.member(p))
		refused := 0
		for _, hit := range hits {
			if hit.Reply.Status == http.StatusTooManyRequests {
				refused++
			}
		}
		w.between("newcomers' refusals", refused, 0, 2)
		w.between("newcomers' successes", len(hits)-refused, 38, 55)
	})
}

func TestIdleProcessTakesUpTheLearnedRateAgain(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		w.redis.HSet("polite:v1:{host:a.test}", "lesson", "7 2 100000 false", "lesson_end", microsIn(time.Hour))
		m := w.member(polite.Policy{})
		m.takes(0, 0, site)
		time.Sleep(11 * time.Minute)
		w.redis.HSet("polite:v1:{host:a.test}", "lesson_end", microsIn(time.Hour)) // as others' traffic does
		m.takes(0, 550*time.Millisecond, site)
		m.takes(450*time.Millisecond, 550*time.Millisecond, site)
	})
}

func TestUpdateReachesACallThatWaitsForTheStore(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		p := polite.Policy{Rate: polite.Per(1, time.Minute)}
		w.member(p).takes(0, 0, site)
		m := w.member(p)
		time.AfterFunc(time.Second, func() { _ = m.Update(polite.Policy{Rate: 10}, nil) })
		m.takes(time.Second, 1100*time.Millisecond, site)
	})
}

func TestDeadlineBeforeTheSharedTokenFailsAtOnce(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		p := polite.Policy{Rate: polite.Per(1, time.Minute)}
		w.member(p).takes(0, 0, site)
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		if err := w.member(p).try(ctx, site); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			w.Errorf("got %v after %v", err, w.host.Now())
		}
	})
}

func TestCancelledCallsLeaveNoSlotBehind(t *testing.T) {
	inWorld(t, testserver.Always(served.After(70*time.Millisecond)), func(w *world) {
		p := polite.Policy{Concurrency: 1}
		w.press(time.Second, 5, w.member(p), w.member(p))
		w.member(p).takes(0, 500*time.Millisecond, site)
		_, peak := w.host.Open()
		w.between("at once", peak, 1, 1)
	})
}

func TestEvictionGrantsNoFreshBurst(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		m := &member{w: w, Transport: polite.Must(polite.NewTransport(w.host, polite.Config{
			Default: polite.Policy{Rate: 1}, MaxHosts: 1, Store: redisstore.New(w.client(), redisstore.Options{}),
		}))}
		for _, url := range []string{site, "http://b.test/", "http://c.test/"} {
			m.takes(0, 0, url)
		}
		m.takes(time.Second, time.Second, site)
	})
}

func TestKeysAreTaggedExpireAndHoldNoSecret(t *testing.T) {
	inWorld(t, testserver.Script(served, retryAfter("30")), func(w *world) {
		p := polite.Policy{Rate: 1, Retry: oneAttempt, SplitBy: []string{"Authorization"}}
		for range 2 {
			w.join(p, redisstore.Options{Prefix: "app:"}).takes(0, time.Second, "http://u:secret@a.test/secret?secret", "secret")
		}
		shape := regexp.MustCompile(`^app:v1:\{host:a\.test(#[0-9a-f]{32})?\}(:[a-z]+)?$`)
		w.between("keys", len(w.redis.Keys()), 3, 7)
		for _, key := range w.redis.Keys() {
			if !shape.MatchString(key) || w.redis.TTL(key) <= 0 {
				w.Errorf("key %q has TTL %v", key, w.redis.TTL(key))
			}
		}
		if dump := w.redis.Dump(); strings.Contains(dump, "secret") {
			w.Errorf("Redis holds a secret:\n%s", dump)
		}
	})
}

func microsIn(d time.Duration) string { return strconv.FormatInt(time.Now().Add(d).UnixMicro(), 10) }

// Other releases write these keys during a rolling upgrade: add cases, and change none.
func TestStoredFormatV1IsObeyed(t *testing.T) {
	const key = "polite:v1:{host:a.test}"
	const ms = time.Millisecond
	fields := func(key string, pairs ...string) func(*world) {
		return func(w *world) {
			for i := 0; i < len(pairs); i += 2 {
				value := pairs[i+1]
				if d, err := time.ParseDuration(value); err == nil && value != "0" {
					value = microsIn(d)
				}
				w.redis.HSet(key, pairs[i], value)
			}
		}
	}
	for name, c := range map[string]struct {
		policy      polite.Policy
		write       func(*world)
		first, next time.Duration // that two calls wait
	}{
		"bucket": {polite.Policy{Rate: 1}, fields(key, "tokens", "0.25", "at", "0s", "from_a_later_release", "x"), 750 * ms, 1000 * ms},
		"gap":    {polite.Policy{}, fields(key, "gap", "2s"), 2000 * ms, 0},
		"pause":  {polite.Policy{Rate: 1}, fields(key, "pause", "2s", "cause", "quota"), 2000 * ms, 1000 * ms},
		"group":  {polite.Policy{Group: "my api"}, fields("polite:v1:{group:my%20api}", "gap", "2s"), 2000 * ms, 0},
		"tenant": {polite.Policy{SplitBy: []string{"Authorization"}}, fields("polite:v1:{host:a.test#e80d0d9ca10eee04169eabd675fa2f42}", "gap", "2s"), 2000 * ms, 0},
		"lesson": {polite.Policy{}, fields(key, "lesson", "7 2 1000 false more", "lesson_from", "0", "lesson_end", "1m"), 0, 500 * ms},
		"ban":    {polite.Policy{Blocked: polite.Blocked{After: 5}}, fields(key, "ban", "7 0.5 60000 more", "ban_end", "1h"), 0, 2000 * ms},
		"slots": {polite.Policy{Concurrency: 1}, func(w *world) {
			_, _ = w.redis.ZAdd(key+":slots", float64(time.Now().Add(4*time.Second).UnixMicro()), "other:1")
		}, 4000 * ms, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, testserver.Always(served), func(w *world) {
				c.write(w)
				m := w.member(c.policy)
				m.takes(c.first, c.first+c.first/10, site, "ann")
				m.takes(c.next, c.next+c.next/10, site, "ann")
			})
		})
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{Addr: miniredis.RunT(t).Addr()}) // never used
	defer func() { _ = rdb.Close() }()
	for want, store := range map[string]polite.Store{
		"Options.Prefix":    redisstore.New(rdb, redisstore.Options{Prefix: "{a}"}),
		"Options.Timeout":   redisstore.New(rdb, redisstore.Options{Timeout: polite.Off}),
		"Options.Processes": redisstore.New(rdb, redisstore.Options{Processes: -2}),
		"client is nil":     redisstore.New(nil, redisstore.Options{}),
		"redis.NewClient":   redisstore.New((*redis.Client)(nil), redisstore.Options{}),
	} {
		if _, err := polite.NewClient(polite.Config{Store: store}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
