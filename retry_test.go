package polite_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

func TestWhatIsRetried(t *testing.T) {
	tests := []struct {
		reply     reply
		get, post bool
	}{
		{status(400), false, false},
		{status(403), false, false},
		{status(404, "Retry-After", "1"), false, false},
		{status(501), false, false},
		{status(505), false, false},
		{status(511), false, false},
		{status(999), false, false},
		{status(408), true, true},
		{status(425), true, true},
		{status(429), true, true},
		{status(403, "Retry-After", "1"), true, true},
		{status(500), true, false},
		{status(503, "Retry-After", "1"), true, false},
		{status(500, "X-Should-Retry", "false"), false, false},
		{status(429, "Stripe-Should-Retry", "false"), false, false},
		{status(409, "X-Should-Retry", "true"), true, false},
		{reply{Err: errReset}, true, false},
		{reply{Delay: time.Hour}, true, false},
		{reply{Err: &net.OpError{Op: "dial", Err: errReset}}, true, true},
		{reply{Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsTemporary: true}}}, true, true},
		{reply{Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}}, false, false},
		{reply{Err: fmt.Errorf("signing: %w", &tls.CertificateVerificationError{Err: errReset})}, false, false},
		{reply{Err: errors.New(`unsupported protocol scheme "gopher"`)}, false, false},
		{reply{Err: errors.New(`net/http: invalid header field name "a b"`)}, false, false},
	}
	for _, tt := range tests {
		for method, want := range map[string]bool{"GET": tt.get, "PUT": tt.get, "POST": tt.post, "POST with a key": tt.get, "POST overridden": tt.get} {
			play(t, polite.Policy{}, script(tt.reply, ok), func(r *rig) {
				ctx := polite.WithOverride(r.Context(), polite.Override{Idempotent: method == "POST overridden"})
				req := r.request(ctx, strings.Fields(method)[0], site, strings.NewReader("payload"))
				if method == "POST with a key" {
					req.Header.Set("Idempotency-Key", "k")
				}
				r.do(req)
				hits := r.Hits()
				if got := len(hits) == 2; got != want || hits[len(hits)-1].Body != "payload" {
					r.Errorf("%s answered %+v: the server saw %+v; want retried = %v", method, tt.reply, hits, want)
				}
			})
		}
	}
}

func TestBodyWithoutGetBodyIsSentOnce(t *testing.T) {
	for _, getBody := range []func() (io.ReadCloser, error){nil, func() (io.ReadCloser, error) { return nil, errReset }} {
		play(t, polite.Policy{}, always(status(429).With("slow")), func(r *rig) {
			req := r.request(r.Context(), "PUT", site, strings.NewReader("x"))
			req.GetBody = getBody
			if a := r.do(req); a.status != 429 || a.body != "slow" {
				r.Fatalf("got %+v", a)
			}
			r.wantHits(1)
		})
	}
}

func TestBackoffIsFullJitterUnderAGrowingCeiling(t *testing.T) {
	p := polite.Policy{Retry: polite.Retry{BaseDelay: sec, MaxDelay: 5 * sec}}
	play(t, p, always(status(500)), func(r *rig) {
		const calls = 300
		for n := range calls {
			r.get(fmt.Sprintf("http://%d.test", n))
		}
		at := r.arrivals()
		for retry, ceiling := range []time.Duration{sec, 2 * sec, 4 * sec, 5 * sec} {
			least, most := time.Hour, time.Duration(0)
			for n := range calls {
				gap := at[5*n+retry+1] - at[5*n+retry]
				least, most = min(least, gap), max(most, gap)
			}
			r.wantBetween("shortest delay", least, 0, ceiling/10)
			r.wantBetween("longest delay", most, ceiling*9/10, ceiling)
		}
	})
}

func TestResponseSetAsideIsReturnedIfNoRetryStarts(t *testing.T) {
	for size, wantErr := range map[int]error{64 << 10: nil, 64<<10 + 1: io.ErrUnexpectedEOF} {
		h := script(status(500, "Retry-After", "5").With(strings.Repeat("x", size)), status(429, "Retry-After", "600"))
		play(t, polite.Policy{}, h, func(r *rig) {
			first := r.start(r.Context(), site)
			r.get(site)
			if a := first(); a.status != 500 || len(a.body) != 64<<10 || !errors.Is(a.err, wantErr) {
				r.Fatalf("got status %d, %d bytes, %v; want 500, 64 KiB, %v", a.status, len(a.body), a.err, wantErr)
			}
		})
	}
}

func TestLastResponseIsNeverCut(t *testing.T) {
	big := strings.Repeat("x", 1<<20)
	for _, answer := range []reply{status(500), status(429, "Retry-After", "600")} {
		play(t, polite.Policy{}, always(answer.With(big)), func(r *rig) {
			if a := r.get(site); a.err != nil || a.body != big {
				r.Fatalf("got %d bytes, %v", len(a.body), a.err)
			}
		})
	}
}

func TestErrorBodyIsKeptForASecondAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, attempts := time.Now(), 0
		base := baseFunc(func(*http.Request) (*http.Response, error) {
			if attempts++; attempts > 1 {
				return &http.Response{StatusCode: 200}, nil
			}
			stalled, _ := io.Pipe()
			return &http.Response{StatusCode: 500, Body: stalled}, nil
		})
		resp, err := polite.Must(polite.NewTransport(base, polite.Config{})).Client().Get(site)
		if err != nil || resp.StatusCode != 200 || time.Since(began) != sec {
			t.Fatalf("got %v, %v after %v", resp, err, time.Since(began))
		}
	})
}

func TestBudgetBoundsFailedRetries(t *testing.T) {
	handler := func(h hit) reply {
		if h.Path == "/bad" {
			return status(500)
		}
		return ok
	}
	p := polite.Policy{Breaker: polite.Breaker{Failures: polite.Off}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }
	play(t, p, handler, func(r *rig) {
		fail := func(calls, wantRetries int) {
			r.Helper()
			before := r.count(500)
			r.jobOver(1, calls, func(int) string { return site + "/bad" })
			if got := r.count(500) - before - calls; got != wantRetries {
				r.Fatalf("%d retries, want %d", got, wantRetries)
			}
		}
		fail(200, 100)
		r.job(1, 50)
		fail(20, 10)
		time.Sleep(30 * sec)
		fail(20, 3)
	})
}

func TestRetriesThatSucceedOrFollowAThrottleAreFree(t *testing.T) {
	for _, turns := range [][]reply{{status(500), ok}, {status(429), status(429), status(429), ok}} {
		play(t, polite.Policy{Retry: polite.Retry{BaseDelay: ms, Budget: 1e-9}}, func(h hit) reply { return turns[(h.N-1)%len(turns)] }, func(r *rig) {
			if lost := r.job(1, 300); lost > 0 {
				r.Fatalf("%d calls lost", lost)
			}
		})
	}
}

func TestAnSDKsOwnRetryIsSentOnce(t *testing.T) {
	for header, want := range map[[2]string]int{
		{"X-Stainless-Retry-Count", "0"}:                  5,
		{"X-Stainless-Retry-Count", "1"}:                  1,
		{"Amz-Sdk-Request", "attempt=1; max=3"}:           5,
		{"Amz-Sdk-Request", "ttl=2026; attempt=2; max=3"}: 1,
	} {
		play(t, polite.Policy{}, always(status(500)), func(r *rig) {
			req := r.request(r.Context(), "GET", site, nil)
			req.Header.Set(header[0], header[1])
			r.do(req)
			r.wantHits(want)
		})
	}
}

func TestPoliteUnderPoliteDoesNotRetry(t *testing.T) {
	play(t, polite.Policy{Breaker: polite.Breaker{Failures: polite.Off}}, always(status(500)), func(r *rig) {
		r.client = polite.Must(polite.Wrap(r.client, polite.Config{}))
		r.wantStatus(r.get(site), 500)
		r.wantHits(5)
	})
}

func TestCheckDecidesButTheSafetyRulesBind(t *testing.T) {
	check := func(_ context.Context, resp *http.Response, err error) (bool, error) {
		if err != nil {
			_, wrapped := errors.AsType[*url.Error](err)
			return wrapped, nil
		}
		if resp.StatusCode == 502 {
			return true, errors.New("enough")
		}
		return resp.StatusCode == 409, nil
	}
	for _, tt := range []struct {
		method string
		reply  reply
		hits   int
	}{{"GET", status(409), 5}, {"GET", reply{Err: errReset}, 5}, {"POST", status(409), 1}, {"GET", status(500), 1}, {"GET", status(502), 1}} {
		play(t, polite.Policy{Retry: polite.Retry{Check: check}}, always(tt.reply), func(r *rig) {
			if a := r.do(r.request(r.Context(), tt.method, site, nil)); a.status != tt.reply.Status || !errors.Is(a.err, tt.reply.Err) {
				r.Errorf("got %+v, want %+v", a, tt.reply)
			}
			r.wantHits(tt.hits)
		})
	}
}

func TestFromRetryableHTTPKeepsAttemptsAndWaits(t *testing.T) {
	old := retryablehttp.NewClient()
	old.RetryMax, old.RetryWaitMax = 3, 3*sec
	play(t, polite.Policy{Retry: polite.FromRetryableHTTP(old)}, always(status(505)), func(r *rig) {
		r.wantStatus(r.get(site), 505)
		r.wantArrivals(0, sec, 3*sec, 6*sec)
	})
	old.RetryWaitMin, old.RetryWaitMax, old.Backoff = 2*sec, 0, retryablehttp.LinearJitterBackoff
	play(t, polite.Policy{Retry: polite.FromRetryableHTTP(old)}, always(status(500)), func(r *rig) {
		r.get(site)
		r.wantArrivals(0, 2*sec, 6*sec, 12*sec)
	})
	old.CheckRetry = retryablehttp.ErrorPropagatedRetryPolicy
	play(t, polite.Policy{Retry: polite.FromRetryableHTTP(old)}, script(status(502), ok), func(r *rig) {
		r.wantStatus(r.get(site), 200)
	})
	play(t, polite.Policy{Retry: polite.FromRetryableHTTP(&retryablehttp.Client{})}, always(status(500)), func(r *rig) {
		r.get(site)
		r.wantHits(1)
	})
}

func TestOverridesMergeAndAreChecked(t *testing.T) {
	play(t, polite.Policy{}, testserver.Always(ok.After(time.Hour)), func(r *rig) {
		ctx := polite.WithOverride(r.Context(), polite.Override{Attempts: 9, Timeout: polite.Timeouts{Header: sec}})
		a := r.getCtx(polite.WithOverride(ctx, polite.Override{Attempts: 2}), site)
		if e := r.wantError(a, polite.ErrTimeout); e.Attempts != 2 || !e.RetryableError() || !e.Timeout() || a.elapsed > 3*sec {
			r.Fatalf("got %#v after %v", e, a.elapsed)
		}
		a = r.getCtx(polite.WithOverride(ctx, polite.Override{MaxWait: 30}), site)
		if a.err == nil || !strings.Contains(a.err.Error(), "Override.MaxWait is 30ns") {
			r.Fatalf("got %v", a.err)
		}
		r.wantHits(2)
	})
}

func TestTotalTimeoutSpansAttemptsAndWaits(t *testing.T) {
	p := polite.Policy{Concurrency: 1, Timeout: polite.Timeouts{Total: 10 * sec}}
	play(t, p, script(status(500).After(6*sec), ok.After(time.Hour)), func(r *rig) {
		for _, call := range []func() answer{r.start(r.Context(), site), r.start(r.Context(), site)} {
			a := call()
			if e := r.wantError(a, polite.ErrTimeout, context.DeadlineExceeded); a.elapsed != 10*sec || !strings.Contains(e.Error(), "Timeout.Total") {
				r.Errorf("got %v after %v", e, a.elapsed)
			}
		}
	})
}

func TestFromRetryableHTTPReadsRetryAfterOnTheServersClock(t *testing.T) {
	ahead := func(hit) reply {
		now := time.Now().UTC().Add(5 * time.Hour)
		return status(429, "Date", now.Format(http.TimeFormat), "Retry-After", now.Add(10*sec).Format(http.TimeFormat))
	}
	play(t, polite.Policy{Retry: polite.FromRetryableHTTP(retryablehttp.NewClient())}, ahead, func(r *rig) {
		r.wantBetween("the call took", r.get(site).elapsed, 40*sec, 42*sec)
	})
}

func TestBackoffPastTheDeadlineIsNotBegun(t *testing.T) {
	p := polite.Policy{Timeout: polite.Timeouts{Total: sec}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return time.Minute }
	play(t, p, script(status(500), reply{Err: errReset}), func(r *rig) {
		r.wantStatus(r.get(site), 500)
		if e := r.wantRefusal(r.get(site), context.DeadlineExceeded, errReset); !strings.Contains(e.Error(), "raise Timeout.Total") {
			r.Fatal(e)
		}
	})
}
