package transport_test

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/transport"
)

var tokensAMinute = polite.Limit{Max: 100, Window: time.Minute, Unit: "tokens"}

func tokens(n int64) polite.Cost { return polite.Cost{"tokens": n} }

func costing(ctx context.Context, n int64) context.Context {
	ctx, _ = polite.WithCost(ctx, tokens(n))
	return ctx
}

func TestCostRunsOnceACallAndWithCostReplacesIt(t *testing.T) {
	p, asked := limitedTo(tokensAMinute), 0
	p.Cost = func(*http.Request) polite.Cost { asked++; return tokens(10) }
	Play(t, p, Script(Status(502), OK), func(r *Rig) {
		r.Get(Site)
		wantUsed(r, 20)
		r.GetCtx(costing(r.Context(), 1), Site)
		if wantUsed(r, 21); asked != 1 {
			t.Errorf("Cost ran %d times", asked)
		}
	})
}

func TestThrottledAttemptGetsItsCostBackAndStillCounts(t *testing.T) {
	Play(t, limitedTo(tokensAMinute, daily(10)), Script(Status(429, "Retry-After", "1"), OK), func(r *Rig) {
		r.WantStatus(r.GetCtx(costing(r.Context(), 80), Site), 200)
		r.WantBetween("the retry", r.Now(), Sec, 2*Sec)
		wantUsed(r, 80, 2)
	})
}

func TestAttemptThatNeverLeftIsNotCharged(t *testing.T) {
	p := limitedTo(tokensAMinute, daily(10))
	p.Retry = Once
	Play(t, p, Script(Reply{Err: &net.OpError{Op: "dial", Err: ErrReset}}, Reply{Err: ErrReset}), func(r *Rig) {
		r.GetCtx(costing(r.Context(), 30), Site)
		wantUsed(r, 0, 0)
		r.GetCtx(costing(r.Context(), 30), Site)
		wantUsed(r, 30, 1)
	})
}

func TestCallThatGivesUpWhileConnectingIsNotCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connecting := BaseFunc(func(req *http.Request) (*http.Response, error) {
			httptrace.ContextClientTrace(req.Context()).GetConn(req.URL.Host)
			<-req.Context().Done()
			return nil, req.Context().Err()
		})
		rt := polite.Must(polite.NewTransport(connecting, polite.Config{Default: limitedTo(daily(10))}))
		r := &Rig{T: t, Transport: rt, Client: rt.Client()}
		r.GetWithin(Sec)
		wantUsed(r, 0)
	})
}

func TestSettleGivesBackOrChargesTheRest(t *testing.T) {
	bucket := tokensAMinute
	bucket.Burst = 100
	for _, l := range []polite.Limit{tokensAMinute, bucket} {
		Play(t, limitedTo(l), Always(OK), func(r *Rig) {
			ctx, settle := polite.WithCost(r.Context(), tokens(90))
			settle(tokens(5)) // nothing has been sent
			r.GetCtx(ctx, Site)
			waiting := r.Start(costing(r.Context(), 50), Site)
			settle(tokens(40))
			r.WantBetween("the next call", waiting().Elapsed, 0, 0)
			for _, actual := range []int64{40, -1} {
				settle(tokens(actual))
				wantUsed(r, 90)
			}
			settle(tokens(100))
			wantUsed(r, 150)
			r.WantBetween("a call after the overdraft", r.GetCtx(costing(r.Context(), 1), Site).Elapsed, 30*Sec, 63*Sec)
		})
	}
}

func TestSettleReachesABucketThatTakesManyWindowsToFill(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 10, Window: Sec, Burst: 1000, Unit: "tokens"}), Always(OK.After(5*Sec)), func(r *Rig) {
		ctx, settle := polite.WithCost(r.Context(), tokens(800))
		r.GetCtx(ctx, Site)
		r.GetCtx(costing(r.Context(), 100), Site)
		settle(tokens(300))
		if used := r.Transport.Stats().Limits[0].Used; used < 300 || used > 310 {
			t.Errorf("%d tokens are used, want about 300", used)
		}
	})
}

func TestHugeSettlesDoNotOverflow(t *testing.T) {
	Play(t, limitedTo(polite.Limit{Max: 1e15, Window: Day, Unit: "tokens"}), Always(OK), func(r *Rig) {
		var settles []func(polite.Cost)
		for range 10_000 {
			ctx, settle := polite.WithCost(r.Context(), tokens(1))
			r.GetCtx(ctx, Site)
			settles = append(settles, settle)
		}
		for _, settle := range settles {
			settle(tokens(math.MaxInt64))
			r.WantRefusal(r.GetCtx(costing(r.Context(), 1), Site), polite.ErrRateLimited)
		}
	})
}

func TestCostThatCanNeverFitIsRefusedForGood(t *testing.T) {
	bucket := polite.Limit{Max: 1000, Window: Sec, Burst: 100, Unit: "tokens"}
	for cure, l := range map[string]polite.Limit{"raise Max": tokensAMinute, "raise Burst": bucket, "at most": {Max: 100, Unit: "tokens"}} {
		Play(t, limitedTo(l), Always(OK), func(r *Rig) {
			for _, cost := range []int64{101, math.MaxInt64} {
				e := r.WantError(r.GetCtx(costing(r.Context(), cost), Site), polite.ErrCostTooHigh)
				if wantText(t, e, l.String(), cure); e.Limit != l.String() || !e.RetryAt.IsZero() {
					t.Errorf("got %+v, want the limit's name and no RetryAt", *e)
				}
			}
			r.WantStatus(r.GetCtx(costing(r.Context(), 100), Site), 200)
			r.WantHits(1)
		})
	}
}

func TestNegativeCostNamesTheRuleTheLimitAndTheCure(t *testing.T) {
	PlayConfig(t, polite.Config{Hosts: Hosts{"site.test": limitedTo(tokensAMinute)}}, Always(OK), func(r *Rig) {
		wantText(t, r.WantError(r.GetCtx(costing(r.Context(), -3), Site)), "-3", `"100 tokens/min"`, `rule "site.test"`, "zero or more")
		r.WantHits(0)
	})
}

func TestCallThatCostsNothingPassesThoseThatWait(t *testing.T) {
	for _, others := range []int{0, 140} {
		var limits []polite.Limit
		for n := range others {
			limits = append(limits, polite.Limit{Max: 1, Window: Sec, Unit: fmt.Sprint("unit ", n)})
		}
		Play(t, limitedTo(slices.Insert(limits, others/2, tokensAMinute)...), Always(OK), func(r *Rig) {
			for range 2 {
				defer r.Start(costing(r.Context(), 100), Site)()
			}
			r.WantBetween(fmt.Sprintf("with %d other limits, a free call", others), r.Get(Site).Elapsed, 0, 0)
		})
	}
}

func TestHookThatPanicsLeavesTheLimitsUsable(t *testing.T) {
	for _, hook := range []string{"Cost", "Key", "base"} {
		panicIn := func(here string, req *http.Request) {
			if here == hook && req.URL.Path == "/panic" {
				panic(hook)
			}
		}
		p := limitedTo(polite.Limit{Max: 1, Unit: "tokens", Scope: polite.PerClient})
		p.Cost = func(req *http.Request) polite.Cost { panicIn("Cost", req); return tokens(1) }
		p.Key = func(req *http.Request) string { panicIn("Key", req); return "tenant" }
		synctest.Test(t, func(t *testing.T) {
			base := BaseFunc(func(req *http.Request) (*http.Response, error) { panicIn("base", req); return ownAnswer(req, 200) })
			rt := polite.Must(polite.NewTransport(base, polite.Config{Default: p}))
			r := &Rig{T: t, Transport: rt, Client: rt.Client()}
			func() {
				defer func() {
					if got := recover(); got != hook {
						t.Errorf("recovered %v, want the panic of %s", got, hook)
					}
				}()
				r.Get(Site + "/panic")
			}()
			r.Update(p, nil)
			r.WantStatus(r.GetCtx(withNoWait(r.Context()), Site), 200)
			wantUsed(r, 0)
		})
	}
}

func TestEachUseOfAMiddlewaresNextIsCharged(t *testing.T) {
	thrice := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() { discard(next.RoundTrip(req)) })
		}
		wg.Wait()
		return next.RoundTrip(req)
	})
	limits := transport.Limits{Limits: []polite.Limit{tokensAMinute, {Max: 1}}, Cost: func(*http.Request) polite.Cost { return tokens(50) }}
	playRouting(t, everyHost(transport.Retry{}, thrice, limits), Always(OK.With("text").After(Sec)), func(r *Rig, router *transport.Router) {
		r.WantStatus(r.Get(Site), 200)
		r.WantBetween("the third use", r.Arrivals()[2], time.Minute, 63*Sec)
		wantPeak(r, 1)
		if l := router.Stats().Limits[0]; l.Used != 0 || l.Queued != 0 {
			t.Errorf("left over: %+v", l)
		}
	})
}

func TestMiddlewareCanPriceAndSettleEachAttempt(t *testing.T) {
	pricing := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		ctx, settle := transport.WithCost(req.Context(), tokens(50))
		defer settle(tokens(7))
		return next.RoundTrip(req.WithContext(ctx))
	})
	routing := everyHost(transport.Retry{}, pricing, transport.Limits{Limits: []polite.Limit{tokensAMinute}})
	playRouting(t, routing, Script(Status(502), OK), func(r *Rig, router *transport.Router) {
		r.WantStatus(r.Get(Site), 200)
		if used := router.Stats().Limits[0].Used; used != 14 {
			t.Errorf("%d tokens are used, want 7 for each attempt", used)
		}
	})
}

func TestLimitsAboveAndBeneathRetryAreBothKept(t *testing.T) {
	outer := transport.Limits{Limits: []polite.Limit{{Max: 1000, Window: Day, Unit: "tokens"}}}
	inner := transport.Limits{Limits: []polite.Limit{{Max: 100, Window: time.Hour, Unit: "tokens"}}}
	playRouting(t, everyHost(outer, transport.Retry{}, inner), Script(OK, Reply{Err: ErrReset}), func(r *Rig, router *transport.Router) {
		want := func(used int64) {
			t.Helper()
			for _, l := range router.Stats().Limits {
				if l.Used != used {
					t.Errorf("%v has %d used, want %d", l.Limit, l.Used, used)
				}
			}
		}
		ctx, settle := transport.WithCost(r.Context(), tokens(50))
		r.GetCtx(ctx, Site)
		settle(tokens(7))
		want(7)
		r.WantError(r.GetCtx(costing(r.Context(), 60), Site), polite.ErrRateLimited) // the retry is refused, but the first attempt left
		want(67)
	})
}
