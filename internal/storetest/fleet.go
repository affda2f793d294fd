package storetest

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

// A Fleet is a recording server, and the transports that call it through one store.
type Fleet struct {
	*testing.T
	Host *testserver.Server
	Open func() polite.Store
}

// NewFleet returns a fleet whose server takes the status of its answer, and the delay, from a [Call].
func NewFleet(t *testing.T, open func() polite.Store) *Fleet {
	return &Fleet{t, testserver.New(func(h testserver.Hit) testserver.Reply {
		status, _ := strconv.Atoi(h.Header.Get("Status"))
		delay, _ := time.ParseDuration(h.Header.Get("Delay"))
		return testserver.Reply{Status: status, Delay: delay, Body: "ok"}
	}), open}
}

// Join returns a transport with a store of its own and the given limits. It makes no retries.
func (f *Fleet) Join(limits ...polite.Limit) *polite.Transport {
	return polite.Must(polite.NewTransport(f.Host, polite.Config{Default: policyWith(limits...), Store: f.Open()}))
}

func policyWith(limits ...polite.Limit) polite.Policy {
	return polite.Policy{Limits: limits, SplitBy: []string{"Tenant"}, Retry: polite.Retry{Attempts: 1}}
}

// JoinMany is Join for n transports.
func (f *Fleet) JoinMany(n int, limits ...polite.Limit) (all []*polite.Transport) {
	for range n {
		all = append(all, f.Join(limits...))
	}
	return all
}

// A Call describes a request. The zero value is one to a.test that is served at once.
type Call struct {
	Host, Tenant string
	Tokens       int64
	NoWait       bool
	Status       int
	Delay        time.Duration
}

// Do makes the call, and returns the function that settles its tokens.
func (c Call) Do(ctx context.Context, t *polite.Transport) (settle func(int64), err error) {
	if c.Host == "" {
		c.Host = "a.test"
	}
	ctx, settleCost := polite.WithCost(polite.WithOverride(ctx, polite.Override{NoWait: c.NoWait}), polite.Cost{"tokens": c.Tokens})
	req := polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.Host, nil))
	req.Header = http.Header{
		"Tenant": {c.Tenant}, "Tokens": {strconv.FormatInt(c.Tokens, 10)}, "Status": {strconv.Itoa(c.Status)}, "Delay": {c.Delay.String()},
	}
	resp, err := t.RoundTrip(req)
	if err == nil {
		err = resp.Body.Close()
	}
	return func(tokens int64) { settleCost(polite.Cost{"tokens": tokens}) }, err
}

// Passes makes a call that must get a response.
func (f *Fleet) Passes(t *polite.Transport, c Call) (settle func(int64)) {
	f.Helper()
	settle, err := c.Do(f.Context(), t)
	if err != nil {
		f.Errorf("%+v: %v", c, err)
	}
	return settle
}

// Refused makes a call that a limit must refuse.
func (f *Fleet) Refused(t *polite.Transport, c Call) *polite.Error {
	f.Helper()
	_, err := c.Do(f.Context(), t)
	refusal, ok := errors.AsType[*polite.Error](err)
	if !ok || !errors.Is(err, polite.ErrRateLimited) {
		f.Fatalf("%+v: got %v, want ErrRateLimited", c, err)
	}
	return refusal
}

// Spend repeats a call in each transport, side by side, until a limit refuses it, and returns how many were sent.
func (f *Fleet) Spend(c Call, transports ...*polite.Transport) int {
	before := len(f.Host.Hits())
	var wg sync.WaitGroup
	for _, t := range transports {
		wg.Go(func() {
			for range 1000 {
				if _, err := c.Do(f.Context(), t); errors.Is(err, polite.ErrRateLimited) {
					return
				} else if err != nil {
					f.Errorf("%+v: %v", c, err)
					return
				}
			}
		})
	}
	wg.Wait()
	return len(f.Host.Hits()) - before
}

// Press keeps so many callers in each transport busy for d, and returns the hits that came of it.
func (f *Fleet) Press(d time.Duration, callers int, call func(transport int) Call, transports ...*polite.Transport) []testserver.Hit {
	before := len(f.Host.Hits())
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	time.AfterFunc(d, cancel)
	var wg sync.WaitGroup
	for i, t := range slices.Repeat(transports, callers) {
		wg.Go(func() {
			for range 1000 {
				if _, err := call(i%len(transports)).Do(ctx, t); ctx.Err() != nil {
					return
				} else if err != nil {
					f.Errorf("a call was lost: %v", err)
					return
				}
			}
		})
	}
	wg.Wait()
	return f.Host.Hits()[before:]
}

// Busiest returns the highest cost in any span of the given length. A hit without tokens costs 1.
func Busiest(hits []testserver.Hit, span time.Duration) (most int) {
	sum, oldest := 0, 0
	for _, h := range hits {
		for sum += costOf(h); hits[oldest].At <= h.At-span; oldest++ {
			sum -= costOf(hits[oldest])
		}
		most = max(most, sum)
	}
	return most
}

func costOf(h testserver.Hit) int {
	tokens, _ := strconv.Atoi(h.Header.Get("Tokens"))
	return max(tokens, 1)
}
