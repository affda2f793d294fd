package transport_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

func TestStatsEqualWhatTheServerSawUnderLoadAndEviction(t *testing.T) {
	dice := rand.New(rand.NewPCG(7, 8))
	replies := []Reply{OK, OK, OK.With("x"), OK, Status(500), Status(429), {Err: ErrReset, Status: 599}}
	handler := func(h Hit) Reply {
		if h.Host == "7.test" {
			return longPause
		}
		return replies[dice.IntN(len(replies))].After(RTT)
	}
	PlayConfig(t, polite.Config{MaxHosts: 20, Default: polite.Policy{Retry: polite.Retry{Attempts: 2}}}, handler, func(r *Rig) {
		var reader sync.WaitGroup
		reader.Go(func() {
			var last int64
			for range 500 {
				time.Sleep(RTT)
				total := r.Transport.Stats().Total
				if total.Attempts < last {
					r.Errorf("Attempts fell from %d to %d", last, total.Attempts)
				}
				last = total.Attempts
			}
		})
		const calls = 5000
		lost := r.JobOver(50, calls, func(n int) string { return fmt.Sprintf("http://%d.test/%d", n%500, n) })
		reader.Wait()

		seen := map[string]bool{}
		for _, h := range r.Hits() {
			seen[h.Path] = true
		}
		stats, hits := r.Transport.Stats(), len(r.Hits())
		got := stats.Total
		for name, pair := range map[string][2]int64{
			"Calls": {got.Calls, calls}, "Succeeded": {got.Succeeded, int64(r.Count(200))}, "Failed": {got.Failed, int64(lost)},
			"Attempts": {got.Attempts, int64(hits)}, "Retries": {got.Retries, int64(hits - len(seen))},
			"Throttled": {got.Throttled, int64(r.Count(429))}, "Refused": {got.Refused, int64(calls - len(seen))},
			"InFlight": {int64(got.InFlight), 0},
		} {
			if pair[0] != pair[1] {
				r.Errorf("%s = %d, want %d", name, pair[0], pair[1])
			}
		}
		if len(stats.Hosts) > 100 || got.Refused == 0 || got.RecentSuccessRate() != got.SuccessRate() {
			r.Errorf("%d hosts kept, total %+v", len(stats.Hosts), got)
		}
	})
}

func TestStatsShowWhyAHostIsHeldBack(t *testing.T) {
	limited := testserver.TokenBucket(10, 10).Handler(RTT, true)
	handler := func(h Hit) Reply {
		if h.Host == "site.test" {
			return limited(h)
		}
		return map[string]Reply{
			"throttled": longPause, "blocked": Status(403), "down": Status(500), "slow": OK.After(50 * Sec),
			"quota": Status(200, ietf(0, 0, time.Hour)...), "counted": Status(200, ietf(0, 42, time.Hour)...),
		}[h.Host]
	}
	cfg := polite.Config{Hosts: Hosts{
		"site.test": {Rate: 50},
		"blocked":   {Blocked: polite.Blocked{After: 1}},
		"down":      {Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}},
		"slow":      {Concurrency: 2, Group: "lane", SplitBy: ByToken},
	}}
	PlayConfig(t, cfg, handler, func(r *Rig) {
		r.Job(30, 500)
		if h := r.StatsOf("site.test"); h.ConfiguredRate != 50 || h.Rate != h.LearnedRate || h.Rate < 8 || h.Rate > 13 || h.Breaker != "closed" {
			r.Errorf("site.test: %+v", h)
		}
		for _, cause := range []string{"throttled", "blocked", "quota"} {
			r.Get("http://" + cause)
			if h := r.StatsOf(cause); h.PauseCause != cause || time.Until(h.PausedUntil) < 3000*Sec || h.Rate != polite.Off && cause != "blocked" {
				r.Errorf("%s: %+v", cause, h)
			}
		}
		r.Get("http://down")
		if h := r.StatsOf("down"); h.Breaker != "open" || time.Until(h.ProbeAt) != time.Hour || h.QuotaLeft != -1 || h.SuccessRate() != 0 {
			r.Errorf("down: %+v", h)
		}
		r.Get("http://counted")
		if h := r.StatsOf("counted"); h.QuotaLeft != 42 || time.Until(h.QuotaReset) != time.Hour {
			r.Errorf("counted: %+v", h)
		}
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() { r.GetAs("alice", "http://slow") })
		}
		time.Sleep(Sec)
		if h := r.StatsOf("lane"); h.InFlight != 2 || h.Queued != 3 || h.Calls != 5 || h.Attempts != 2 || !h.Group || h.Tenant == "" {
			r.Errorf("lane: %+v", h)
		}
		wg.Wait()
	})
}

func TestStatsSplitWaitsByCauseAndSurviveAnUpdate(t *testing.T) {
	p := polite.Policy{Rate: 0.1, MaxPause: 4 * Sec, Breaker: polite.Breaker{Failures: 1, Cooldown: 3 * Sec, Wait: time.Minute}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return Sec }
	Play(t, p, Script(Status(500), longPause, OK), func(r *Rig) {
		r.Get(Site)
		r.Update(polite.Policy{}, nil)
		want := transport.Waits{Backoff: Sec, Breaker: 2 * Sec, Pause: 4 * Sec, Rate: 13 * Sec}
		if got := r.StatsOf("site.test").Waited; got != want {
			r.Errorf("waited %+v, want %+v", got, want)
		}
	})
}

func TestRecentSuccessRateCoversTheLastMinute(t *testing.T) {
	Play(t, polite.Policy{Retry: Once}, Script(Status(500), OK), func(r *Rig) {
		r.Get(Site)
		time.Sleep(55 * Sec)
		r.Job(1, 3)
		h := r.StatsOf("site.test")
		if h.RecentSuccessRate() != 0.75 || h.Recent[0].Refused != 1 || h.Recent[11].Accepted != 3 {
			r.Errorf("%+v", h.Recent)
		}
		time.Sleep(5 * Sec)
		if h := r.StatsOf("site.test"); h.RecentSuccessRate() != 1 || h.SuccessRate() != 0.75 {
			r.Errorf("%+v", h)
		}
	})
}

// BenchmarkStats reads 100,000 hosts while calls go on, and reports the slowest of those calls.
func BenchmarkStats(b *testing.B) {
	base := BaseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: 200}, nil })
	t := polite.Must(polite.NewTransport(base, polite.Config{}))
	req := httptest.NewRequest("GET", Site, nil)
	for n := range 100_000 {
		req.URL.Host = fmt.Sprintf("host-%d.test", n)
		_, _ = t.RoundTrip(req)
	}
	var slowest time.Duration
	for b.Loop() {
		var wg sync.WaitGroup
		wg.Go(func() { t.Stats() })
		for range 20_000 {
			began := time.Now()
			_, _ = t.RoundTrip(req)
			slowest = max(slowest, time.Since(began))
		}
		wg.Wait()
	}
	b.ReportMetric(slowest.Seconds()*1000, "ms/slowest-call")
}

func TestCallsThatAnUpdateMovesStayInTheStats(t *testing.T) {
	Play(t, polite.Policy{Rate: 0.1}, Always(OK), func(r *Rig) {
		for range 4 {
			defer r.Start(r.Context(), Site)()
		}
		r.Update(polite.Policy{Rate: 0.1, Group: "g"}, nil)
		time.Sleep(Sec)
		if g, total := r.StatsOf("g"), r.Transport.Stats().Total; g.Calls != 3 || total.Queued != 3 || total.Calls != 4 {
			r.Errorf("group %+v, total %+v", g, total)
		}
	})
}

func TestTroubledHostsStayWithinTwoKiB(t *testing.T) {
	const hosts = 2000
	synctest.Test(t, func(t *testing.T) {
		base := BaseFunc(func(req *http.Request) (*http.Response, error) {
			code, _ := strconv.Atoi(req.URL.Path[1:])
			return &http.Response{StatusCode: code}, nil
		})
		before := HeapInUse()
		client := polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{Rate: 50, Retry: Once}}))
		for n := range hosts {
			for _, code := range []int{200, 429, 500} {
				_, _ = client.RoundTrip(httptest.NewRequest("GET", fmt.Sprintf("http://www.host-%d.example.test/%d", n, code), nil))
			}
		}
		used := HeapInUse() - before
		perHost := used / int64(len(client.Stats().Hosts))
		if t.Logf("%d bytes a host", perHost); perHost > 2048 {
			t.Error("want at most 2 KiB")
		}
	})
}
