package transport_test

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

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

func TestWhatIsRetried(t *testing.T) {
	tests := []struct {
		reply     Reply
		get, post bool
	}{
		{Status(400), false, false},
		{Status(403), false, false},
		{Status(404, "Retry-After", "1"), false, false},
		{Status(501), false, false},
		{Status(505), false, false},
		{Status(511), false, false},
		{Status(999), false, false},
		{Status(408), true, true},
		{Status(425), true, true},
		{Status(429), true, true},
		{Status(403, "Retry-After", "1"), true, true},
		{Status(500), true, false},
		{Status(503, "Retry-After", "1"), true, false},
		{Status(500, "X-Should-Retry", "false"), false, false},
		{Status(429, "Stripe-Should-Retry", "false"), false, false},
		{Status(409, "X-Should-Retry", "true"), true, false},
		{Reply{Err: ErrReset}, true, false},
		{Reply{Delay: time.Hour}, true, false},
		{Reply{Err: &net.OpError{Op: "dial", Err: ErrReset}}, true, true},
		{Reply{Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsTemporary: true}}}, true, true},
		{Reply{Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}}, false, false},
		{Reply{Err: fmt.Errorf("signing: %w", &tls.CertificateVerificationError{Err: ErrReset})}, false, false},
		{Reply{Err: errors.New(`unsupported protocol scheme "gopher"`)}, false, false},
		{Reply{Err: errors.New(`net/http: invalid header field name "a b"`)}, false, false},
	}
	for _, tt := range tests {
		for method, want := range map[string]bool{"GET": tt.get, "PUT": tt.get, "POST": tt.post, "POST with a key": tt.get, "POST overridden": tt.get} {
			Play(t, polite.Policy{}, Script(tt.reply, OK), func(r *Rig) {
				ctx := polite.WithOverride(r.Context(), polite.Override{Idempotent: method == "POST overridden"})
				req := r.Request(ctx, strings.Fields(method)[0], Site, strings.NewReader("payload"))
				if method == "POST with a key" {
					req.Header.Set("Idempotency-Key", "k")
				}
				r.Do(req)
				hits := r.Hits()
				if got := len(hits) == 2; got != want || hits[len(hits)-1].Body != "payload" {
					r.Errorf("%s answered %+v: the server saw %+v; want retried = %v", method, tt.reply, hits, want)
				}
			})
		}
	}
}

func TestBodyWithoutGetBodyIsSentOnce(t *testing.T) {
	for _, getBody := range []func() (io.ReadCloser, error){nil, func() (io.ReadCloser, error) { return nil, ErrReset }} {
		Play(t, polite.Policy{}, Always(Status(429).With("slow")), func(r *Rig) {
			req := r.Request(r.Context(), "PUT", Site, strings.NewReader("x"))
			req.GetBody = getBody
			if a := r.Do(req); a.Status != 429 || a.Body != "slow" {
				r.Fatalf("got %+v", a)
			}
			r.WantHits(1)
		})
	}
}

func TestBackoffIsFullJitterUnderAGrowingCeiling(t *testing.T) {
	p := polite.Policy{Retry: polite.Retry{BaseDelay: Sec, MaxDelay: 5 * Sec}}
	Play(t, p, Always(Status(500)), func(r *Rig) {
		const calls = 300
		for n := range calls {
			r.Get(fmt.Sprintf("http://%d.test", n))
		}
		at := r.Arrivals()
		for retry, ceiling := range []time.Duration{Sec, 2 * Sec, 4 * Sec, 5 * Sec} {
			least, most := time.Hour, time.Duration(0)
			for n := range calls {
				gap := at[5*n+retry+1] - at[5*n+retry]
				least, most = min(least, gap), max(most, gap)
			}
			r.WantBetween("shortest delay", least, 0, ceiling/10)
			r.WantBetween("longest delay", most, ceiling*9/10, ceiling)
		}
	})
}

func TestResponseSetAsideIsReturnedIfNoRetryStarts(t *testing.T) {
	for size, wantErr := range map[int]error{64 << 10: nil, 64<<10 + 1: io.ErrUnexpectedEOF} {
		h := Script(Status(500, "Retry-After", "5").With(strings.Repeat("x", size)), Status(429, "Retry-After", "600"))
		Play(t, polite.Policy{}, h, func(r *Rig) {
			first := r.Start(r.Context(), Site)
			r.Get(Site)
			if a := first(); a.Status != 500 || len(a.Body) != 64<<10 || !errors.Is(a.Err, wantErr) {
				r.Fatalf("got status %d, %d bytes, %v; want 500, 64 KiB, %v", a.Status, len(a.Body), a.Err, wantErr)
			}
		})
	}
}

func TestLastResponseIsNeverCut(t *testing.T) {
	big := strings.Repeat("x", 1<<20)
	for _, answer := range []Reply{Status(500), Status(429, "Retry-After", "600")} {
		Play(t, polite.Policy{}, Always(answer.With(big)), func(r *Rig) {
			if a := r.Get(Site); a.Err != nil || a.Body != big {
				r.Fatalf("got %d bytes, %v", len(a.Body), a.Err)
			}
		})
	}
}

func TestErrorBodyIsKeptForASecondAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, attempts := time.Now(), 0
		base := BaseFunc(func(*http.Request) (*http.Response, error) {
			if attempts++; attempts > 1 {
				return &http.Response{StatusCode: 200}, nil
			}
			stalled, _ := io.Pipe()
			return &http.Response{StatusCode: 500, Body: stalled}, nil
		})
		resp, err := polite.Must(polite.NewTransport(base, polite.Config{})).Client().Get(Site)
		if err != nil || resp.StatusCode != 200 || time.Since(began) != Sec {
			t.Fatalf("got %v, %v after %v", resp, err, time.Since(began))
		}
	})
}

func TestBudgetBoundsFailedRetries(t *testing.T) {
	handler := func(h Hit) Reply {
		if h.Path == "/bad" {
			return Status(500)
		}
		return OK
	}
	p := polite.Policy{Breaker: polite.Breaker{Failures: polite.Off}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }
	Play(t, p, handler, func(r *Rig) {
		fail := func(calls, wantRetries int) {
			r.Helper()
			before := r.Count(500)
			r.JobOver(1, calls, func(int) string { return Site + "/bad" })
			if got := r.Count(500) - before - calls; got != wantRetries {
				r.Fatalf("%d retries, want %d", got, wantRetries)
			}
		}
		fail(200, 100)
		r.Job(1, 50)
		fail(20, 10)
		time.Sleep(30 * Sec)
		fail(20, 3)
	})
}

func TestRetriesThatSucceedOrFollowAThrottleAreFree(t *testing.T) {
	for _, turns := range [][]Reply{{Status(500), OK}, {Status(429), Status(429), Status(429), OK}} {
		Play(t, polite.Policy{Retry: polite.Retry{BaseDelay: Ms, Budget: 1e-9}}, func(h Hit) Reply { return turns[(h.N-1)%len(turns)] }, func(r *Rig) {
			if lost := r.Job(1, 300); lost > 0 {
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
		Play(t, polite.Policy{}, Always(Status(500)), func(r *Rig) {
			req := r.Request(r.Context(), "GET", Site, nil)
			req.Header.Set(header[0], header[1])
			r.Do(req)
			r.WantHits(want)
		})
	}
}

func TestPoliteUnderPoliteDoesNotRetry(t *testing.T) {
	Play(t, polite.Policy{Breaker: polite.Breaker{Failures: polite.Off}}, Always(Status(500)), func(r *Rig) {
		r.Client = polite.Must(polite.Wrap(r.Client, polite.Config{}))
		r.WantStatus(r.Get(Site), 500)
		r.WantHits(5)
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
		reply  Reply
		hits   int
	}{{"GET", Status(409), 5}, {"GET", Reply{Err: ErrReset}, 5}, {"POST", Status(409), 1}, {"GET", Status(500), 1}, {"GET", Status(502), 1}} {
		Play(t, polite.Policy{Retry: polite.Retry{Check: check}}, Always(tt.reply), func(r *Rig) {
			if a := r.Do(r.Request(r.Context(), tt.method, Site, nil)); a.Status != tt.reply.Status || !errors.Is(a.Err, tt.reply.Err) {
				r.Errorf("got %+v, want %+v", a, tt.reply)
			}
			r.WantHits(tt.hits)
		})
	}
}

func TestOverridesMergeAndAreChecked(t *testing.T) {
	Play(t, polite.Policy{}, testserver.Always(OK.After(time.Hour)), func(r *Rig) {
		ctx := polite.WithOverride(r.Context(), polite.Override{Attempts: 9, Timeout: polite.Timeouts{Header: Sec}})
		a := r.GetCtx(polite.WithOverride(ctx, polite.Override{Attempts: 2}), Site)
		if e := r.WantError(a, polite.ErrTimeout); e.Attempts != 2 || !e.RetryableError() || !e.Timeout() || a.Elapsed > 3*Sec {
			r.Fatalf("got %#v after %v", e, a.Elapsed)
		}
		a = r.GetCtx(polite.WithOverride(ctx, polite.Override{MaxWait: 30}), Site)
		if a.Err == nil || !strings.Contains(a.Err.Error(), "Override.MaxWait is 30ns") {
			r.Fatalf("got %v", a.Err)
		}
		r.WantHits(2)
	})
}

func TestTotalTimeoutSpansAttemptsAndWaits(t *testing.T) {
	p := polite.Policy{Concurrency: 1, Timeout: polite.Timeouts{Total: 10 * Sec}}
	Play(t, p, Script(Status(500).After(6*Sec), OK.After(time.Hour)), func(r *Rig) {
		for _, call := range []func() Answer{r.Start(r.Context(), Site), r.Start(r.Context(), Site)} {
			a := call()
			if e := r.WantError(a, polite.ErrTimeout, context.DeadlineExceeded); a.Elapsed != 10*Sec || !strings.Contains(e.Error(), "Timeout.Total") {
				r.Errorf("got %v after %v", e, a.Elapsed)
			}
		}
	})
}

func TestBackoffPastTheDeadlineIsNotBegun(t *testing.T) {
	p := polite.Policy{Timeout: polite.Timeouts{Total: Sec}}
	p.Retry.Backoff = func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return time.Minute }
	Play(t, p, Script(Status(500), Reply{Err: ErrReset}), func(r *Rig) {
		r.WantStatus(r.Get(Site), 500)
		if e := r.WantRefusal(r.Get(Site), context.DeadlineExceeded, ErrReset); !strings.Contains(e.Error(), "raise Timeout.Total") {
			r.Fatal(e)
		}
	})
}
