package redisstore_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
)

// hourlyQuota counts each token apart, and names the given bucket if any.
func hourlyQuota(limit int, bucket string, latency time.Duration) testserver.Handler {
	used, dice := map[string]int{}, rand.New(rand.NewPCG(1, 1))
	return func(h testserver.Hit) testserver.Reply {
		token, status := h.Header.Get("Authorization"), http.StatusOK
		if used[token]++; used[token] > limit {
			status = http.StatusTooManyRequests
		}
		reply := testserver.Status(status, "X-RateLimit-Limit", strconv.Itoa(limit),
			"X-RateLimit-Remaining", strconv.Itoa(max(limit-used[token], 0)), "X-RateLimit-Reset", fmt.Sprint(int((time.Hour-h.At).Seconds())+1))
		if bucket != "" {
			reply.Header.Set("X-RateLimit-Resource", bucket)
		}
		return reply.After(latency/2 + time.Duration(dice.Int64N(int64(latency))))
	}
}

// spend has each member's callers go on until the quota refuses them.
func (w *world) spend(callers int, members []*member, token ...string) {
	var wg sync.WaitGroup
	for _, m := range slices.Repeat(members, callers) {
		wg.Go(func() {
			for range 1100 {
				if err := m.try(w.Context(), site, token...); err != nil {
					if !errors.Is(err, polite.ErrPaused) {
						w.Errorf("a call failed: %v", err)
					}
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestFleetSpendsAQuotaWithoutARefusal(t *testing.T) {
	quota := 200 // the embedded Redis is slow
	if testprog.IsLong() {
		quota = 1000
	}
	for name, c := range map[string]struct {
		token   []string
		bucket  string
		callers int
		latency time.Duration
	}{
		"anonymous":     {nil, "", 8, 50 * time.Millisecond},
		"token":         {[]string{"Bearer secret"}, "", quota / 40, 200 * time.Millisecond}, // the count begins with the second wave
		"token, bucket": {[]string{"Bearer secret"}, "core", 8, 20 * time.Millisecond},
		"one caller":    {[]string{"Bearer secret"}, "core", 1, 100 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, hourlyQuota(quota, c.bucket, c.latency), func(w *world) {
				members := []*member{w.member(polite.Policy{}), w.member(polite.Policy{}), w.member(polite.Policy{}), w.member(polite.Policy{})}
				w.spend(c.callers, members, c.token...)
				ideal := time.Duration(quota) * c.latency / time.Duration(4*c.callers)
				w.Logf("%d requests in %v; the callers need %v", len(w.host.Hits()), w.host.Now(), ideal)
				w.between("requests", len(w.host.Hits()), quota, quota)
				if w.host.Now() > 2*ideal+20*c.latency {
					w.Errorf("it took %v", w.host.Now())
				}

				newcomer := w.member(polite.Policy{})
				if err := newcomer.try(w.Context(), site, c.token...); !errors.Is(err, polite.ErrPaused) {
					w.Errorf("a new process got %v", err)
				}
				if c.token != nil {
					newcomer.takes(0, 2*c.latency, site, "Bearer other")
				}
				if dump := w.redis.Dump(); strings.Contains(dump, "secret") {
					w.Errorf("Redis holds the token:\n%s", dump)
				}
			})
		})
	}
}

func TestThrottleOfACredentialHoldsItInEveryProcess(t *testing.T) {
	inWorld(t, testserver.Script(served, served, testserver.Status(429, "Retry-After", "30"), served), func(w *world) {
		a, b := w.member(polite.Policy{Retry: oneAttempt}), w.member(polite.Policy{})
		a.takes(0, time.Second, site, "one")
		b.takes(0, time.Second, site, "one")
		a.takes(0, time.Second, site, "one")
		b.takes(0, time.Second, site, "two")
		b.takes(29*time.Second, 32*time.Second, site, "one")
	})
}

func TestResumeEndsTheHoldOfACredentialInEveryProcess(t *testing.T) {
	inWorld(t, testserver.Script(testserver.Status(429, "Retry-After", "100"), served), func(w *world) {
		a, b := w.member(polite.Policy{Retry: oneAttempt}), w.member(polite.Policy{})
		a.takes(0, time.Second, site, "one")
		b.Resume("a.test")
		b.takes(0, time.Second, site, "one")
		a.takes(0, 10*time.Second, site, "one")
	})
}

func TestFleetSharesATokenBudget(t *testing.T) {
	const perMinute, calls = 90_000.0, 600
	level, last, total, dice := perMinute, time.Duration(0), 0.0, rand.New(rand.NewPCG(1, 1))
	inWorld(t, func(h testserver.Hit) testserver.Reply {
		level, last = min(level+(h.At-last).Minutes()*perMinute, perMinute), h.At
		status, cost := http.StatusTooManyRequests, 300+3000*dice.Float64()
		if cost <= level {
			status, level, total = http.StatusOK, level-cost, total+cost
		}
		return testserver.Status(status, "X-RateLimit-Limit-Tokens", "90000", "X-RateLimit-Remaining-Tokens", fmt.Sprint(int(level)),
			"X-RateLimit-Reset-Tokens", fmt.Sprintf("%.3fs", (perMinute-level)/perMinute*60)).After(time.Second)
	}, func(w *world) {
		refused, _ := w.job(calls, w.member(polite.Policy{}), w.member(polite.Policy{}), w.member(polite.Policy{}), w.member(polite.Policy{}))
		pace := (total - perMinute) / perMinute / w.host.Now().Minutes()
		if w.Logf("%d refused, pace %.2f", refused, pace); refused > calls/50 || pace < 0.9 {
			w.Error("want under 2% refused, at 0.9 of the pace")
		}
	})
}
