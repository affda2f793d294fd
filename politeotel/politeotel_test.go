package politeotel_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/politeotel"
)

func TestCountsEqualWhatTheServerSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 300
		replies := []testserver.Reply{{Status: 429}, {Status: 503}, {Status: 404}, {Err: errors.New("reset")}, {Status: 200}, {Status: 200}, {Status: 200}}
		server := testserver.New(func(h testserver.Hit) testserver.Reply { return replies[h.N%len(replies)].After(time.Millisecond) })
		r := newRig(t, polite.Config{}, 2)
		rt := r.polite(server)
		var wg sync.WaitGroup
		for i := range calls {
			wg.Go(func() { r.send(rt, "GET", fmt.Sprintf("http://h%d.test/%d", i%5, i)) })
		}
		wg.Wait()

		hits, statuses, paths := server.Hits(), map[int]int{}, map[string]bool{}
		for _, h := range hits {
			if h.Reply.Err != nil {
				h.Reply.Status = 0
			}
			statuses[h.Reply.Status]++
			paths[h.Path] = true
		}
		r.wantCount("polite.attempt.duration", "", len(hits))
		r.wantCount("polite.attempt.duration", "error.type=error", statuses[0])
		for _, code := range []int{200, 404, 429, 503} {
			r.wantCount("polite.attempt.duration", fmt.Sprint("status_code=", code), statuses[code])
		}
		r.wantCount("polite.retries", "", len(hits)-len(paths))
		r.wantCount("polite.call.duration", "", calls)
		r.wantCount("polite.call.duration", "polite.cause=", calls-statuses[200]-statuses[404])
	})
}

func TestARetriedCallInFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backoff := func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 2 * time.Second }
		r := newRig(t, polite.Config{Default: polite.Policy{Rate: 0.125, Retry: polite.Retry{Backoff: backoff}}}, 0)
		server := testserver.New(testserver.Script(testserver.Status(500).After(time.Second), testserver.Status(200).After(time.Second/2)))
		r.send(r.polite(server), "GET", "https://Site.test:8443/p")

		const (
			host = "server.address=site.test,server.port=8443"
			bad  = "error.type=500,http.request.method=GET,http.response.status_code=500,polite.cause=status,"
			good = "http.request.method=GET,http.response.status_code=200,"
			last = "http.request.method=GET,http.request.resend_count=1,http.response.status_code=200,"
		)
		r.wantSeries("polite.attempt.duration", point{bad + host, 1, 1}, point{good + host, 1, 0.5})
		r.wantSeries("polite.call.duration", point{good + host, 1, 8.5})
		r.wantSeries("polite.retries", point{good + host, 1, 0})
		r.wantSeries("polite.retry.delay", point{bad + host, 1, 2})
		r.wantSeries("polite.wait.duration", point{"polite.cause=rate," + host, 1, 5})
		want := []string{
			"polite.attempt " + bad + "polite.elapsed=1," + host,
			"polite.retry " + bad + "polite.wait=2," + host,
			"polite.wait polite.cause=rate,polite.wait=5," + host,
			"polite.attempt " + last + "polite.elapsed=0.5,polite.wait=7," + host,
			"polite.done " + last + "polite.elapsed=8.5," + host,
		}
		if got := events(r.spans.Ended()[0]); !slices.Equal(got, want) {
			t.Errorf("span events:\n got %q\nwant %q", got, want)
		}
	})
}

func TestPausesBansBreakersAndRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, polite.Config{
			Default: polite.Policy{Retry: polite.Retry{Attempts: 1}, Breaker: polite.Breaker{Failures: 1, Wait: polite.Off}},
			Hosts:   map[string]polite.Policy{"b.test": {Blocked: polite.Blocked{After: 1}}},
		}, 0)
		replies := map[string]testserver.Reply{"a.test": testserver.Status(429, "Retry-After", "600"), "b.test": {Status: 403}, "c.test": {Status: 500}}
		rt := r.polite(testserver.New(func(h testserver.Hit) testserver.Reply { return replies[h.Host] }))
		for host := range replies {
			r.send(rt, "GET", "http://"+host)
			r.send(rt, "GET", "http://"+host)
		}
		r.wantSeries("polite.pause.duration",
			point{"polite.cause=blocked,server.address=b.test", 1, 3600}, point{"polite.cause=throttled,server.address=a.test", 1, 600})
		r.wantCount("polite.events", "polite.event=breaker_open,server.address=c.test", 1)
		for _, cause := range []string{"pause", "blocked", "breaker"} {
			r.wantCount("polite.events", "polite.cause="+cause+",polite.event=refused", 1)
		}
		r.wantCount("polite.call.duration", "error.type=refused", 3)
	})
}

func TestLearnedRateIsKeptOnlyForNamedHosts(t *testing.T) {
	r := newRig(t, polite.Config{}, 1)
	r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventLearned, Host: "[::1]:81", Rate: 4})
	r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventLearned, Host: "late.test", Rate: 9})
	r.wantSeries("polite.learned_rate", point{"server.address=::1,server.port=81", 0, 4})
	r.wantCount("polite.events", "polite.event=learned", 2)
}

func TestOtelhttpAboveAndBelow(t *testing.T) {
	for _, tc := range []struct {
		name         string
		above, below bool
		requests     int    // that otelhttp sees
		span         string // that gets our events
	}{
		{"above", true, false, 1, "GET"},
		{"below", false, true, 3, "job"},
		{"both", true, true, 4, "GET"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, polite.Config{}, 0)
				var rt http.RoundTripper = testserver.New(testserver.Script(testserver.Status(500), testserver.Status(502), testserver.Status(200)))
				if tc.below {
					rt = r.otelhttp(rt)
				}
				if rt = r.polite(rt); tc.above {
					rt = r.otelhttp(rt)
				}
				r.send(rt, "GET", "http://site.test/")

				r.wantCount("http.client.request.duration", "", tc.requests)
				r.wantCount("polite.attempt.duration", "", 3)
				r.wantCount("polite.call.duration", "", 1)
				var got []string
				for _, span := range r.spans.Ended() {
					if n := len(span.Events()); n > 0 {
						got = append(got, fmt.Sprint(span.Name(), " ", n))
					}
				}
				// Three attempts, two retries and the end.
				if want := tc.span + " 6"; len(got) != 1 || got[0] != want {
					t.Errorf("spans with events: %q, want only %q", got, want)
				}
				if n := len(r.spans.Ended()); n != tc.requests+1 {
					t.Errorf("%d spans, want the job and otelhttp's %d", n, tc.requests)
				}
			})
		})
	}
}

func TestOwnOnEventRunsFirst(t *testing.T) {
	var r *rig
	var got []polite.EventKind
	r = newRig(t, polite.Config{OnEvent: func(_ context.Context, e polite.Event) {
		got = append(got, e.Kind)
		r.wantCount("polite.call.duration", "", 0)
	}}, 0)
	r.send(r.polite(testserver.New(testserver.Always(testserver.Reply{}))), "GET", "http://site.test/")
	if want := []polite.EventKind{polite.EventAttempt, polite.EventDone}; !slices.Equal(got, want) {
		t.Errorf("own hook got %v, want %v", got, want)
	}
	r.wantCount("polite.call.duration", "", 1)
}

func TestHostsAndPortsStayBounded(t *testing.T) {
	hosts, workers := 50_000, 4
	if testprog.IsLong() {
		hosts = 1_000_000
	}
	r := newRig(t, polite.Config{}, 0)
	var wg sync.WaitGroup
	for w := range workers {
		wg.Go(func() {
			for i := w; i < hosts; i += workers {
				r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventWait, Host: fmt.Sprintf("h%d.test:%d", i/1000, 1000+i%1000)})
			}
		})
	}
	wg.Wait()
	if n := len(r.collect()["polite.wait.duration"]); n != 101 {
		t.Fatalf("%d series, want 100 and _OTHER", n)
	}
	r.wantCount("polite.wait.duration", "server.address=_OTHER", hosts-100)
}

func TestOddHostsMethodsAndStatusesShareASeries(t *testing.T) {
	r := newRig(t, polite.Config{Default: polite.Policy{Retry: polite.Retry{Attempts: 1}}}, 0)
	rt := r.polite(testserver.New(func(h testserver.Hit) testserver.Reply { return testserver.Status(600 + h.N) }))
	for i := range 3 {
		r.send(rt, fmt.Sprint("VERB", i), "http://"+strings.Repeat("a", 300+i))
	}
	got := r.collect()["polite.attempt.duration"]
	if want := "error.type=_OTHER,http.request.method=_OTHER,server.address=_OTHER"; len(got) != 1 || got[0].attrs != want {
		t.Errorf("got %v, want one series %s", got, want)
	}
	r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventWait, Host: "\xff.test"})
	r.wantCount("polite.wait.duration", "server.address=_OTHER", 1)
}

func TestNewKindsAndCausesAreRecorded(t *testing.T) {
	r := newRig(t, polite.Config{}, 0)
	ctx, span := r.tracers.Tracer("test").Start(t.Context(), "job")
	r.cfg.OnEvent(ctx, polite.Event{Kind: 99, Host: "a.test"})
	r.cfg.OnEvent(ctx, polite.Event{Kind: polite.EventWait, Host: "a.test", Cause: "novel", Wait: time.Second})
	span.End()
	r.wantSeries("polite.events", point{"polite.event=EventKind(99),server.address=a.test", 1, 0})
	r.wantSeries("polite.wait.duration", point{"polite.cause=novel,server.address=a.test", 1, 1})
	if got := events(r.spans.Ended()[0]); len(got) != 2 {
		t.Errorf("span events: %q, want both", got)
	}
}

func TestNoSecretIsRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const url = "https://SECRETuser:SECRETpass@site.test/SECRETpath?key=SECRETquery#SECRETfragment"
		r := newRig(t, polite.Config{Default: polite.Policy{SplitBy: []string{"Authorization"}}}, 0)
		server := testserver.New(testserver.Script(
			testserver.Status(429, "Retry-After", "1", "Set-Cookie", "SECRETcookie").With("SECRETbody"),
			testserver.Reply{Err: errors.New("cannot get " + url + " with SECRETtoken")}))
		r.send(r.polite(server), "GET", url, "Authorization", "Bearer SECRETtoken")
		span := r.spans.Ended()[0]
		all := fmt.Sprint(r.collect(), events(span), span.Attributes(), span.Status())
		if strings.Contains(strings.ToUpper(all), "SECRET") || !strings.Contains(all, "polite.done error.type=error") {
			t.Errorf("want a failed call and no secret, got %s", all)
		}
	})
}

func TestTheDefaultProviderIsTheGlobalOne(t *testing.T) {
	r := newRig(t, polite.Config{}, 0)
	otel.SetMeterProvider(r.meters)
	polite.Must(politeotel.Instrument(polite.Config{}, politeotel.Options{})).OnEvent(t.Context(), polite.Event{Kind: polite.EventDone})
	r.wantCount("polite.call.duration", "", 1)
}

func TestMaxHostsCannotBeOff(t *testing.T) {
	_, err := politeotel.Instrument(polite.Config{}, politeotel.Options{MaxHosts: polite.Off})
	if err == nil || !strings.Contains(err.Error(), "MaxHosts") {
		t.Errorf("got %v, want an error that names MaxHosts", err)
	}
}

func TestOnlyTheAPIIsImported(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for dep := range strings.Lines(string(out)) {
		if strings.Contains(dep, "otel/sdk") || strings.Contains(dep, "otel/exporters") || strings.Contains(dep, "opentelemetry.io/contrib") {
			t.Errorf("depends on %s", dep)
		}
	}
}

func TestOnlyTheLimitLastLearnedHasASeries(t *testing.T) {
	r := newRig(t, polite.Config{}, 0)
	r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventLearned, Host: "a.test", Rate: 4})
	r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventLearned, Host: "b.test", Concurrency: 2})
	r.wantSeries("polite.learned_rate", point{"server.address=a.test", 0, 4})
	r.wantSeries("polite.learned_concurrency", point{"server.address=b.test", 0, 2})

	ctx, span := r.tracers.Tracer("test").Start(t.Context(), "job")
	r.cfg.OnEvent(ctx, polite.Event{Kind: polite.EventLearned, Host: "a.test", Concurrency: 5})
	span.End()
	r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventLearned, Host: "b.test", Rate: 7})
	r.wantSeries("polite.learned_rate", point{"server.address=b.test", 0, 7})
	r.wantSeries("polite.learned_concurrency", point{"server.address=a.test", 0, 5})
	if got := events(r.spans.Ended()[0]); len(got) != 1 || got[0] != "polite.learned polite.concurrency=5,server.address=a.test" {
		t.Errorf("the span has %q", got)
	}
}
