package polite_test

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
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

func (r *rig) statsOf(host string) polite.HostStats {
	r.Helper()
	for _, h := range r.transport.Stats().Hosts {
		if h.Host == host {
			return h
		}
	}
	r.Fatalf("no stats for %s", host)
	return polite.HostStats{}
}

func TestStatsEqualWhatTheServerSawUnderLoadAndEviction(t *testing.T) {
	dice := rand.New(rand.NewPCG(7, 8))
	replies := []reply{ok, ok, ok.With("x"), ok, status(500), status(429), {Err: errReset, Status: 599}}
	handler := func(h hit) reply {
		if h.Host == "7.test" {
			return longPause
		}
		return replies[dice.IntN(len(replies))].After(rtt)
	}
	playConfig(t, polite.Config{MaxHosts: 20, Default: polite.Policy{Retry: polite.Retry{Attempts: 2}}}, handler, func(r *rig) {
		var reader sync.WaitGroup
		reader.Go(func() {
			var last int64
			for range 500 {
				time.Sleep(rtt)
				total := r.transport.Stats().Total
				if total.Attempts < last {
					r.Errorf("Attempts fell from %d to %d", last, total.Attempts)
				}
				last = total.Attempts
			}
		})
		const calls = 5000
		lost := r.jobOver(50, calls, func(n int) string { return fmt.Sprintf("http://%d.test/%d", n%500, n) })
		reader.Wait()

		seen := map[string]bool{}
		for _, h := range r.Hits() {
			seen[h.Path] = true
		}
		stats, hits := r.transport.Stats(), len(r.Hits())
		got := stats.Total
		for name, pair := range map[string][2]int64{
			"Calls": {got.Calls, calls}, "Succeeded": {got.Succeeded, int64(r.count(200))}, "Failed": {got.Failed, int64(lost)},
			"Attempts": {got.Attempts, int64(hits)}, "Retries": {got.Retries, int64(hits - len(seen))},
			"Throttled": {got.Throttled, int64(r.count(429))}, "Refused": {got.Refused, int64(calls - len(seen))},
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
	limited := testserver.TokenBucket(10, 10).Handler(rtt, true)
	handler := func(h hit) reply {
		if h.Host == "site.test" {
			return limited(h)
		}
		return map[string]reply{
			"throttled": longPause, "blocked": status(403), "down": status(500), "slow": ok.After(50 * sec),
			"quota": status(200, ietf(0, 0, time.Hour)...), "counted": status(200, ietf(0, 42, time.Hour)...),
		}[h.Host]
	}
	cfg := polite.Config{Hosts: hosts{
		"site.test": {Rate: 50},
		"blocked":   {Blocked: polite.Blocked{After: 1}},
		"down":      {Breaker: polite.Breaker{Failures: 1, Cooldown: time.Hour}},
		"slow":      {Concurrency: 2, Group: "lane", SplitBy: byToken},
	}}
	playConfig(t, cfg, handler, func(r *rig) {
		r.job(30, 500)
		if h := r.statsOf("site.test"); h.ConfiguredRate != 50 || h.Rate != h.LearnedRate || h.Rate < 8 || h.Rate > 13 || h.Breaker != "closed" {
			r.Errorf("site.test: %+v", h)
		}
		for _, cause := range []string{"throttled", "blocked", "quota"} {
			r.get("http://" + cause)
			if h := r.statsOf(cause); h.PauseCause != cause || time.Until(h.PausedUntil) < 3000*sec || h.Rate != polite.Off && cause != "blocked" {
				r.Errorf("%s: %+v", cause, h)
			}
		}
		r.get("http://down")
		if h := r.statsOf("down"); h.Breaker != "open" || time.Until(h.ProbeAt) != time.Hour || h.QuotaLeft != -1 || h.SuccessRate() != 0 {
			r.Errorf("down: %+v", h)
		}
		r.get("http://counted")
		if h := r.statsOf("counted"); h.QuotaLeft != 42 || time.Until(h.QuotaReset) != time.Hour {
			r.Errorf("counted: %+v", h)
		}
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() { r.getAs("alice", "http://slow") })
		}
		time.Sleep(sec)
		if h := r.statsOf("lane"); h.InFlight != 2 || h.Queued != 3 || h.Calls != 5 || h.Attempts != 2 || !h.Group || h.Tenant == "" {
			r.Errorf("lane: %+v", h)
		}
		wg.Wait()
	})
}

func TestStatsSplitWaitsByCauseAndSurviveAnUpdate(t *testing.T) {
	p := polite.Policy{Rate: 0.1, MaxPause: 4 * sec, Breaker: polite.Breaker{Failures: 1, Cooldown: 3 * sec, Wait: time.Minute}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return sec }
	play(t, p, script(status(500), longPause, ok), func(r *rig) {
		r.get(site)
		r.update(polite.Policy{}, nil)
		want := transport.Waits{Backoff: sec, Breaker: 2 * sec, Pause: 4 * sec, Rate: 13 * sec}
		if got := r.statsOf("site.test").Waited; got != want {
			r.Errorf("waited %+v, want %+v", got, want)
		}
	})
}

func TestRecentSuccessRateCoversTheLastMinute(t *testing.T) {
	play(t, polite.Policy{Retry: once}, script(status(500), ok), func(r *rig) {
		r.get(site)
		time.Sleep(55 * sec)
		r.job(1, 3)
		h := r.statsOf("site.test")
		if h.RecentSuccessRate() != 0.75 || h.Recent[0].Refused != 1 || h.Recent[11].Accepted != 3 {
			r.Errorf("%+v", h.Recent)
		}
		time.Sleep(5 * sec)
		if h := r.statsOf("site.test"); h.RecentSuccessRate() != 1 || h.SuccessRate() != 0.75 {
			r.Errorf("%+v", h)
		}
	})
}

// BenchmarkStats reads 100,000 hosts while calls go on, and reports the slowest of those calls.
func BenchmarkStats(b *testing.B) {
	base := baseFunc(func(*http.Request) (*http.Response, error) { return &http.Response{StatusCode: 200}, nil })
	t := polite.Must(polite.NewTransport(base, polite.Config{}))
	req := httptest.NewRequest("GET", site, nil)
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
	play(t, polite.Policy{Rate: 0.1}, always(ok), func(r *rig) {
		for range 4 {
			defer r.start(r.Context(), site)()
		}
		r.update(polite.Policy{Rate: 0.1, Group: "g"}, nil)
		time.Sleep(sec)
		if g, total := r.statsOf("g"), r.transport.Stats().Total; g.Calls != 3 || total.Queued != 3 || total.Calls != 4 {
			r.Errorf("group %+v, total %+v", g, total)
		}
	})
}

func TestTroubledHostsStayWithinTwoKiB(t *testing.T) {
	const hosts = 2000
	synctest.Test(t, func(t *testing.T) {
		base := baseFunc(func(req *http.Request) (*http.Response, error) {
			code, _ := strconv.Atoi(req.URL.Path[1:])
			return &http.Response{StatusCode: code}, nil
		})
		before := heapInUse()
		client := polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{Rate: 50, Retry: once}}))
		for n := range hosts {
			for _, code := range []int{200, 429, 500} {
				_, _ = client.RoundTrip(httptest.NewRequest("GET", fmt.Sprintf("http://www.host-%d.example.test/%d", n, code), nil))
			}
		}
		used := heapInUse() - before
		perHost := used / int64(len(client.Stats().Hosts))
		if t.Logf("%d bytes a host", perHost); perHost > 2048 {
			t.Error("want at most 2 KiB")
		}
	})
}
