package polite_test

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
	return func(h hit) reply {
		if h.At >= end {
			used, end = 0, h.At.Truncate(time.Minute)+time.Minute
		}
		code := 200
		if used++; used > limit {
			code = 429
		}
		return status(code, say(limit, max(limit-used, 0), end-h.At)...).After(delay())
	}
}

func steady() time.Duration { return rtt }

func TestQuotaIsSpentAtOnceAndNeverExceeded(t *testing.T) {
	dice := rand.New(rand.NewPCG(5, 6))
	disorderly := func() time.Duration { return time.Duration(dice.Int64N(int64(400 * ms))) }
	for _, say := range []dialect{ietf, github} {
		for _, delay := range []func() time.Duration{steady, disorderly} {
			play(t, polite.Policy{}, quotaOf(100, say, delay), func(r *rig) {
				lost := r.job(20, 1000)
				r.Logf("100th request at %v, done in %v", r.arrivals()[99], r.Now())
				if lost > 0 || r.count(429) > 0 {
					r.Fatalf("%d lost, %d refused", lost, r.count(429))
				}
				r.wantBetween("the 100th request came at", r.arrivals()[99], 0, 2*sec)
				r.wantBetween("done in", r.Now(), 9*time.Minute, 9*time.Minute+20*sec)
			})
		}
	}
}

func TestMoreWorkersThanQuotaAreRefusedOnlyBeforeTheFirstAnswer(t *testing.T) {
	play(t, polite.Policy{}, quotaOf(10, github, func() time.Duration { return 3 * sec }), func(r *rig) {
		if lost := r.job(30, 100); lost > 0 || r.count(429) != 20 {
			r.Fatalf("%d lost, %d refused; want none and the first wave's 20", lost, r.count(429))
		}
	})
}

func TestQuotaOffIgnoresTheHeaders(t *testing.T) {
	play(t, polite.Policy{Quota: polite.Off}, always(status(403, github(10, 0, time.Hour)...)), func(r *rig) {
		r.job(1, 2)
		r.wantArrivals(0, 0)
	})
}

func TestBucketThatRefillsIsNotWaitedOutInFull(t *testing.T) {
	const limit, perRequest = 60, sec
	var full time.Duration // when the bucket will be
	handler := func(h hit) reply {
		code := 200
		if full = max(full, h.At); full+perRequest > h.At+limit*perRequest {
			code = 429
		} else {
			full += perRequest
		}
		return status(code, "X-RateLimit-Limit-Requests", fmt.Sprint(limit), "X-RateLimit-Reset-Requests", (full - h.At).String(),
			"X-RateLimit-Remaining-Requests", fmt.Sprint(int((limit*perRequest+h.At-full)/perRequest))).After(2 * sec)
	}
	play(t, polite.Policy{}, handler, func(r *rig) {
		if lost := r.job(20, 300); lost > 0 || r.count(429) > 0 {
			r.Fatalf("%d lost, %d refused", lost, r.count(429))
		}
		r.wantBetween("done in", r.Now(), 240*sec, 260*sec)
		for at := r.arrivals(); len(at) > 1; at = at[1:] {
			r.wantBetween("a gap", at[1]-at[0], 0, 5*sec)
		}
	})
}

func TestExhaustedQuotaIsAPause(t *testing.T) {
	play(t, polite.Policy{}, script(status(200, ietf(0, 0, 30*time.Minute)...), ok), func(r *rig) {
		r.wantStatus(r.get(site), 200)
		e := r.wantRefusal(r.get(site), polite.ErrPaused)
		r.wantBetween("RetryAt", time.Until(e.RetryAt), 1800*sec, 1801*sec)
	})
}

func TestRetryAfterWinsOverTheReset(t *testing.T) {
	play(t, polite.Policy{}, script(status(429, append(ietf(0, 0, time.Hour), "Retry-After", "5")...), ok.After(sec)), func(r *rig) {
		r.job(1, 1)
		r.job(10, 10)
		r.wantBetween("done in", r.Now(), 6*sec, 10*sec)
	})
}

func TestQuotaExpiresWithoutTraffic(t *testing.T) {
	for _, header := range [][]string{ietf(0, 1, 30*sec), {"X-RateLimit-Remaining", "1"}} {
		play(t, polite.Policy{}, script(status(200, header...), ok.After(sec)), func(r *rig) {
			r.get(site)
			time.Sleep(90 * sec)
			r.job(10, 10)
			r.wantBetween("ten calls at once took", r.Now()-90*sec, sec, sec)
		})
	}
}

func TestForbiddenIsAThrottleOnlyWithAnExhaustedQuota(t *testing.T) {
	for left, want := range map[int]int{0: 200, 1: 403} {
		handler := func(h hit) reply {
			if h.N == 1 {
				return status(403, github(30, left, 42*sec)...)
			}
			return ok
		}
		play(t, polite.Policy{}, handler, func(r *rig) {
			a := r.do(r.request(r.Context(), "POST", site, strings.NewReader("x")))
			if r.wantStatus(a, want); want == 200 {
				r.wantBetween("the retry came at", a.elapsed, 42*sec, 43*sec)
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
	h := script(status(403).With(`{"message":"You have exceeded a secondary rate limit."}`), status(403).With(long))
	play(t, polite.Policy{Throttled: githubSecondaryLimit}, h, func(r *rig) {
		a := r.get(site)
		if a.status != 403 || a.body != long {
			r.Fatalf("got status %d, %d bytes, %v", a.status, len(a.body), a.err)
		}
		r.wantHits(2)
		r.wantBetween("the call took", a.elapsed, 60*sec, 61*sec)
	})
}

func TestThrottledDoesNotMakeAPOSTSafe(t *testing.T) {
	p := polite.Policy{Throttled: func(*http.Response) (time.Duration, bool) { return 10 * sec, true }}
	play(t, p, script(status(400), ok), func(r *rig) {
		r.wantStatus(r.do(r.request(r.Context(), "POST", site, nil)), 400)
		r.wantBetween("the next call took", r.get(site).elapsed, 10*sec, 11*sec)
	})
}

func TestSlidingQuotaIsNotOverrunAtAReset(t *testing.T) {
	var accepted []time.Duration
	handler := func(h hit) reply {
		for len(accepted) > 0 && accepted[0] <= h.At-time.Minute {
			accepted = accepted[1:]
		}
		code := 429
		if len(accepted) < 100 {
			code, accepted = 200, append(accepted, h.At)
		}
		return status(code, ietf(100, 100-len(accepted), accepted[0]+time.Minute-h.At)...).After(200 * ms)
	}
	play(t, polite.Policy{}, handler, func(r *rig) {
		for range 50 {
			r.get(site)
			time.Sleep(sec)
		}
		if lost := r.job(20, 1000); lost > 0 || r.count(429) > 0 {
			r.Fatalf("%d lost, %d refused", lost, r.count(429))
		}
	})
}

func TestSlowAnswersOutOfOrderDoNotOverrunAQuota(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	play(t, polite.Policy{}, quotaOf(100, ietf, func() time.Duration { return time.Duration(dice.Int64N(int64(4 * sec))) }), func(r *rig) {
		if lost := r.job(20, 1000); lost > 0 || r.count(429) > 0 {
			r.Fatalf("%d lost, %d refused", lost, r.count(429))
		}
	})
}

// refusingFor gives the refusal to every request before the time, and serves the rest.
func refusingFor(d time.Duration, refusal reply) testserver.Handler {
	return func(h hit) reply {
		if h.At < d {
			return refusal
		}
		return ok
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
			play(t, polite.Policy{}, refusingFor(55*sec, status(429, header...)), func(r *rig) {
				r.wantStatus(r.get(site), 200)
				r.wantHits(2)
				r.wantBetween("the retry came at", r.Now(), 55*sec, 56*sec)
			})
		})
	}
}

func TestWaitThatProvesTooShortGivesWayToTheReset(t *testing.T) {
	for name, header := range map[string][]string{
		"no count": {"Retry-After", "1", "X-RateLimit-Reset-Tokens", "55"},
		"spent":    append(ietf(0, 0, 55*sec), "Retry-After", "1"),
		"bucket":   {"X-RateLimit-Limit-Requests", "55", "X-RateLimit-Remaining-Requests", "0", "X-RateLimit-Reset-Requests", "55"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, polite.Policy{}, refusingFor(55*sec, status(429, header...)), func(r *rig) {
				r.wantStatus(r.get(site), 200)
				r.wantHits(3)
				r.wantBetween("the first retry came at", r.arrivals()[1], sec, 2*sec)
			})
		})
	}
}

func TestWaitThatLetsACallThroughIsNotTooShort(t *testing.T) {
	refusal := status(429, "Retry-After", "1", "X-RateLimit-Reset", "3000").After(rtt)
	play(t, polite.Policy{}, script(refusal, refusal, ok, ok, refusal, ok), func(r *rig) {
		if lost := r.job(2, 2) + r.job(1, 1); lost > 0 {
			r.Fatalf("%d lost", lost)
		}
		r.wantBetween("done in", r.Now(), 2*sec, 5*sec)
	})
}

func TestThrottledDoesNotShortenTheServersWait(t *testing.T) {
	for reset, want := range map[time.Duration]time.Duration{30 * time.Minute: 30 * time.Minute, 5 * sec: time.Minute} {
		p := polite.Policy{Throttled: githubSecondaryLimit, Retry: once, MaxWait: sec}
		play(t, p, func(hit) reply { return status(403, github(10, 0, reset)...).With("secondary rate limit") }, func(r *rig) {
			r.wantStatus(r.get(site), 403)
			e := r.wantRefusal(r.get(site), polite.ErrPaused)
			r.wantBetween("RetryAt", time.Until(e.RetryAt), want, want+sec)
		})
	}
}

// dated returns a reply whose Date is behind the true time by lag.
func dated(lag time.Duration, code int, header ...string) reply {
	return status(code, append(header, "Date", time.Now().UTC().Add(-lag).Format(http.TimeFormat))...)
}

func TestReplayedResponseDoesNotPauseTheHost(t *testing.T) {
	const lag = 3 * time.Hour
	for name, replay := range map[string]func() reply{
		"reset as an instant": func() reply {
			return dated(lag, 200, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", fmt.Sprint(time.Now().Add(50*time.Minute-lag).Unix()))
		},
		"reset as a delay":      func() reply { return dated(lag, 200, ietf(0, 0, 50*time.Minute)...) },
		"reset without a count": func() reply { return dated(lag, 429, "X-RateLimit-Reset", "3000") },
		"Retry-After":           func() reply { return dated(lag, 429, "Retry-After", "3000") },
	} {
		t.Run(name, func(t *testing.T) {
			var stored reply
			handler := func(h hit) reply {
				if h.N == 1 {
					stored = replay()
				}
				if h.Path == "/stored" {
					return stored
				}
				return dated(0, 200)
			}
			play(t, polite.Policy{Retry: once}, handler, func(r *rig) {
				r.get(site)
				for range 3 {
					r.get(site + "/stored")
					time.Sleep(10 * sec)
				}
				r.wantStatus(r.get(site), 200)
				r.wantHits(5)
			})
		})
	}
}

func TestClockThatWasSetBackIsBelievedOnceItRuns(t *testing.T) {
	handler := func(h hit) reply {
		if h.N == 1 {
			return dated(0, 200)
		}
		return dated(3*time.Hour, 200, ietf(0, 0, 50*time.Minute)...)
	}
	play(t, polite.Policy{}, handler, func(r *rig) {
		r.job(1, 2)
		time.Sleep(10 * sec)
		r.wantStatus(r.get(site), 200)
		r.wantRefusal(r.get(site), polite.ErrPaused)
	})
}

func TestHostsOfAGroupMayHaveDifferentClocks(t *testing.T) {
	handler := func(h hit) reply {
		if h.Host == "other.test" {
			return dated(0, 200)
		}
		return dated(3*time.Hour, 200, ietf(0, 0, 50*time.Minute)...)
	}
	play(t, polite.Policy{Group: "all"}, handler, func(r *rig) {
		r.get("http://other.test")
		r.get(site)
		r.wantRefusal(r.get(site), polite.ErrPaused)
	})
}
