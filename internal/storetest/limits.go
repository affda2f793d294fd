package storetest

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

const day = 24 * time.Hour

// Limits tests that transports which share a store keep to one set of limits.
func Limits(t *testing.T, b Backend) {
	run(t, b, map[string]func(*Fleet){
		"a short window is kept and used":         func(f *Fleet) { windowIsKeptAndUsed(f, time.Second, 10*time.Millisecond) },
		"a long window is kept and used":          func(f *Fleet) { windowIsKeptAndUsed(f, 5*time.Second, time.Second) },
		"a bucket is kept and used":               bucketIsKeptAndUsed,
		"cheap calls do not starve a dear one":    cheapCallsDoNotStarveADearOne,
		"a cap on what is in flight is shared":    inFlightIsShared,
		"a long call keeps its slot":              longCallKeepsItsSlot,
		"a spent day refuses at once":             spentDayRefusesAtOnce,
		"settling corrects the count":             settlingCorrectsTheCount,
		"a throttled attempt gets its cost back":  throttledAttemptGetsItsCostBack,
		"an unsent attempt is not counted":        unsentAttemptIsNotCounted,
		"a denial in one scope charges no other":  denialChargesNoOtherScope,
		"overlapping scopes all hold":             overlappingScopesAllHold,
		"an update keeps the count":               updateKeepsTheCount,
		"jobs that will not wait come back apart": noWaitJobsComeBackApart,
	}, NewFleet)
}

func always(c Call) func(int) Call { return func(int) Call { return c } }

// byTransport has each transport call as a tenant of its own.
func byTransport(c Call) func(int) Call {
	return func(i int) Call {
		own := c
		own.Tenant = strconv.Itoa(i)
		return own
	}
}

func ofTenant(hits []testserver.Hit, tenant string) (own []testserver.Hit) {
	for _, h := range hits {
		if h.Header.Get("Tenant") == tenant {
			own = append(own, h)
		}
	}
	return own
}

func windowIsKeptAndUsed(f *Fleet, window, delay time.Duration) {
	all := f.JoinMany(3, polite.Limit{Max: 9, Window: window, Scope: polite.PerHost})
	hits := f.Press(10*window+window/2, 4, byTransport(Call{Delay: delay}), all...)
	between(f.T, "the busiest window", Busiest(hits, window), 9, 9)
	between(f.T, "hits", len(hits), 99, 99) // the eleventh window's worth has gone, which takes 0.95 of the pace
	for i := range all {
		between(f.T, "hits of one", len(ofTenant(hits, strconv.Itoa(i))), 20, 50)
	}
}

func bucketIsKeptAndUsed(f *Fleet) {
	all := f.JoinMany(3, polite.Limit{Max: 100, Window: time.Second, Burst: 200, Unit: "tokens"})
	hits := f.Press(10*time.Second, 2, always(Call{Tokens: 20}), all...)
	between(f.T, "tokens", Busiest(hits, day), 1160, 1200)
	between(f.T, "tokens in the busiest second", Busiest(hits, time.Second), 200, 300)
}

func cheapCallsDoNotStarveADearOne(f *Fleet) {
	all := f.JoinMany(3, polite.Limit{Max: 100, Window: time.Second, Burst: 100, Unit: "tokens"})
	time.AfterFunc(time.Second, func() {
		f.Passes(all[0], Call{Tokens: 100})
		between(f.T, "the dear call's end", f.Host.Now(), time.Second, 2500*time.Millisecond)
	})
	f.Press(4*time.Second, 2, always(Call{Tokens: 10}), all[1:]...)
}

func inFlightIsShared(f *Fleet) {
	all := f.JoinMany(3, polite.Limit{Max: 40, Unit: "tokens", Scope: polite.PerClient})
	hits := f.Press(5*time.Second, 3, byTransport(Call{Tokens: 10, Delay: 500 * time.Millisecond}), all...)
	_, peak := f.Host.Open()
	between(f.T, "at once", peak, 4, 4)
	between(f.T, "hits", len(hits), 32, 44)
	time.Sleep(time.Second)
	f.Passes(all[0], Call{Tokens: 40, NoWait: true})
}

func longCallKeepsItsSlot(f *Fleet) {
	all := f.JoinMany(2, polite.Limit{Max: 1})
	go f.Passes(all[0], Call{Delay: 12 * time.Second})
	time.Sleep(time.Second)
	f.Refused(all[1], Call{NoWait: true})
	f.Passes(all[1], Call{})
	between(f.T, "the second call's end", f.Host.Now(), 12*time.Second, 12300*time.Millisecond)
}

func spentDayRefusesAtOnce(f *Fleet) {
	daily := polite.Limit{Name: "daily", Max: 20, Window: day}
	between(f.T, "sent", f.Spend(Call{}, f.JoinMany(3, daily)...), 20, 20)
	time.Sleep(time.Hour)
	late := f.Join(daily)
	refusal := f.Refused(late, Call{})
	between(f.T, "the time", f.Host.Now(), time.Hour, time.Hour)
	between(f.T, "RetryAt", time.Until(refusal.RetryAt), 23*time.Hour, 23*time.Hour+time.Minute)
	if refusal.Limit != "daily" {
		f.Errorf("the limit is %q in: %v", refusal.Limit, refusal)
	}
	f.Passes(late, Call{Tenant: "another"})
	time.Sleep(time.Until(refusal.RetryAt))
	f.Passes(late, Call{NoWait: true})
}

func settlingCorrectsTheCount(f *Fleet) {
	for _, burst := range []int64{0, 1000} {
		all := f.JoinMany(2, polite.Limit{Name: strconv.FormatInt(burst, 10), Max: 1000, Window: 100 * day, Burst: burst, Unit: "tokens"})
		settle := f.Passes(all[0], Call{Tokens: 900})
		f.Refused(all[1], Call{Tokens: 200})
		settle(100)
		time.Sleep(time.Second)
		f.Passes(all[1], Call{Tokens: 200})(500)
		f.Passes(all[1], Call{})(100)
		between(f.T, "calls with the rest", f.Spend(Call{Tokens: 100}, all[0]), 3, 3)
	}
}

func throttledAttemptGetsItsCostBack(f *Fleet) {
	all := f.JoinMany(2, polite.Limit{Max: 100, Window: day, Unit: "tokens", Scope: polite.PerClient}, polite.Limit{Max: 2, Window: day, Scope: polite.PerClient})
	f.Passes(all[0], Call{Host: "b.test", Tokens: 100, Status: http.StatusTooManyRequests})
	f.Passes(all[1], Call{Tokens: 100})
	if limit := f.Refused(all[1], Call{}).Limit; limit != "2/day per client" {
		f.Errorf("refused by %q", limit)
	}
}

// unreachable fails each request before it has left.
type unreachable struct{}

func (unreachable) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
}

func unsentAttemptIsNotCounted(f *Fleet) {
	daily := polite.Limit{Max: 3, Window: day}
	cutOff := polite.Must(polite.NewTransport(unreachable{}, polite.Config{Default: policyWith(daily), Store: f.Open()}))
	if _, err := (Call{}).Do(f.Context(), cutOff); err == nil {
		f.Error("the call got through")
	}
	between(f.T, "sent", f.Spend(Call{}, f.Join(daily)), 3, 3)
}

func denialChargesNoOtherScope(f *Fleet) {
	all := f.JoinMany(2, polite.Limit{Max: 1, Window: day}, polite.Limit{Max: 3, Window: day, Scope: polite.PerClient}, polite.Limit{Max: 1, Scope: polite.PerClient})
	f.Passes(all[0], Call{Tenant: "ann"})
	for range 5 {
		f.Refused(all[1], Call{Tenant: "ann"})
		time.Sleep(time.Second)
	}
	f.Passes(all[0], Call{Tenant: "bob", NoWait: true})
	f.Passes(all[1], Call{Tenant: "cat", NoWait: true})
	f.Refused(all[0], Call{Tenant: "dan"})
}

func overlappingScopesAllHold(f *Fleet) {
	const window = 2 * time.Second
	all := f.JoinMany(3,
		polite.Limit{Max: 4, Window: window},
		polite.Limit{Max: 100, Window: window, Unit: "tokens", Scope: polite.PerDomain},
		polite.Limit{Max: 3, Scope: polite.PerClient})
	var calls atomic.Int64
	hits := f.Press(10*window, 3, func(int) Call {
		n := calls.Add(1)
		return Call{Tenant: strconv.FormatInt(n%3, 10), Tokens: 5 + n%4*5, Delay: 100 * time.Millisecond}
	}, all...)
	_, peak := f.Host.Open()
	between(f.T, "at once", peak, 1, 3)
	between(f.T, "tokens in the busiest window", Busiest(hits, window), 1, 100)
	between(f.T, "tokens", Busiest(hits, day), 800, 1000)
	for tenant := range 3 {
		between(f.T, "calls of a tenant in its busiest window", busiestByCalls(ofTenant(hits, strconv.Itoa(tenant)), window), 1, 4)
	}
}

func busiestByCalls(hits []testserver.Hit, span time.Duration) int {
	for i := range hits {
		hits[i].Header = nil
	}
	return Busiest(hits, span)
}

func updateKeepsTheCount(f *Fleet) {
	all := f.JoinMany(2, polite.Limit{Max: 5, Window: day})
	f.Spend(Call{}, all[0])
	f.Refused(all[1], Call{})
	if err := all[1].Update(policyWith(polite.Limit{Max: 8, Window: day}), nil); err != nil {
		f.Fatal(err)
	}
	between(f.T, "sent", f.Spend(Call{}, all[1]), 3, 3)
}

func noWaitJobsComeBackApart(f *Fleet) {
	all := f.JoinMany(4, polite.Limit{Max: 10, Window: 10 * time.Second})
	ctx, cancel := context.WithTimeout(f.Context(), time.Hour)
	defer cancel()
	var refusals atomic.Int64
	var wg sync.WaitGroup
	for job := range 100 {
		wg.Go(func() {
			for range 100 {
				_, err := Call{NoWait: true}.Do(ctx, all[job%len(all)])
				refusal, ok := errors.AsType[*polite.Error](err)
				if !ok {
					return
				}
				refusals.Add(1)
				time.Sleep(time.Until(refusal.RetryAt))
			}
		})
	}
	wg.Wait()
	f.Logf("%d refusals in %v", refusals.Load(), f.Host.Now())
	between(f.T, "hits", len(f.Host.Hits()), 100, 100)
	between(f.T, "the busiest window", Busiest(f.Host.Hits(), 10*time.Second), 10, 10)
	between(f.T, "refusals", refusals.Load(), 90, 199)
	between(f.T, "the time", f.Host.Now(), 90*time.Second, 130*time.Second)
}
