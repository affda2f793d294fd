package redisstore_test

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

func TestPauseIsOnlyExtendedAndHoldsANewProcess(t *testing.T) {
	inWorld(t, testserver.Script(retryAfter("2").After(time.Second), retryAfter("10"), served), func(w *world) {
		p := polite.Policy{Retry: oneAttempt}
		go w.member(p).takes(time.Second, time.Second, site)
		time.Sleep(time.Millisecond)
		w.member(p).takes(0, 0, site)
		time.Sleep(2 * time.Second)
		w.member(p).takes(8*time.Second, 9500*time.Millisecond, site)
	})
}

func TestSpentQuotaHoldsAll(t *testing.T) {
	spent := testserver.Status(http.StatusOK, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "5")
	inWorld(t, testserver.Script(spent, served), func(w *world) {
		w.member(polite.Policy{}).takes(0, 0, site)
		m := w.member(polite.Policy{})
		m.takes(5*time.Second, 7*time.Second, site)
		if waited := m.Stats().Hosts[0].Waited; waited.Quota < 5*time.Second {
			w.Errorf("waited %+v, want it put down to the quota", waited)
		}
	})
}

func TestResumeReachesTenantsThatTheCallerNeverSaw(t *testing.T) {
	for name, c := range map[string]struct {
		group string
		flush bool
	}{"host": {}, "group": {group: "api"}, "after FLUSHALL": {flush: true}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, testserver.Script(retryAfter("60"), served), func(w *world) {
				p := polite.Policy{Group: c.group, SplitBy: []string{"Authorization"}}
				if c.flush {
					time.AfterFunc(time.Second, w.redis.FlushAll)
				}
				admin := w.member(p)
				time.AfterFunc(3*time.Second, func() { admin.Resume("a.test") })
				w.member(p).takes(3*time.Second, 3600*time.Millisecond, site, "ann")
			})
		})
	}
}

func TestPauseAfterAResumeReplacesTheLiftedOne(t *testing.T) {
	inWorld(t, testserver.Script(retryAfter("100"), retryAfter("60"), served), func(w *world) {
		p := polite.Policy{Retry: oneAttempt}
		a, b := w.member(p), w.member(p)
		a.takes(0, 0, site)
		b.Resume("a.test")
		b.takes(0, 0, site)
		a.takes(60*time.Second, 62*time.Second, site)
	})
}

func TestPauseIsPutBackAfterFlushAll(t *testing.T) {
	inWorld(t, testserver.Script(retryAfter("600"), served), func(w *world) {
		p := polite.Policy{Retry: oneAttempt}
		a := w.member(p)
		a.takes(0, 0, site)
		w.redis.FlushAll()
		for _, m := range []*member{a, w.member(p)} {
			if err := m.try(w.Context(), site); !errors.Is(err, polite.ErrPaused) {
				w.Errorf("got %v, want ErrPaused", err)
			}
		}
	})
}
