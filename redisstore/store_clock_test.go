package redisstore_test

import (
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

const stateKey = "polite:v1:{host:a.test}"

// stepBack puts Redis's clock an hour behind for the rest of the test.
func (w *world) stepBack() { w.behind.Store(int64(time.Hour)) }

func TestClockSteppingBackLengthensNoWait(t *testing.T) {
	const ms = time.Millisecond
	call := func(m *member) { m.takes(0, 0, site) }
	for name, c := range map[string]struct {
		policy      polite.Policy
		first       testserver.Reply
		before      func(*member)
		least, most time.Duration // that another process waits after the step
	}{
		"bucket": {polite.Policy{Rate: 1}, served, call, 1000 * ms, 1000 * ms},
		"gap": {polite.Policy{}, served, func(m *member) {
			call(m)
			m.w.redis.HSet(stateKey, "gap", microsIn(2*time.Second))
		}, 2000 * ms, 2000 * ms},
		"pause": {polite.Policy{Retry: oneAttempt}, retryAfter("10"), call, 10000 * ms, 11500 * ms},
		"lifted pause": {polite.Policy{Retry: oneAttempt}, retryAfter("10"), func(m *member) {
			call(m)
			time.Sleep(5 * time.Second)
			m.Resume("a.test")
		}, 0, 0},
		"slot of a dead process": {polite.Policy{Concurrency: 1}, served, func(m *member) {
			_, _ = m.w.redis.ZAdd(stateKey+":slots", float64(time.Now().Add(5*time.Second).UnixMicro()), "dead:1")
		}, 5000 * ms, 5300 * ms},
		"slot of a live process": {polite.Policy{Concurrency: 1}, served, func(m *member) {
			stream := polite.Must(m.open(m.w.Context(), site))
			time.AfterFunc(8*time.Second, func() { _ = stream.Body.Close() })
		}, 8000 * ms, 8300 * ms},
		"dead process in the line": {polite.Policy{Concurrency: 1}, served, func(m *member) {
			call(m)
			_, _ = m.w.redis.ZAdd(stateKey+":line", float64(time.Now().Add(-2*time.Hour).UnixMicro()), "dead")
			_, _ = m.w.redis.ZAdd(stateKey+":patience", float64(time.Now().Add(time.Second).UnixMicro()), "dead")
		}, 1000 * ms, 1300 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, testserver.Script(c.first, served), func(w *world) {
				c.before(w.member(c.policy))
				w.stepBack()
				w.member(c.policy).takes(c.least, c.most, site)
			})
		})
	}
}

func TestPauseFromAnEarlierReleaseAfterTheStepIsKept(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		m := w.member(polite.Policy{})
		m.takes(0, 0, site)
		w.stepBack()
		w.redis.HSet(stateKey, "pause", microsIn(10*time.Second-time.Hour))
		m.takes(10*time.Second, 11500*time.Millisecond, site)
	})
}
