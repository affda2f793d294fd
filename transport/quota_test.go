package transport_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// A dialect writes quota headers.
type dialect func(limit, left int, reset time.Duration) []string

func ietf(_, left int, reset time.Duration) []string {
	return []string{"RateLimit", fmt.Sprintf(`"default";r=%d;t=%.0f`, left, math.Ceil(reset.Seconds()))}
}

func github(limit, left int, reset time.Duration) []string {
	skewed := time.Now().UTC().Add(-time.Hour)
	return []string{
		"Date", skewed.Format(http.TimeFormat), "X-RateLimit-Limit", fmt.Sprint(limit),
		"X-RateLimit-Remaining", fmt.Sprint(left), "X-RateLimit-Reset", fmt.Sprint(skewed.Add(reset).Unix()),
	}
}

// quotaOf allows limit requests a minute, says so, and answers the rest with a 429.
func quotaOf(limit int, say dialect, delay func() time.Duration) testserver.Handler {
	var used int
	var end time.Duration
	return func(h Hit) Reply {
		if h.At >= end {
			used, end = 0, h.At.Truncate(time.Minute)+time.Minute
		}
		code := 200
		if used++; used > limit {
			code = 429
		}
		return Status(code, say(limit, max(limit-used, 0), end-h.At)...).After(delay())
	}
}

func steady() time.Duration { return RTT }

func TestQuotaIsSpentAtOnceAndNeverExceeded(t *testing.T) {
	dice := rand.New(rand.NewPCG(5, 6))
	disorderly := func() time.Duration { return time.Duration(dice.Int64N(int64(400 * Ms))) }
	for _, say := range []dialect{ietf, github} {
		for _, delay := range []func() time.Duration{steady, disorderly} {
			Play(t, polite.Policy{}, quotaOf(100, say, delay), func(r *Rig) {
				lost := r.Job(20, 1000)
				r.Logf("100th request at %v, done in %v", r.Arrivals()[99], r.Now())
				if lost > 0 || r.Count(429) > 0 {
					r.Fatalf("%d lost, %d refused", lost, r.Count(429))
				}
				r.WantBetween("the 100th request came at", r.Arrivals()[99], 0, 2*Sec)
				r.WantBetween("done in", r.Now(), 9*time.Minute, 9*time.Minute+20*Sec)
			})
		}
	}
}

func TestMoreWorkersThanQuotaAreRefusedOnlyBeforeTheFirstAnswer(t *testing.T) {
	Play(t, polite.Policy{}, quotaOf(10, github, func() time.Duration { return 3 * Sec }), func(r *Rig) {
		if lost := r.Job(30, 100); lost > 0 || r.Count(429) != 20 {
			r.Fatalf("%d lost, %d refused; want none and the first wave's 20", lost, r.Count(429))
		}
	})
}

func TestQuotaOffIgnoresTheHeaders(t *testing.T) {
	Play(t, polite.Policy{Quota: polite.Off}, Always(Status(403, github(10, 0, time.Hour)...)), func(r *Rig) {
		r.Job(1, 2)
		r.WantArrivals(0, 0)
	})
}

func TestBucketThatRefillsIsNotWaitedOutInFull(t *testing.T) {
	const limit, perRequest = 60, Sec
	var full time.Duration // when the bucket will be
	handler := func(h Hit) Reply {
		code := 200
		if full = max(full, h.At); full+perRequest > h.At+limit*perRequest {
			code = 429
		} else {
			full += perRequest
		}
		return Status(code, "X-RateLimit-Limit-Requests", fmt.Sprint(limit), "X-RateLimit-Reset-Requests", (full - h.At).String(),
			"X-RateLimit-Remaining-Requests", fmt.Sprint(int((limit*perRequest+h.At-full)/perRequest))).After(2 * Sec)
	}
	Play(t, polite.Policy{}, handler, func(r *Rig) {
		if lost := r.Job(20, 300); lost > 0 || r.Count(429) > 0 {
			r.Fatalf("%d lost, %d refused", lost, r.Count(429))
		}
		r.WantBetween("done in", r.Now(), 240*Sec, 260*Sec)
		for at := r.Arrivals(); len(at) > 1; at = at[1:] {
			r.WantBetween("a gap", at[1]-at[0], 0, 5*Sec)
		}
	})
}

func TestExhaustedQuotaIsAPause(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(200, ietf(0, 0, 30*time.Minute)...), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site), 200)
		e := r.WantRefusal(r.Get(Site), polite.ErrPaused)
		r.WantBetween("RetryAt", time.Until(e.RetryAt), 1800*Sec, 1801*Sec)
	})
}

func TestRetryAfterWinsOverTheReset(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(429, append(ietf(0, 0, time.Hour), "Retry-After", "5")...), OK.After(Sec)), func(r *Rig) {
		r.Job(1, 1)
		r.Job(10, 10)
		r.WantBetween("done in", r.Now(), 6*Sec, 10*Sec)
	})
}

func TestQuotaExpiresWithoutTraffic(t *testing.T) {
	for _, header := range [][]string{ietf(0, 1, 30*Sec), {"X-RateLimit-Remaining", "1"}} {
		Play(t, polite.Policy{}, Script(Status(200, header...), OK.After(Sec)), func(r *Rig) {
			r.Get(Site)
			time.Sleep(90 * Sec)
			r.Job(10, 10)
			r.WantBetween("ten calls at once took", r.Now()-90*Sec, Sec, Sec)
		})
	}
}

func TestForbiddenIsAThrottleOnlyWithAnExhaustedQuota(t *testing.T) {
	for left, want := range map[int]int{0: 200, 1: 403} {
		handler := func(h Hit) Reply {
			if h.N == 1 {
				return Status(403, github(30, left, 42*Sec)...)
			}
			return OK
		}
		Play(t, polite.Policy{}, handler, func(r *Rig) {
			a := r.Do(r.Request(r.Context(), "POST", Site, strings.NewReader("x")))
			if r.WantStatus(a, want); want == 200 {
				r.WantBetween("the retry came at", a.Elapsed, 42*Sec, 43*Sec)
			}
		})
	}
}

func githubSecondaryLimit(resp *http.Response) (time.Duration, bool) {
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return 0, false
	}
	if resp.Header.Get("Retry-After") != "" {
		return 0, false // a throttle already, with its own wait
	}
	body, _ := io.ReadAll(resp.Body)
	return time.Minute, bytes.Contains(bytes.ToLower(body), []byte("secondary rate limit"))
}

func TestThrottledFindsGitHubsSecondaryLimitAndPutsTheBodyBack(t *testing.T) {
	long := strings.Repeat("no access ", 10_000) + "secondary rate limit" // past what the hook may read
	h := Script(Status(403).With(`{"message":"You have exceeded a secondary rate limit."}`), Status(403).With(long))
	Play(t, polite.Policy{Throttled: githubSecondaryLimit}, h, func(r *Rig) {
		a := r.Get(Site)
		if a.Status != 403 || a.Body != long {
			r.Fatalf("got status %d, %d bytes, %v", a.Status, len(a.Body), a.Err)
		}
		r.WantHits(2)
		r.WantBetween("the call took", a.Elapsed, 60*Sec, 61*Sec)
	})
}

func TestThrottledDoesNotMakeAPOSTSafe(t *testing.T) {
	p := polite.Policy{Throttled: func(*http.Response) (time.Duration, bool) { return 10 * Sec, true }}
	Play(t, p, Script(Status(400), OK), func(r *Rig) {
		r.WantStatus(r.Do(r.Request(r.Context(), "POST", Site, nil)), 400)
		r.WantBetween("the next call took", r.Get(Site).Elapsed, 10*Sec, 11*Sec)
	})
}

func TestSlidingQuotaIsNotOverrunAtAReset(t *testing.T) {
	var accepted []time.Duration
	handler := func(h Hit) Reply {
		for len(accepted) > 0 && accepted[0] <= h.At-time.Minute {
			accepted = accepted[1:]
		}
		code := 429
		if len(accepted) < 100 {
			code, accepted = 200, append(accepted, h.At)
		}
		return Status(code, ietf(100, 100-len(accepted), accepted[0]+time.Minute-h.At)...).After(200 * Ms)
	}
	Play(t, polite.Policy{}, handler, func(r *Rig) {
		for range 50 {
			r.Get(Site)
			time.Sleep(Sec)
		}
		if lost := r.Job(20, 1000); lost > 0 || r.Count(429) > 0 {
			r.Fatalf("%d lost, %d refused", lost, r.Count(429))
		}
	})
}

func TestSlowAnswersOutOfOrderDoNotOverrunAQuota(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	Play(t, polite.Policy{}, quotaOf(100, ietf, func() time.Duration { return time.Duration(dice.Int64N(int64(4 * Sec))) }), func(r *Rig) {
		if lost := r.Job(20, 1000); lost > 0 || r.Count(429) > 0 {
			r.Fatalf("%d lost, %d refused", lost, r.Count(429))
		}
	})
}

// refusingFor gives the refusal to every request before the time, and serves the rest.
func refusingFor(d time.Duration, refusal Reply) testserver.Handler {
	return func(h Hit) Reply {
		if h.At < d {
			return refusal
		}
		return OK
	}
}

func TestRefusalWithoutAWaitLastsUntilTheReset(t *testing.T) {
	for name, header := range map[string][]string{
		"tokens without a count":   {"X-RateLimit-Reset-Tokens", "55"},
		"requests without a count": {"X-RateLimit-Reset", "55"},
		"spent tokens":             {"X-RateLimit-Reset-Tokens", "55", "X-RateLimit-Remaining-Tokens", "0"},
		"beside a quota with room": {"X-RateLimit-Reset-Tokens", "55", "X-RateLimit-Remaining-Requests", "9", "X-RateLimit-Reset-Requests", "99"},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, polite.Policy{}, refusingFor(55*Sec, Status(429, header...)), func(r *Rig) {
				r.WantStatus(r.Get(Site), 200)
				r.WantHits(2)
				r.WantBetween("the retry came at", r.Now(), 55*Sec, 56*Sec)
			})
		})
	}
}

func TestWaitThatProvesTooShortGivesWayToTheReset(t *testing.T) {
	for name, header := range map[string][]string{
		"no count": {"Retry-After", "1", "X-RateLimit-Reset-Tokens", "55"},
		"spent":    append(ietf(0, 0, 55*Sec), "Retry-After", "1"),
		"bucket":   {"X-RateLimit-Limit-Requests", "55", "X-RateLimit-Remaining-Requests", "0", "X-RateLimit-Reset-Requests", "55"},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, polite.Policy{}, refusingFor(55*Sec, Status(429, header...)), func(r *Rig) {
				r.WantStatus(r.Get(Site), 200)
				r.WantHits(3)
				r.WantBetween("the first retry came at", r.Arrivals()[1], Sec, 2*Sec)
			})
		})
	}
}

func TestWaitThatLetsACallThroughIsNotTooShort(t *testing.T) {
	refusal := Status(429, "Retry-After", "1", "X-RateLimit-Reset", "3000").After(RTT)
	Play(t, polite.Policy{}, Script(refusal, refusal, OK, OK, refusal, OK), func(r *Rig) {
		if lost := r.Job(2, 2) + r.Job(1, 1); lost > 0 {
			r.Fatalf("%d lost", lost)
		}
		r.WantBetween("done in", r.Now(), 2*Sec, 5*Sec)
	})
}

func TestThrottledDoesNotShortenTheServersWait(t *testing.T) {
	for reset, want := range map[time.Duration]time.Duration{30 * time.Minute: 30 * time.Minute, 5 * Sec: time.Minute} {
		p := polite.Policy{Throttled: githubSecondaryLimit, Retry: Once, MaxWait: Sec}
		Play(t, p, func(Hit) Reply { return Status(403, github(10, 0, reset)...).With("secondary rate limit") }, func(r *Rig) {
			r.WantStatus(r.Get(Site), 403)
			e := r.WantRefusal(r.Get(Site), polite.ErrPaused)
			r.WantBetween("RetryAt", time.Until(e.RetryAt), want, want+Sec)
		})
	}
}

// dated returns a reply whose Date is behind the true time by lag.
func dated(lag time.Duration, code int, header ...string) Reply {
	return Status(code, append(header, "Date", time.Now().UTC().Add(-lag).Format(http.TimeFormat))...)
}

func TestReplayedResponseDoesNotPauseTheHost(t *testing.T) {
	const lag = 3 * time.Hour
	for name, replay := range map[string]func() Reply{
		"reset as an instant": func() Reply {
			return dated(lag, 200, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", fmt.Sprint(time.Now().Add(50*time.Minute-lag).Unix()))
		},
		"reset as a delay":      func() Reply { return dated(lag, 200, ietf(0, 0, 50*time.Minute)...) },
		"reset without a count": func() Reply { return dated(lag, 429, "X-RateLimit-Reset", "3000") },
		"Retry-After":           func() Reply { return dated(lag, 429, "Retry-After", "3000") },
	} {
		t.Run(name, func(t *testing.T) {
			var stored Reply
			handler := func(h Hit) Reply {
				if h.N == 1 {
					stored = replay()
				}
				if h.Path == "/stored" {
					return stored
				}
				return dated(0, 200)
			}
			Play(t, polite.Policy{Retry: Once}, handler, func(r *Rig) {
				r.Get(Site)
				for range 3 {
					r.Get(Site + "/stored")
					time.Sleep(10 * Sec)
				}
				r.WantStatus(r.Get(Site), 200)
				r.WantHits(5)
			})
		})
	}
}

func TestClockThatWasSetBackIsBelievedOnceItRuns(t *testing.T) {
	handler := func(h Hit) Reply {
		if h.N == 1 {
			return dated(0, 200)
		}
		return dated(3*time.Hour, 200, ietf(0, 0, 50*time.Minute)...)
	}
	Play(t, polite.Policy{}, handler, func(r *Rig) {
		r.Job(1, 2)
		time.Sleep(10 * Sec)
		r.WantStatus(r.Get(Site), 200)
		r.WantRefusal(r.Get(Site), polite.ErrPaused)
	})
}

func TestHostsOfAGroupMayHaveDifferentClocks(t *testing.T) {
	handler := func(h Hit) Reply {
		if h.Host == "other.test" {
			return dated(0, 200)
		}
		return dated(3*time.Hour, 200, ietf(0, 0, 50*time.Minute)...)
	}
	Play(t, polite.Policy{Group: "all"}, handler, func(r *Rig) {
		r.Get("http://other.test")
		r.Get(Site)
		r.WantRefusal(r.Get(Site), polite.ErrPaused)
	})
}
