package redisstore_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

const siteKey = "polite:v1:{host:a.test}"

// job has 24 callers, spread over the members, make so many calls, which must all succeed.
// It returns the attempts that were refused, and the successes a second.
func (w *world) job(calls int, members ...*member) (refused int, pace float64) {
	hits, began := len(w.host.Hits()), time.Now()
	var started atomic.Int64
	var wg sync.WaitGroup
	for i := range 24 {
		wg.Go(func() {
			for started.Add(1) <= int64(calls) {
				resp, err := members[i%len(members)].open(w.Context(), site)
				if err != nil {
					w.Errorf("a call was lost: %v", err)
					return
				}
				if _ = resp.Body.Close(); resp.StatusCode != http.StatusOK {
					w.Errorf("a call ended with status %d", resp.StatusCode)
				}
			}
		})
	}
	wg.Wait()
	return len(w.host.Hits()) - hits - calls, float64(calls) / time.Since(began).Seconds()
}

func (w *world) teach(lesson string) {
	w.redis.HSet(siteKey, "lesson", lesson, "lesson_end", microsIn(time.Hour))
}

// firstReleaseRate reads the stored lesson as the first release does.
func (w *world) firstReleaseRate() float64 {
	var id uint32
	var rate, span float64
	var doubting bool
	lesson := w.redis.HGet(siteKey, "lesson")
	if _, err := fmt.Sscan(lesson, &id, &rate, &span, &doubting); err != nil || doubting {
		w.Errorf("the first release takes up no limit from %q: %v", lesson, err)
	}
	return rate
}

func TestLearnedLimitHoldsTheFleetAsAWhole(t *testing.T) {
	const capacity = 40 // calls a second, of each host
	slots := func() testserver.Capacity { return testserver.Capacity{Slots: 6, Work: 150 * time.Millisecond} }
	for name, c := range map[string]struct {
		host   testserver.Capacity
		policy polite.Policy
		calls  int // of the second job; a rate swings for a while, so a short one says little
	}{
		"rate":                      {host: testserver.Capacity{Limit: testserver.TokenBucket(capacity, 10), Work: 10 * time.Millisecond}, calls: 4000},
		"concurrency":               {host: slots(), calls: 300},
		"concurrency with none set": {slots(), polite.Policy{Concurrency: polite.Off}, 300},
	} {
		t.Run(name, func(t *testing.T) {
			c.host.Status, c.host.RTT = http.StatusServiceUnavailable, 2*time.Millisecond
			inWorld(t, c.host.Handler(), func(w *world) {
				members := []*member{w.member(c.policy), w.member(c.policy), w.member(c.policy)}
				first, _ := w.job(400, members...)

				newcomer := w.member(c.policy)
				refused, pace := w.job(c.calls, append(members, newcomer)...)
				w.Logf("%d refusals in the first job; %d in the second, at %.2f of the pace", first, refused, pace/capacity)
				w.between("refusals", refused, 0, c.calls*3/100)
				w.between("successes a second", int(pace), capacity*85/100, capacity+2)
				w.between("the first release's rate", int(w.firstReleaseRate()), capacity*3/4, capacity*5/4)
				if c.host.Slots > 0 {
					w.between("the newcomer's concurrency", newcomer.Stats().Hosts[0].LearnedConcurrency, c.host.Slots, c.host.Slots+1)
				}
			})
		})
	}
}

func TestStoredConcurrencyIsObeyedByAllTogether(t *testing.T) {
	inWorld(t, testserver.Always(served.After(50*time.Millisecond)), func(w *world) {
		w.teach("7 60 100000 false 3 0 3 0 0 3 more")
		a, b := w.member(polite.Policy{}), w.member(polite.Policy{})
		a.takes(0, time.Second, site)
		b.takes(0, time.Second, site)
		w.job(60, a, b)
		_, peak := w.host.Open()
		w.between("at once", peak, 3, 3)
	})
}

func TestNewcomerWithConcurrencyOffWaitsForALearnedSlot(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		w.teach("7 10 100000 false 1")
		held := polite.Must(w.member(polite.Policy{}).open(w.Context(), site))
		time.AfterFunc(2*time.Second, func() { _ = held.Body.Close() })
		w.member(polite.Policy{Concurrency: polite.Off}).takes(2*time.Second, 2300*time.Millisecond, site)
	})
}

func TestLearnedConcurrencyGivesWayToAnotherProcessesLongPoll(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		w.teach("7 10 100000 false 1")
		poll := polite.Must(w.member(polite.Policy{}).open(w.Context(), site))
		defer func() { _ = poll.Body.Close() }()

		m := w.member(polite.Policy{})
		m.takes(0, 0, site) // it is admitted in the exchange that brings the lesson
		m.takes(30*time.Second, 31*time.Second, site)
	})
}

func TestLearnedLimitIsSplitDuringAnOutage(t *testing.T) {
	host := testserver.Capacity{Slots: 6, Work: 150 * time.Millisecond, Status: http.StatusServiceUnavailable}
	inWorld(t, host.Handler(), func(w *world) {
		w.teach("7 40 100 false 6 0 6 0 0")
		a, b := w.member(polite.Policy{}), w.member(polite.Policy{})
		for _, m := range []*member{a, b, a} {
			m.takes(0, time.Second, site)
		}
		w.refusing.Store(true)
		refused, pace := w.job(2000, a, b)
		w.Logf("%d refusals, at %.2f of the pace", refused, pace/40)
		w.between("refusals", refused, 0, 60)
		w.between("successes a second", int(pace), 34, 40)
	})
}

func TestLearnedLessonThatIsNonsenseHoldsNobody(t *testing.T) {
	for _, lesson := range []string{"7", "7 x 1 false", "7 NaN NaN true -4 NaN NaN NaN NaN", "7 -1 -1 false -1 +Inf -1 9 -1", "7 1e300 0 false 9000000000000000000"} {
		t.Run(lesson, func(t *testing.T) {
			inWorld(t, testserver.Always(served), func(w *world) {
				w.teach(lesson)
				m := w.member(polite.Policy{})
				for range 5 {
					m.takes(0, 100*time.Millisecond, site)
				}
			})
		})
	}
}
