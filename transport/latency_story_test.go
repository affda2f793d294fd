package transport_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// playApart plays a story whose failure does not end the test.
func playApart(t *testing.T, p polite.Policy, h testserver.Handler, story func(*Rig)) {
	t.Helper()
	t.Run("", func(t *testing.T) { Play(t, p, h, story) })
}

func TestCrawlerKeepsThePagesOfAOneWorkerSite(t *testing.T) {
	for _, page := range []time.Duration{8 * Sec, 12 * Sec, 20 * Sec} {
		for _, s := range workSpreads[:2] {
			p := polite.Crawler("testbot/1.0")
			p.Robots = polite.Off
			playApart(t, p, testserver.Pool(1, s.of(page, 1)), func(r *Rig) {
				lost := r.Job(16, 200)
				r.Logf("%s, %v a page: lost %d, %d requests, %v", s.name, page, lost, len(r.Hits()), r.Now())
				if lost > 2 {
					r.Errorf("%s, %v a page: lost %d of 200", s.name, page, lost)
				}
			})
		}
	}
}

func TestLongPollsDoNotFillALearnedConcurrency(t *testing.T) {
	pool, learned := testserver.Pool(1, func() time.Duration { return 100 * Ms }), 0
	p := autoConcurrency
	Play(t, p, func(h Hit) Reply {
		if h.Path == "/poll" {
			return OK.After(25 * Sec)
		}
		return pool(h)
	}, func(r *Rig) {
		r.Job(16, 500)
		for _, s := range r.Transport.Stats().Hosts {
			learned = s.LearnedConcurrency
		}
		if learned < 1 || learned > 2 {
			r.Fatalf("learned a concurrency of %d", learned)
		}
		for range 3 {
			defer r.Start(r.Context(), Site+"/poll")()
		}
		began := r.Now()
		r.Job(4, 50)
		r.WantBetween("50 calls behind long polls", r.Now()-began, 5*Sec, 8*Sec)
	})
}

// offer makes POST calls at a fixed interval, each with a deadline, and returns how they ended.
func offer(r *Rig, calls int, every, within time.Duration) []Answer {
	answers := make([]Answer, calls)
	var wg sync.WaitGroup
	for i := range answers {
		wg.Go(func() {
			ctx, cancel := context.WithTimeout(r.Context(), within)
			defer cancel()
			answers[i] = r.Do(r.Request(ctx, http.MethodPost, Site, nil))
		})
		time.Sleep(every)
	}
	wg.Wait()
	return answers
}

func TestOverloadSpendsCapacityOnCallsThatFinish(t *testing.T) {
	const typical, within = 1500 * Ms, 5 * Sec
	for _, c := range []struct {
		policy         polite.Policy
		spread         spread
		workers, calls int
		within         time.Duration
	}{
		{polite.Policy{Concurrency: 1}, workSpreads[0], 1, 100, within},
		{polite.Policy{Concurrency: 1}, workSpreads[1], 1, 600, within},
		{polite.Policy{Concurrency: 4}, workSpreads[2], 4, 4000, 3 * within},
		{autoConcurrency, workSpreads[0], 4, 4000, within},
		{autoConcurrency, workSpreads[1], 4, 4000, 3 * within},
	} {
		var useful, latest time.Duration
		work := c.spread.of(typical, 1)
		pool := testserver.Pool(c.workers, func() time.Duration {
			latest = work()
			return latest
		})
		var works []time.Duration
		server := testserver.Handler(func(h Hit) Reply {
			reply := pool(h)
			if c.policy.Concurrency > 0 { // this server drops what the client has given up
				reply.Delay = latest
			}
			works = append(works, latest)
			return reply.With(latest.String())
		})
		playApart(t, c.policy, server, func(r *Rig) {
			finished := 0
			for _, a := range offer(r, c.calls, typical/time.Duration(3*c.workers), c.within) {
				if d, err := time.ParseDuration(a.Body); err == nil {
					useful, finished = useful+d, finished+1
				}
			}
			share := float64(useful) / float64(r.Now()) / float64(c.workers)
			r.Logf("%s, %d workers: %d sent, %d finished, %.2f of capacity", c.spread.name, c.workers, len(works), finished, share)
			if share < 0.8 {
				r.Errorf("%s, %d workers: %.2f of capacity went to calls that finished", c.spread.name, c.workers, share)
			}
		})
	}
}

func TestOnlyAQueuedCallIsRefusedForLackOfTime(t *testing.T) {
	latency := 2 * Sec
	Play(t, polite.Policy{Concurrency: 1}, func(Hit) Reply { return OK.After(latency) }, func(r *Rig) {
		r.Job(2, 6)
		ahead := r.Start(r.Context(), Site)
		a := r.GetWithin(3 * Sec)
		err := r.WantError(a, context.DeadlineExceeded)
		if a.Elapsed != Sec || !err.RetryAt.After(time.Now()) || !strings.Contains(err.Error(), "than the host has been taking") {
			r.Errorf("after %v, with RetryAt %v: %v", a.Elapsed, err.RetryAt, err)
		}
		ahead()
		r.WantHits(7)

		latency = 100 * Ms
		r.WantStatus(r.GetWithin(Sec), http.StatusOK)
		defer r.Start(r.Context(), Site)()
		r.WantStatus(r.GetWithin(Sec), http.StatusOK)
	})
}

func TestSlowURLsDoNotCostAFastCallItsTurn(t *testing.T) {
	Play(t, polite.Policy{Concurrency: 1}, func(h Hit) Reply {
		if h.N%4 == 0 {
			return OK.After(10 * Ms)
		}
		return OK.After(2 * Sec)
	}, func(r *Rig) {
		r.Job(2, 42)
		defer r.Start(r.Context(), Site)()
		r.WantStatus(r.GetWithin(2*Sec+50*Ms), http.StatusOK)
	})
}
