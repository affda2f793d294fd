package filestore_test

import (
	"errors"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/storetest"
	"github.com/polite/polite/internal/testserver"
)

const day = 24 * time.Hour

type call = storetest.Call

var oneAttempt = polite.Policy{Retry: polite.Retry{Attempts: 1}}

// A job is a program that is run again and again on one file, in virtual time.
// Each run has a store of its own, which stays open until the test ends, so none depends on Close.
type job struct {
	*storetest.Fleet
	path string
}

func newJob(t *testing.T, h testserver.Handler) *job {
	path := newPath(t)
	j := &job{storetest.NewFleet(t, func() polite.Store { return open(t, path) }), path}
	if h != nil {
		j.Host = testserver.New(h)
	}
	return j
}

func asJob(t *testing.T, h testserver.Handler, test func(*job)) {
	synctest.Test(t, func(t *testing.T) { test(newJob(t, h)) })
}

// withAndWithoutCredential runs a test twice, since the host's answers to a credential are kept under a key of their own.
func withAndWithoutCredential(t *testing.T, h func() testserver.Handler, test func(*job, call)) {
	for name, credential := range map[string]string{"anonymous": "", "with a credential": "Bearer ann"} {
		t.Run(name, func(t *testing.T) { asJob(t, h(), func(j *job) { test(j, call{Credential: credential}) }) })
	}
}

// run makes so many calls at once in a new run, and returns the hits that came of it.
func (j *job) run(p polite.Policy, calls int, c call) []testserver.Hit {
	before, transport := len(j.Host.Hits()), j.JoinWith(p)
	var wg sync.WaitGroup
	for range calls {
		wg.Go(func() {
			_, err := c.Do(j.Context(), transport)
			if err != nil && !errors.Is(err, polite.ErrPaused) && !errors.Is(err, polite.ErrRateLimited) {
				j.Error(err)
			}
		})
	}
	wg.Wait()
	return j.Host.Hits()[before:]
}

func want[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func between[N int | int64 | time.Duration](t testing.TB, what string, got, least, most N) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func throttledOnce(wait time.Duration) testserver.Handler {
	return testserver.Script(testserver.Status(http.StatusTooManyRequests, "Retry-After", seconds(wait)), testserver.Reply{})
}

func seconds(d time.Duration) string { return strconv.Itoa(int((d + time.Second - 1) / time.Second)) }

func TestJobSendsNothingIntoARetryAfter(t *testing.T) {
	for _, c := range []struct{ every, wait time.Duration }{{time.Minute, time.Hour}, {time.Hour, day}, {day, 30 * day}, {10 * day, 30 * day}} {
		t.Run(c.every.String(), func(t *testing.T) {
			withAndWithoutCredential(t, func() testserver.Handler { return throttledOnce(c.wait) }, func(j *job, own call) {
				p := oneAttempt
				p.MaxPause, p.MaxWait = c.wait, time.Second
				for j.Host.Now() < c.wait {
					j.run(p, 1, own)
					time.Sleep(c.every)
				}
				want(j, "hits until the end of the wait", len(j.Host.Hits()), 1)
				time.Sleep(c.every)
				want(j, "hits after it", len(j.run(p, 1, own)), 1)
			})
		})
	}
}

func TestJobKeepsALimitOverManyRuns(t *testing.T) {
	for _, c := range []struct {
		every time.Duration
		limit polite.Limit
	}{
		{20 * time.Minute, polite.Limit{Max: 50, Window: day}},
		{time.Hour, polite.Limit{Max: 30, Window: day}},
		{day, polite.Limit{Max: 40, Window: 30 * day}},
	} {
		asJob(t, nil, func(j *job) {
			for j.Host.Now() < c.limit.Window*19/10 {
				j.run(polite.Policy{Limits: []polite.Limit{c.limit}}, 4, call{})
				time.Sleep(c.every)
			}
			want(j, "the busiest window", int64(storetest.Busiest(j.Host.Hits(), c.limit.Window)), c.limit.Max)
			want(j, "hits in nearly two windows", int64(len(j.Host.Hits())), 2*c.limit.Max)
		})
	}
}

func TestJobKeepsASlowRate(t *testing.T) {
	asJob(t, nil, func(j *job) {
		for range 12 {
			j.run(polite.Policy{Rate: 1.0 / 3600}, 1, call{NoWait: true})
			time.Sleep(20*time.Minute + time.Second)
		}
		want(j, "hits in four hours", len(j.Host.Hits()), 4)
	})
}

// hourlyQuota serves 10 requests of each credential in the first hour, and says how many are left.
func hourlyQuota() testserver.Handler {
	used := map[string]int{}
	return func(h testserver.Hit) testserver.Reply {
		if h.At >= time.Hour {
			return testserver.Reply{}
		}
		who, status := h.Header.Get("Authorization"), http.StatusOK
		if used[who]++; used[who] > 10 {
			status = http.StatusTooManyRequests
		}
		left := strconv.Itoa(max(10-used[who], 0))
		return testserver.Status(status, "X-RateLimit-Limit", "10", "X-RateLimit-Remaining", left, "X-RateLimit-Reset", seconds(time.Hour-h.At)).After(100 * time.Millisecond)
	}
}

func TestWhatIsLeftOfAQuotaCarriesOver(t *testing.T) {
	withAndWithoutCredential(t, hourlyQuota, func(j *job, own call) {
		for _, c := range []struct{ calls, hits int }{{1, 1}, {6, 6}, {8, 3}, {8, 0}} {
			want(j, "hits of a run", len(j.run(oneAttempt, c.calls, own)), c.hits)
			time.Sleep(14 * time.Minute)
		}
		want(j, "refusals", storetest.Throttled(j.Host.Hits()), 0)
		time.Sleep(10 * time.Minute)
		want(j, "hits after the reset", len(j.run(oneAttempt, 8, own)), 8)
	})
}

func TestQuotaOfOneCredentialHoldsNoOther(t *testing.T) {
	asJob(t, hourlyQuota(), func(j *job) {
		j.run(oneAttempt, 10, call{Credential: "Bearer ann"})
		time.Sleep(20 * time.Minute)
		want(j, "hits of another", len(j.run(oneAttempt, 8, call{Credential: "Bearer bob"})), 8)
		want(j, "hits of the first", len(j.run(oneAttempt, 8, call{Credential: "Bearer ann"})), 0)
	})
}

func TestResumeAndQuotaOffDropWhatIsLeft(t *testing.T) {
	ignoring := oneAttempt
	ignoring.Quota = polite.Off
	for name, next := range map[string]func(*job) polite.Policy{
		"Resume":    func(j *job) polite.Policy { j.JoinWith(oneAttempt).Resume("a.test"); return oneAttempt },
		"Quota Off": func(*job) polite.Policy { return ignoring },
	} {
		asJob(t, hourlyQuota(), func(j *job) {
			j.run(oneAttempt, 9, call{})
			time.Sleep(time.Minute)
			want(j, "hits after "+name, len(j.run(next(j), 4, call{})), 4)
		})
	}
}

func TestWhatIsLeftOfATokenQuotaCarriesOver(t *testing.T) {
	withAndWithoutCredential(t, func() testserver.Handler {
		left := 10_000.0
		var last time.Duration
		return func(h testserver.Hit) testserver.Reply { // a bucket that fills in a day
			status := http.StatusTooManyRequests
			if left, last = left+10_000*float64(h.At-last)/float64(day), h.At; left >= 1000 {
				left, status = left-1000, http.StatusOK
			}
			return testserver.Status(status, "X-RateLimit-Limit-Tokens", "10000", "X-RateLimit-Remaining-Tokens", strconv.Itoa(int(left)),
				"X-RateLimit-Reset-Tokens", seconds(time.Duration((1-left/10_000)*float64(day)))+"s").After(100 * time.Millisecond)
		}
	}, func(j *job, own call) {
		own.Tokens = 1000
		for range 4 {
			j.run(oneAttempt, 1, own)
			time.Sleep(10 * time.Minute)
		}
		between(j, "hits of 12 calls at once", len(j.run(oneAttempt, 12, own)), 2, 6)
		want(j, "refusals", storetest.Throttled(j.Host.Hits()), 0)
	})
}

func TestDailyJobKeepsALearnedRateUntilItIsStale(t *testing.T) {
	withAndWithoutCredential(t, func() testserver.Handler {
		return testserver.TokenBucket(2, 2).Handler(20*time.Millisecond, true)
	}, func(j *job, own call) {
		j.Press(2*time.Minute, 8, func(int) call { return own }, j.JoinWith(polite.Policy{}))
		time.Sleep(day + time.Hour)
		want(j, "refusals the next day", storetest.Throttled(j.run(oneAttempt, 8, own)), 0)
		time.Sleep(day)
		want(j, "refusals the day after", storetest.Throttled(j.run(oneAttempt, 8, own)), 6)
	})
}

// Each bubble's clock starts at the same time, so the second begins with a step back.
func TestClockSteppingBackLengthensNoWait(t *testing.T) {
	path, p := newPath(t), oneAttempt
	p.Limits = []polite.Limit{{Max: 1, Window: 2 * time.Hour}}
	inBubble := func(test func(*storetest.Fleet)) {
		synctest.Test(t, func(t *testing.T) { test(storetest.NewFleet(t, func() polite.Store { return open(t, path) })) })
	}
	inBubble(func(f *storetest.Fleet) {
		time.Sleep(100 * day)
		f.Host = testserver.New(throttledOnce(time.Hour))
		f.Passes(f.JoinWith(p), call{})
	})
	inBubble(func(f *storetest.Fleet) {
		f.Fails(f.JoinWith(oneAttempt), call{}, polite.ErrPaused)
		between(f, "the window's end", time.Until(f.Refused(f.JoinWith(p), call{}).RetryAt), 2*time.Hour, 2*time.Hour+time.Minute)
		time.Sleep(2*time.Hour + time.Minute)
		f.Passes(f.JoinWith(p), call{NoWait: true})
	})
}
