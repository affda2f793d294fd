package batch_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

// pausedFor has paused.test ask for a pause at the start.
func pausedFor(seconds string) testserver.Handler {
	return func(h Hit) Reply {
		if h.Host == "paused.test" && h.At == 0 {
			return Status(429, "Retry-After", seconds).With("not now")
		}
		return OK
	}
}

func TestPauseBeyondMaxWaitIsSatOutWithoutAWorker(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, pausedFor("300"), func(r *Rig) {
		all := runAll(r, pages(3, "paused.test", "fine.test"), oneWorker)
		wantDoneBy(r, all[3:], 2*Sec)
		r.WantBetween("the retry", arrivals(r, "paused.test")[1], 300*Sec, 301*Sec)
		if all[0].requeues != 1 || all[3].requeues != 0 || all[5].requeues != 0 {
			r.Errorf("want a requeue for the pause, and none for the rate: %+v", all)
		}
	})
}

func TestPauseBeyondPatienceFailsTheHostsRequestsAtOnce(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, pausedFor("601"), func(r *Rig) {
		all := run(r, pages(50, "paused.test"), oneWorker)
		if r.WantStatus(all[0].Answer, 429); all[0].Body != "not now" {
			r.Errorf("the response has lost its body: %+v", all[0])
		}
		for _, out := range all[1:] {
			if e := r.WantRefusal(out.Answer, polite.ErrPaused); !strings.Contains(e.Error(), "patience") {
				r.Fatalf("%q does not name the cure", e)
			}
		}
		r.WantHits(1)
	})
}

func TestOwnRateUsesUpNoPatience(t *testing.T) {
	play(t, polite.Policy{Rate: polite.Per(1, time.Hour)}, pausedFor("5"), func(r *Rig) {
		runAll(r, pages(2, "paused.test"), batch.Options{Patience: time.Minute})
		r.WantHits(3)
	})
}

func TestSpentLimitIsWaitedForWithinPatience(t *testing.T) {
	for window, served := range map[time.Duration]int{5 * time.Minute: 9, time.Hour: 2} {
		play(t, polite.Policy{Limits: []polite.Limit{{Max: 2, Window: window}}}, Always(OK), func(r *Rig) {
			for _, out := range run(r, pages(9, "a.test"), oneWorker)[served:] {
				r.WantRefusal(out.Answer, polite.ErrRateLimited)
			}
			r.WantHits(served)
		})
	}
}

func TestEachAnswerRenewsPatience(t *testing.T) {
	everyOther := func(h Hit) Reply {
		if h.N%2 == 0 {
			return Status(429, "Retry-After", "50")
		}
		return OK
	}
	play(t, polite.Policy{Concurrency: 1}, everyOther, func(r *Rig) {
		runAll(r, pages(20, "a.test"), batch.Options{Patience: time.Minute})
	})
}

func TestHostThatRefusesEverythingIsGivenUpAfterPatience(t *testing.T) {
	for name, c := range map[string]struct {
		policy polite.Policy
		reply  Reply
		hosts  int
	}{
		"throttles":        {polite.Policy{Rate: 1}, Status(429, "Retry-After", "20"), 1},
		"fails":            {polite.Policy{Rate: 1}, Status(500), 1},
		"is down":          {polite.Policy{Rate: 1}, Reply{Err: ErrReset}, 1},
		"lacks robots.txt": {polite.Crawler(BotAgent), Status(500), 1},
		"is a group":       {polite.Policy{Rate: 1, Group: "all"}, Status(429, "Retry-After", "20"), 200},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, c.policy, Always(c.reply), func(r *Rig) {
				run(r, pages(1000/c.hosts, names("h%d.test", c.hosts)...), batch.Options{Patience: 5 * time.Minute, Lookahead: 400})
				r.WantBetween("the run", r.Now(), 4*time.Minute, 330*Sec)
				if n := len(r.Hits()); n > 30 {
					r.Errorf("the host got %d requests", n)
				}
			})
		})
	}
}

func TestOutageWithinPatienceLosesNoRequest(t *testing.T) {
	play(t, polite.Policy{Rate: 5}, Outage(3*Sec, 5*time.Minute), func(r *Rig) {
		runAll(r, pages(100, "a.test"), batch.Options{})
		r.WantBetween("the run", r.Now(), 5*time.Minute, 7*time.Minute)
	})
}

func TestBrokenFolderHoldsUpNoOtherPath(t *testing.T) {
	serve := func(h Hit) Reply {
		if strings.HasPrefix(h.Path, "/broken/") {
			return Status(500)
		}
		return OK
	}
	play(t, polite.Policy{Rate: 10}, serve, func(r *Rig) {
		r.Get("http://a.test/fine")
		all := run(r, pages(50, "a.test/broken", "a.test/fine"), batch.Options{})
		for _, out := range all[50:] {
			r.WantStatus(out.Answer, 200)
		}
		wantDoneBy(r, all[50:], 10*Sec)
		wantDoneBy(r, all[:50], 11*time.Minute)
	})
}

func TestResumeEndsTheWait(t *testing.T) {
	play(t, polite.Policy{}, pausedFor("300"), func(r *Rig) {
		time.AfterFunc(7*Sec, func() { r.Transport.Resume("paused.test") })
		runAll(r, pages(1, "paused.test"), batch.Options{})
		r.WantArrivals(0, 7*Sec)
	})
}

func TestRetriesKeepThePolicysBackoffAndCeilingWithoutAWorker(t *testing.T) {
	serve := func(h Hit) Reply {
		if h.Host == "failing.test" {
			return Status(500).With("sorry")
		}
		return OK
	}
	backoff := func(_, _ time.Duration, attempt int, _ *http.Response) time.Duration { return 10 * Sec << attempt }
	play(t, polite.Policy{Retry: polite.Retry{Attempts: 3, Backoff: backoff}}, serve, func(r *Rig) {
		all := run(r, pages(1, "failing.test", "fine.test"), oneWorker)
		r.WantArrivals(0, 0, 10*Sec, 30*Sec)
		if out := all[0]; out.Status != 500 || out.Body != "sorry" || out.requeues != 2 {
			r.Errorf("got %+v, want the last response", out)
		}
		if s := r.StatsOf("failing.test"); s.Calls != 1 || s.Attempts != 3 || s.Retries != 2 || s.Failed != 1 || s.Refused != 0 || s.Waited.Backoff != 30*Sec {
			r.Errorf("the statistics do not show one call of three attempts: %+v", s)
		}
	})
}

func TestWaitsAreNoRefusalsInEvents(t *testing.T) {
	var done, refused atomic.Int32
	count := func(_ context.Context, e polite.Event) {
		switch e.Kind {
		case polite.EventDone:
			done.Add(1)
		case polite.EventRefused:
			refused.Add(1)
		}
	}
	PlayConfig(t, polite.Config{Default: polite.Policy{Rate: 1}, OnEvent: count}, pausedFor("30"), func(r *Rig) {
		runAll(r, pages(5, "paused.test"), batch.Options{})
		if done.Load() != 5 || refused.Load() != 0 {
			r.Errorf("%d calls ended and %d were refused, want 5 and 0", done.Load(), refused.Load())
		}
	})
}

func TestRefusalFromBeyondTheBatchsReachIsWaitedOut(t *testing.T) {
	passOn := transport.Middleware(func(next http.RoundTripper) http.RoundTripper { return next })
	for name, stack := range map[string]func(*Rig) http.RoundTripper{
		"beneath a Middleware": func(r *Rig) http.RoundTripper {
			return polite.Must(transport.Chain(r.Server, passOn, transport.RateLimit{}))
		},
		"beneath another path": func(r *Rig) http.RoundTripper {
			return BaseFunc(func(req *http.Request) (*http.Response, error) {
				req = req.Clone(req.Context())
				req.URL.Path = "/v2" + req.URL.Path
				return r.Transport.RoundTrip(req)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, polite.Policy{}, pausedFor("300"), func(r *Rig) {
				r.Client.Transport = stack(r)
				r.WantStatus(r.Get("http://paused.test"), 429)
				r.WantRefusal(run(r, pages(1, "paused.test"), batch.Options{Patience: time.Minute})[0].Answer, polite.ErrPaused)
				runAll(r, pages(5, "paused.test"), batch.Options{})
				r.WantBetween("the run", r.Now(), 300*Sec, 301*Sec)
			})
		})
	}
}

func TestRoundTripperOnTopThatRepeatsSendsNothingTwice(t *testing.T) {
	Play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		r.Client.Transport = BaseFunc(func(req *http.Request) (*http.Response, error) {
			if resp, err := r.Transport.RoundTrip(req); err == nil {
				return resp, nil
			}
			return r.Transport.RoundTrip(req)
		})
		runAll(r, pages(3, "a.test"), batch.Options{})
		r.WantArrivals(0, Sec, 2*Sec)
	})
}
