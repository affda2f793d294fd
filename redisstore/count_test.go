package redisstore_test

import (
	"errors"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/storetest"
	"github.com/polite/polite/redisstore"
)

const day = 24 * time.Hour

type call = storetest.Call

// doubled is a backend that gets every script twice, as it may from go-redis.
func doubled(t *testing.T) func() polite.Store {
	w := &world{T: t, redis: miniredis.RunT(t)}
	w.addr = w.redis.Addr()
	w.redis.Server().Close()
	w.doubling.Store(true)
	return func() polite.Store { return redisstore.New(w.client(), redisstore.Options{FailClosed: true}) }
}

func TestCountProtocol(t *testing.T) { t.Parallel(); storetest.Protocol(t, doubled) }

func TestSharedLimits(t *testing.T) {
	t.Parallel()
	storetest.Limits(t, doubled)
}

func inFleet(t *testing.T, o redisstore.Options, test func(*world, *storetest.Fleet)) {
	inWorld(t, nil, func(w *world) {
		defer w.refusing.Store(false)
		test(w, storetest.NewFleet(w.T, func() polite.Store { return redisstore.New(w.client(), o) }))
	})
}

var dailyTokens = polite.Limit{Max: 100, Window: day, Unit: "tokens"}

func TestOutageSharesWhatIsLeftOfABudgetAndIsCountedAfterwards(t *testing.T) {
	for name, burst := range map[string]int64{"window": 0, "bucket": 100} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
				limit := polite.Limit{Max: 100, Window: 100 * day, Burst: burst, Unit: "tokens"}
				a, b := f.Join(limit), f.Join(limit)
				f.Passes(a, call{Tokens: 58})
				f.Passes(b, call{Tokens: 2})
				w.refusing.Store(true)
				f.Passes(b, call{Tokens: 15})(5)
				w.between("calls with the rest of its share", f.Spend(call{Tokens: 5}, b), 3, 3)
				time.Sleep(30 * time.Second)
				w.refusing.Store(false)
				time.Sleep(10 * time.Second) // in which b makes no call
				w.between("calls with the rest", f.Spend(call{Tokens: 5}, f.Join(limit)), 4, 4)
			})
		})
	}
}

func TestOutageKeepsAShortWindowAndEnds(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		all := f.JoinMany(2, polite.Limit{Max: 6, Window: time.Second})
		time.AfterFunc(2500*time.Millisecond, func() { w.refusing.Store(true) })
		time.AfterFunc(7500*time.Millisecond, func() { w.refusing.Store(false) })
		plain := func(int) call { return call{} }
		hits := f.Press(12*time.Second, 2, plain, all...)
		w.between("the busiest second", storetest.Busiest(hits, time.Second), 6, 6)
		w.between("hits", len(hits), 60, 72)
		w.between("hits of one alone, later", len(f.Press(4*time.Second, 2, plain, all[0])), 18, 24)
	})
}

func TestOutageSharesWhatMayBeInFlight(t *testing.T) {
	inFleet(t, redisstore.Options{Processes: 3}, func(w *world, f *storetest.Fleet) {
		w.refusing.Store(true)
		m := f.Join(polite.Limit{Max: 6})
		slow := func(int) call { return call{Delay: time.Second} }
		f.Press(2*time.Second, 8, slow, m)
		_, peak := f.Host.Open()
		w.between("at once", peak, 2, 2)
		w.refusing.Store(false)
		f.Press(5*time.Second, 8, slow, m)
		_, peak = f.Host.Open()
		w.between("at once, afterwards", peak, 6, 6)
	})
}

func TestFailClosedChargesNothingAndKeepsCorrections(t *testing.T) {
	inFleet(t, redisstore.Options{FailClosed: true}, func(w *world, f *storetest.Fleet) {
		m := f.Join(dailyTokens)
		less, more := f.Passes(m, call{Tokens: 50}), f.Passes(m, call{Tokens: 10})
		w.refusing.Store(true)
		if _, err := (call{Tokens: 10}).Do(w.Context(), m); !errors.Is(err, polite.ErrStore) {
			w.Errorf("got %v, want ErrStore", err)
		}
		less(10)
		more(20)
		w.refusing.Store(false)
		time.Sleep(2 * time.Second)
		w.between("calls with the rest", f.Spend(call{Tokens: 10}, f.Join(dailyTokens)), 7, 7)
	})
}

// A deafStore loses Redis's replies while it is told to, as a timeout does.
type deafStore struct {
	polite.Store
	deaf atomic.Bool
}

func (s *deafStore) Exchange(r fleet.Request) fleet.Reply {
	if reply := s.Store.Exchange(r); !s.deaf.Load() {
		return reply
	}
	return fleet.Reply{Err: errors.New("no answer"), Processes: 1}
}

func TestRefundWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		other, store := f.Join(dailyTokens), &deafStore{Store: f.Open()}
		f.Open = func() polite.Store { return store }
		settle := f.Passes(f.Join(dailyTokens), call{Tokens: 100})
		store.deaf.Store(true)
		settle(80)
		time.Sleep(3 * time.Second)
		store.deaf.Store(false)
		time.Sleep(3 * time.Second)
		w.between("calls with the refund", f.Spend(call{Tokens: 10}, other), 2, 2)
	})
}

func TestProcessesPutBackACountThatRedisHasLost(t *testing.T) {
	for name, lose := range map[string]func(w *world){
		"all keys": func(w *world) { w.redis.FlushAll() },
		"the entries": func(w *world) {
			w.redis.Del(w.client().Keys(w.Context(), "*:entries").Val()[0])
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
				all := f.JoinMany(2, dailyTokens)
				for range 2 {
					f.Passes(all[0], call{Tokens: 20})
					f.Passes(all[1], call{Tokens: 20})
					time.Sleep(time.Hour)
					lose(w)
				}
				f.Passes(all[0], call{Tokens: 5})
				f.Passes(all[1], call{Tokens: 5})
				time.Sleep(time.Second)
				late := f.Join(dailyTokens)
				w.between("calls with the rest", f.Spend(call{Tokens: 5}, late), 2, 2)
				w.between("hours to RetryAt", int(time.Until(f.Refused(late, call{Tokens: 5}).RetryAt).Round(time.Minute).Hours()), 22, 22)
			})
		})
	}
}

// slowDial takes two seconds to get each connection.
type slowDial struct{ http.RoundTripper }

func (d slowDial) RoundTrip(req *http.Request) (*http.Response, error) {
	trace := httptrace.ContextClientTrace(req.Context())
	trace.GetConn(req.Host)
	time.Sleep(2 * time.Second)
	trace.GotConn(httptrace.GotConnInfo{})
	return d.RoundTripper.RoundTrip(req)
}

func TestAttemptThatWasSlowToConnectCountsFromThenInOtherProcesses(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		limit := polite.Limit{Max: 1, Window: 10 * time.Second, Scope: polite.PerClient}
		f.Passes(polite.Must(polite.NewTransport(slowDial{f.Host}, polite.Config{Default: polite.Policy{Limits: []polite.Limit{limit}}, Store: f.Open()})), call{})
		f.Passes(f.Join(limit), call{})
		w.between("the busiest window", storetest.Busiest(f.Host.Hits(), limit.Window), 1, 1)
	})
}

func TestClockSteppingBackLengthensNoWindow(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		all := f.JoinMany(2, polite.Limit{Max: 100, Window: 10 * time.Second, Unit: "tokens"})
		settle := f.Passes(all[0], call{Tokens: 100})
		w.stepBack()
		settle(50)
		f.Passes(all[1], call{Tokens: 50, NoWait: true})
		f.Passes(all[1], call{Tokens: 50})
		w.between("seconds", int(f.Host.Now().Seconds()), 10, 10)
	})
}

func TestKeysOfCountsExpireAndHoldNoWordOfTheUsers(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		all := f.JoinMany(2, polite.Limit{Name: "{secret} *", Max: 1, Window: time.Minute}, polite.Limit{Name: "}secret", Max: 5})
		go f.Passes(all[0], call{Tenant: "secret", Delay: 2 * time.Second})
		time.Sleep(time.Second)
		go f.Passes(all[1], call{Tenant: "secret"})
		time.Sleep(100 * time.Millisecond)

		valid, kinds := regexp.MustCompile(`^polite:v1:\{limit:[0-9a-f]{32}\}(:[a-z]+)?$`), map[string]bool{}
		for _, key := range w.redis.Keys() {
			if strings.HasPrefix(key, "polite:v1:{host:a.test#") {
				continue
			}
			if ttl := w.redis.TTL(key); !valid.MatchString(key) || ttl <= time.Minute-time.Second || ttl > 10*time.Minute {
				w.Errorf("the key %q lives for %v", key, ttl)
			}
			kinds[key[strings.Index(key, "}"):]] = true
		}
		w.between("kinds of key", len(kinds), 6, 6)
		if strings.Contains(w.redis.Dump(), "secret") {
			w.Error(w.redis.Dump())
		}
		time.Sleep(2 * time.Minute)
	})
}

func TestSpentDayOutlivesItsProcessesAndItsOtherKeys(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		f.Passes(f.Join(dailyTokens), call{Tokens: 100})
		time.Sleep(23 * time.Hour)
		w.redis.FastForward(23 * time.Hour)
		f.Refused(f.Join(dailyTokens), call{Tokens: 1})
		w.redis.FastForward(2 * time.Hour)
		w.between("keys", len(w.redis.Keys()), 0, 0)
	})
}

func TestEntriesDoNotGrowWithMax(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		m := f.Join(polite.Limit{Max: 1e6, Window: day})
		for range 250 {
			f.Passes(m, call{})
			time.Sleep(day / 200)
		}
		rdb := w.client()
		w.between("entries", int(rdb.ZCard(w.Context(), rdb.Keys(w.Context(), "*:entries").Val()[0]).Val()), 100, 102)
	})
}

func TestLoadOnRedisDoesNotFollowWaitingOrRefusedCalls(t *testing.T) {
	inFleet(t, redisstore.Options{}, func(w *world, f *storetest.Fleet) {
		limit := polite.Limit{Max: 1, Window: time.Minute, Scope: polite.PerClient}
		f.Passes(f.Join(limit), call{})
		m, before, tenants := f.Join(limit), w.scripts.Load(), atomic.Int64{}
		f.Press(5*time.Second, 100, func(int) call { return call{Tenant: strconv.FormatInt(tenants.Add(1), 10)} }, m)
		for range 100 {
			f.Refused(m, call{NoWait: true})
		}
		w.between("scripts", int(w.scripts.Load()-before), 1, 15)
	})
}
