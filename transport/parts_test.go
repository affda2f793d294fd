package transport_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// A window is one count of a server, which starts with its first request.
type window struct {
	used int
	end  time.Duration
}

type windows map[string]*window

// take counts a request if there is room, and returns what is left and for how long.
func (ws windows) take(key string, at time.Duration, limit int, length time.Duration) (left int, reset time.Duration, ok bool) {
	w := ws[key]
	if w == nil || at >= w.end {
		w = &window{end: at + length}
		ws[key] = w
	}
	if ok = w.used < limit; ok {
		w.used++
	}
	return limit - w.used, w.end - at, ok
}

// byResource counts as GitHub does: by token, with search apart from the rest.
func byResource(coreLimit int) testserver.Handler {
	counts := windows{}
	return func(h Hit) Reply {
		resource, limit, length := "core", coreLimit, time.Hour
		if strings.HasPrefix(h.Path, "/search/") {
			resource, limit, length = "search", 30, time.Minute
		}
		left, reset, ok := counts.take(h.Header.Get("Authorization")+resource, h.At, limit, length)
		return Status(map[bool]int{true: 200, false: 403}[ok], "Date", time.Now().UTC().Format(http.TimeFormat),
			"X-RateLimit-Limit", strconv.Itoa(limit), "X-RateLimit-Remaining", strconv.Itoa(left), "X-RateLimit-Resource", resource,
			"X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(reset+Sec-1).Unix(), 10)).After(100 * Ms)
	}
}

// each has workers share the calls, and returns how many did not end in a 200 and when the last ended.
func each(r *Rig, workers, calls int, do func(n int) Answer) (lost int, end time.Duration) {
	var wg sync.WaitGroup
	next, failed := make(chan int), make(chan struct{}, calls)
	for range workers {
		wg.Go(func() {
			for n := range next {
				if do(n).Status != 200 {
					failed <- struct{}{}
				}
			}
		})
	}
	for n := range calls {
		next <- n
	}
	close(next)
	wg.Wait()
	return len(failed), r.Now()
}

func TestSpentTokenDelaysNoOther(t *testing.T) {
	for _, limit := range []int{60, 500} {
		Play(t, polite.Policy{}, byResource(limit), func(r *Rig) {
			each(r, 8, limit, func(n int) Answer { return r.GetAs("spent", fmt.Sprint(Site, "/repos/a/", n)) })
			r.WantRefusal(r.GetAs("spent", Site+"/repos/a/b"), polite.ErrPaused)

			began := r.Now()
			lost, end := each(r, 20, 400, func(n int) Answer { return r.GetAs(fmt.Sprint("token ", n%20), fmt.Sprint(Site, "/repos/a/", n)) })
			if lost > 0 || r.Count(403) > 0 {
				r.Errorf("%d lost, %d refused", lost, r.Count(403))
			}
			r.WantBetween("the other tokens' 20 rounds", end-began, 2*Sec, 2100*Ms)
			r.WantRefusal(r.GetAs("spent", Site+"/repos/a/c"), polite.ErrPaused)

			// Only the host can say which bucket a new route draws on.
			r.WantStatus(r.GetAs("spent", Site+"/user"), 403)
			r.WantRefusal(r.GetAs("spent", Site+"/user"), polite.ErrPaused)
		})
	}
}

func TestWithoutInferScopeASpentTokenHoldsAll(t *testing.T) {
	Play(t, polite.Policy{InferScope: polite.Off}, byResource(3), func(r *Rig) {
		each(r, 1, 3, func(int) Answer { return r.GetAs("spent", Site) })
		r.WantRefusal(r.GetAs("other", Site), polite.ErrPaused)
		r.WantHits(3)
	})
}

func TestSpentBucketDelaysNoOther(t *testing.T) {
	for _, token := range []string{"token", ""} {
		for _, searchers := range []int{1, 4, 20} {
			Play(t, polite.Policy{}, byResource(5000), func(r *Rig) {
				var wg sync.WaitGroup
				wg.Go(func() {
					lost, end := each(r, searchers, 150, func(n int) Answer { return r.GetAs(token, fmt.Sprint(Site, "/search/code?q=", n)) })
					if r.WantBetween("search", end, 4*time.Minute, 4*time.Minute+15*Sec); lost > 0 {
						r.Errorf("%d searches lost", lost)
					}
				})
				lost, end := each(r, 10, 4000, func(n int) Answer { return r.GetAs(token, fmt.Sprint(Site, "/repos/o", n%50, "/r", n)) })
				wg.Wait()
				if r.WantBetween("core", end, 40*Sec, 41*Sec); lost > 0 || r.Count(403) > 0 {
					r.Errorf("token %q, %d searchers: %d lost, %d refused", token, searchers, lost, r.Count(403))
				}
			})
		}
	}
}

// byChannel counts as Discord does: one name for a route, and a count for each channel.
func byChannel() testserver.Handler {
	counts := windows{}
	return func(h Hit) Reply {
		left, reset, ok := counts.take(strings.Split(h.Path, "/")[4], h.At, 5, 5*Sec)
		reply := Status(200, "X-RateLimit-Limit", "5", "X-RateLimit-Remaining", strconv.Itoa(left), "X-RateLimit-Bucket", "80c17d2f",
			"X-RateLimit-Reset-After", fmt.Sprintf("%.3f", reset.Seconds()))
		if !ok {
			reply.Status = 429
			reply.Header.Set("Retry-After", fmt.Sprint(int((reset+Sec-1)/Sec)))
		}
		return reply.After(60 * Ms)
	}
}

func TestChannelsAreCountedApart(t *testing.T) {
	post := func(r *Rig, channel int) Answer {
		req := r.Request(r.Context(), "POST", fmt.Sprint(Site, "/api/v10/channels/", 81384788765712384+channel, "/messages"), strings.NewReader("hello"))
		req.Header.Set("Authorization", "Bot secret")
		return r.Do(req)
	}
	check := func(r *Rig, name string, lost, unavoidable int) {
		if r.Logf("%s: %v, %d refused", name, r.Now(), r.Count(429)); lost > 0 || r.Count(429) > unavoidable {
			r.Errorf("%s: %d lost, %d refused", name, lost, r.Count(429))
		}
		r.WantBetween(name, r.Now(), 95*Sec, 104*Sec)
	}
	for _, workers := range []int{8, 16, 64} {
		Play(t, polite.Policy{}, byChannel(), func(r *Rig) {
			lost, _ := each(r, workers, 800, func(n int) Answer { return post(r, n%8) })
			check(r, fmt.Sprint(workers, " workers"), lost, workers/40*workers/2) // the first wave leaves before any answer
		})
	}
	Play(t, polite.Policy{}, byChannel(), func(r *Rig) {
		lost, _ := each(r, 8, 8, func(channel int) Answer {
			time.Sleep(time.Duration(channel) * 300 * Ms)
			lost, _ := each(r, 3, 100, func(int) Answer { return post(r, channel) })
			return Answer{Status: 200 + lost}
		})
		check(r, "three workers for each channel", lost, 0)
	})
}

// insideRetryAfter counts the requests that left after a Retry-After had come back, and before its end.
func insideRetryAfter(hits []Hit) (n int) {
	for i, h := range hits {
		if slices.ContainsFunc(hits[:i], func(earlier Hit) bool {
			wait, _ := strconv.Atoi(earlier.Reply.Header.Get("Retry-After"))
			return wait > 0 && h.At > earlier.At+earlier.Reply.Delay && h.At < earlier.At+time.Duration(wait)*Sec
		}) {
			n++
		}
	}
	return n
}

func TestHostThatCountsAllTogetherCostsOneTrial(t *testing.T) {
	limits := map[string]func() testserver.Limit{
		"bucket":  func() testserver.Limit { return testserver.TokenBucket(10, 10) },
		"slow":    func() testserver.Limit { return testserver.TokenBucket(0.5, 5) },
		"fixed":   func() testserver.Limit { return testserver.FixedWindow(50, 10*Sec) },
		"second":  func() testserver.Limit { return testserver.FixedWindow(20, Sec) },
		"sliding": func() testserver.Limit { return testserver.SlidingWindow(100, time.Minute) },
	}
	credentials := map[string]func(n int) string{
		"signatures": func(n int) string { return fmt.Sprint("Signature ", n) },
		"ten tokens": func(n int) string { return fmt.Sprint("Bearer ", n%10) },
		"one token":  func(int) string { return "Bearer 1" },
		"anonymous":  func(int) string { return "" },
	}
	// Tokens that come again are taken to count apart if their trials are served by luck.
	mostInside := map[string]int{"signatures": 1, "ten tokens": 600}
	for name, limit := range limits {
		for who, credential := range credentials {
			for workers, rtt := range map[int]time.Duration{1: RTT, 4: RTT, 8: 150 * Ms, 32: RTT, 33: 400 * Ms} {
				Play(t, polite.Policy{}, limit().Handler(rtt, true), func(r *Rig) {
					lost, _ := each(r, workers, 600, func(n int) Answer { return r.GetAs(credential(n), Site) })
					if inside := insideRetryAfter(r.Hits()); inside > mostInside[who] || lost > 1 || r.Count(429) > 120 {
						r.Errorf("%s, %s, %d workers: %d inside a Retry-After, %d lost, %d refused, %v", name, who, workers, inside, lost, r.Count(429), r.Now())
					}
				})
			}
		}
	}
}

func TestThrottleHoldsOnlyItsCredential(t *testing.T) {
	for name, sign := range map[string]func(req *http.Request, secret string){
		"Authorization": func(req *http.Request, secret string) { req.Header.Set("Authorization", "Bearer "+secret) },
		"x-api-key":     func(req *http.Request, secret string) { req.Header["x-api-key"] = []string{secret} },
		"query":         func(req *http.Request, secret string) { req.URL.RawQuery = "page=2&api_key=" + secret },
	} {
		throttleA := func(h Hit) Reply {
			if h.Path == "/a" {
				return Status(429, "Retry-After", "600").After(RTT)
			}
			return OK.After(RTT)
		}
		Play(t, polite.Policy{}, throttleA, func(r *Rig) {
			get := func(who string) Answer {
				req := r.Request(r.Context(), "GET", Site+"/"+who, nil)
				sign(req, "secret-of-"+who)
				return r.Do(req)
			}
			r.WantStatus(get("a"), 429)
			r.WantRefusal(get("a"), polite.ErrPaused)
			if lost, end := each(r, 10, 10, func(n int) Answer { return get(fmt.Sprint("b", n)) }); lost > 0 || end != 3*RTT {
				r.Errorf("%s: %d lost by %v; want one trial and then the rest together", name, lost, end)
			}
			r.WantRefusal(get("a"), polite.ErrPaused)

			stats := r.Transport.Stats()
			if b := stats.Buckets; len(b) != 1 || b[0].Credential == "" || time.Until(b[0].PausedUntil) < 9*time.Minute || strings.Contains(fmt.Sprint(stats), "secret") {
				r.Errorf("%s: %+v", name, stats)
			}
			r.Transport.Resume(strings.TrimPrefix(Site, "http://"))
			r.WantStatus(get("a"), 429)
		})
	}
}

func TestCookieIsNoCredential(t *testing.T) {
	Play(t, polite.Policy{}, testserver.Always(Status(429, "Retry-After", "600")), func(r *Rig) {
		for n := range 2 {
			req := r.Request(r.Context(), "GET", Site, nil)
			req.Header.Set("Cookie", fmt.Sprint("session=", n))
			r.Do(req)
		}
		r.WantHits(1)
	})
}

func TestEachCredentialLearnsItsOwnLimit(t *testing.T) {
	for _, rates := range [][]float64{{2, 20}, {10, 10}, {5, 8, 1, 12}} {
		for _, tell := range []bool{true, false} {
			for _, workers := range []int{2, 8} {
				var handlers []testserver.Handler
				for _, rate := range rates {
					handlers = append(handlers, testserver.TokenBucket(rate, 5).Handler(RTT, tell))
				}
				server := func(h Hit) Reply { return handlers[h.Header.Get("Authorization")[0]-'0'](h) }
				// Finding a bare limit of 2 a second or less can take more than the default attempts, with any credential or none.
				Play(t, polite.Policy{Retry: polite.Retry{Attempts: 12}}, server, func(r *Rig) {
					each(r, len(rates), len(rates), func(token int) Answer {
						lost, end := each(r, workers, int(300*rates[token]), func(int) Answer { return r.GetAs(strconv.Itoa(token), Site) })
						if lost > 0 || end > 375*Sec {
							r.Errorf("token %d of %v, Retry-After %t, %d workers: %d lost, and %v for 300 s of work", token, rates, tell, workers, lost, end)
						}
						return Answer{}
					})
				})
			}
		}
	}
}

func TestPauseOfACredentialOutlastsAnUpdate(t *testing.T) {
	for name, p := range map[string]polite.Policy{"group": {Group: "g"}, "split": {SplitBy: ByToken}, "no inference": {InferScope: polite.Off}} {
		Play(t, polite.Policy{}, testserver.Script(Status(429, "Retry-After", "600"), OK), func(r *Rig) {
			r.WantStatus(r.GetAs("a", Site), 429)
			r.WantStatus(r.GetAs("b", Site), 200)
			r.Update(p, nil)
			if r.GetAs("a", Site); len(r.Hits()) != 2 {
				r.Errorf("%s: a request went out inside its Retry-After", name)
			}
		})
	}
}

func TestManyCredentialsAndPathsLeaveMemoryFlat(t *testing.T) {
	calls := 12_000
	if testprog.IsLong() {
		calls = 1_000_000
	}
	for name, request := range map[string]func(n int) (token, path string){
		"credentials": func(n int) (string, string) { return strconv.Itoa(n), "/user" },
		"paths":       func(n int) (string, string) { return "token", fmt.Sprint("/channels/", n, "/messages") },
	} {
		synctest.Test(t, func(t *testing.T) {
			base := BaseFunc(func(req *http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: 200, Body: http.NoBody, Header: http.Header{
					"X-Ratelimit-Remaining": {"4"}, "X-Ratelimit-Reset-After": {"3600"}, "X-Ratelimit-Bucket": {"b"},
				}}, nil
			})
			r := &Rig{T: t, Client: polite.Must(polite.NewTransport(base, polite.Config{})).Client()}
			before, peaks := HeapInUse(), [2]int64{}
			for n := range calls {
				token, path := request(n)
				r.WantStatus(r.GetAs(token, Site+path), 200)
				if n%(calls/20) == 0 {
					peaks[2*n/calls] = max(peaks[2*n/calls], HeapInUse()-before)
				}
			}
			if t.Logf("%s: at most %d bytes in the first half, and %d in the second", name, peaks[0], peaks[1]); max(peaks[0], peaks[1]) > 4<<20 {
				t.Error("want at most 4 MiB")
			}
		})
	}
}
