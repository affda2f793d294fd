package batch_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// as gives the requests a credential, unless that is empty.
func as(credential string, list []*http.Request) []*http.Request {
	for _, req := range list {
		if credential != "" {
			req.Header.Set("Authorization", credential)
		}
	}
	return list
}

func who(h Hit) string { return h.Header.Get("Authorization") }

// byQuotas allows each credential 10 requests a minute under /search, and 1,000 elsewhere.
func byQuotas() testserver.Handler {
	used := map[string]int{}
	return func(h Hit) Reply {
		if h.N == 1 { // a story is played twice
			clear(used)
		}
		bucket, limit, status := "core", 1000, http.StatusOK
		if strings.HasPrefix(h.Path, "/search/") {
			bucket, limit = "search", 10
		}
		key := fmt.Sprint(who(h), bucket, int(h.At/time.Minute))
		if used[key]++; used[key] > limit {
			status = http.StatusTooManyRequests
		}
		return Status(status, "X-RateLimit-Limit", strconv.Itoa(limit), "X-RateLimit-Remaining", strconv.Itoa(max(limit-used[key], 0)),
			"X-RateLimit-Resource", bucket, "X-RateLimit-Reset-After", fmt.Sprint((time.Minute - h.At%time.Minute).Seconds())).After(RTT)
	}

}

func TestPausedCredentialHoldsNoOther(t *testing.T) {
	serve := func(h Hit) Reply {
		if who(h) == "ann" && h.At < 300*Sec {
			return Status(429, "Retry-After", "300").After(RTT)
		}
		return OK.After(RTT)
	}
	for _, p := range []polite.Policy{{}, {Rate: 10}, {Concurrency: 1}} {
		play(t, p, serve, func(r *Rig) {
			all := runAll(r, slices.Concat(as("ann", pages(20, "a.test")), as("bob", pages(20, "a.test"))), oneWorker)
			wantDoneBy(r, all[20:], 3*Sec)
			r.WantHits(41)
		})
	}
}

func TestSpentQuotaHoldsNoOtherCredential(t *testing.T) {
	play(t, polite.Policy{Rate: 20}, byQuotas(), func(r *Rig) {
		var list []*http.Request
		for _, credential := range names("token %d", 5) {
			list = append(list, as(credential, pages(30, "a.test/search"))...)
		}
		wantDoneBy(r, runAll(r, list, batch.Options{Workers: 3}), 130*Sec)
		r.WantHits(len(list))
	})
}

func TestSpentBucketHoldsNoOther(t *testing.T) {
	for _, credential := range []string{"ann", ""} {
		play(t, polite.Policy{Rate: 20}, byQuotas(), func(r *Rig) {
			list := as(credential, slices.Concat(pages(2, "a.test/repos"), pages(30, "a.test/search"), pages(50, "a.test/repos")))
			all := runAll(r, list, oneWorker)
			wantDoneBy(r, all[32:], 5*Sec)
			wantDoneBy(r, all, 125*Sec)
			r.WantHits(len(list))
		})
	}
}

func TestAnswersToOneCredentialRenewNoPatienceForAnother(t *testing.T) {
	serve := func(h Hit) Reply {
		if who(h) == "ann" {
			return Status(429, "Retry-After", "20")
		}
		return OK
	}
	play(t, polite.Policy{Rate: 1}, serve, func(r *Rig) {
		all := run(r, slices.Concat(as("ann", pages(50, "a.test")), as("bob", pages(300, "a.test"))), batch.Options{Patience: time.Minute})
		wantDoneBy(r, all[:50], 90*Sec)
		for _, out := range all[50:] {
			r.WantStatus(out.Answer, 200)
		}
	})
}

func TestOneCredentialUsesUpNoPatienceOfAnother(t *testing.T) {
	serve := func(h Hit) Reply {
		switch {
		case who(h) == "ann" && h.At == 0:
			return Status(429, "Retry-After", "500")
		case who(h) == "bob" && h.At == 400*Sec:
			return Status(429, "Retry-After", "300")
		}
		return OK
	}
	play(t, polite.Policy{Rate: 1}, serve, func(r *Rig) {
		list := func(yield func(*http.Request) bool) {
			yield(as("ann", pages(1, "a.test"))[0])
			yield(as("bob", pages(1, "a.test"))[0]) // shows that the host counts them apart
			time.Sleep(400 * Sec)
			yield(as("bob", pages(1, "a.test"))[0])
		}
		err := batch.Run(r.Context(), r.Client, list, func(res *batch.Result) error {
			if res.Err != nil || res.Response.StatusCode != http.StatusOK {
				return fmt.Errorf("%s was given up at %v", res.Request.Header.Get("Authorization"), r.Now())
			}
			return nil
		}, batch.Options{})
		if err != nil {
			r.Error(err)
		}
	})
}

func TestHostThatCountsCredentialsTogetherHoldsAll(t *testing.T) {
	serve := func(h Hit) Reply {
		if h.At < 300*Sec {
			return Status(429, "Retry-After", strconv.Itoa(int((301*Sec-h.At)/Sec))).After(RTT)
		}
		return OK.After(RTT)
	}
	play(t, polite.Policy{Rate: 10}, serve, func(r *Rig) {
		var list []*http.Request
		for _, credential := range names("token %d", 20) {
			list = append(list, as(credential, pages(5, "a.test"))...)
		}
		wantDoneBy(r, runAll(r, list, batch.Options{}), 6*time.Minute)
		if n := r.Count(429); n > 2 {
			r.Errorf("%d requests were refused, want the first and one trial", n)
		}
	})
}

func TestWaitForACredentialAndARateTakesFewTurns(t *testing.T) {
	Play(t, polite.Policy{Rate: 1}, byQuotas(), func(r *Rig) {
		turns := 0
		r.Client.Transport = BaseFunc(func(req *http.Request) (*http.Response, error) {
			turns++
			return r.Transport.RoundTrip(req)
		})
		list := slices.Concat(as("ann", pages(500, "a.test/search")), as("bob", pages(500, "a.test/search")))
		runAll(r, list, oneWorker)
		if turns > 8*len(list) {
			r.Errorf("%d requests took %d turns", len(list), turns)
		}
	})
}

func TestRequestsUnderAQuotaKeepTheListsOrder(t *testing.T) {
	Play(t, polite.Policy{Concurrency: 1}, byQuotas(), func(r *Rig) {
		runAll(r, as("ann", pages(2, "a.test/search")), oneWorker) // the bucket is no guess after these
		list := as("ann", pages(200, "a.test/search"))
		runAll(r, list, batch.Options{Lookahead: 10})
		for i, h := range r.Hits()[2:] {
			if h.Path != list[i].URL.Path {
				r.Fatalf("%s was sent in the place of %s", h.Path, list[i].URL.Path)
			}
		}
	})
}

func TestWaitBehindAnotherRequestIsNoRequeue(t *testing.T) {
	play(t, polite.Policy{}, byQuotas(), func(r *Rig) {
		requeues := 0
		for _, out := range runAll(r, slices.Concat(as("ann", pages(50, "a.test/search")), as("bob", pages(2000, "a.test/repos"))), batch.Options{Workers: 8}) {
			requeues += out.requeues
		}
		if requeues > 100 {
			r.Errorf("%d requeues for 5 pauses", requeues)
		}
	})
}
