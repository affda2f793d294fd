// Package batch sends a long list of requests, and keeps every host as busy as its policy allows.
//
// A pool of workers over a list that is sorted by host soon has every worker waiting for one host. [Run]
// reads far ahead in the list instead, and gives a request a worker only when its host will take it. A request
// that waits, for its turn, a pause, a retry or the host of a redirect, holds no worker and no goroutine.
//
// Pacing, retries and what may be repeated stay with the client's policy. With a client that
// has no polite transport in it, Run is a pool of workers in which the hosts take turns.
package batch

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"net/http"
	"time"

	"github.com/polite/polite/internal/setting"
)

// Options are the bounds of a [Run]. A zero field has its default, and polite.Off lifts the bound.
type Options struct {
	// Workers limits the calls that are in flight or being handled. The default is 100.
	Workers int
	// Lookahead limits the requests that are taken from the list and not yet done, and so the memory.
	// Those from [Result.Add] count, but are never turned away. The default is 100,000.
	Lookahead int
	// Patience is how long a host may refuse everything before its requests fail. It takes the place of the
	// policy's MaxWait and Breaker.Wait. Waiting for the client's own rate uses up none. The default is 10m.
	Patience time.Duration
}

// A Result is what came of one request.
type Result struct {
	Request  *http.Request  // as the list or Add gave it
	Response *http.Response // nil if Err is set; its body is closed when the handler returns
	Err      error          // as from [http.Client.Do]
	Requeues int            // how often it was put back, for a retry or because its host refused everything

	run *run
}

// Add gives the run more work, such as a link. It never blocks, and is safe for concurrent use.
// Call it before the handler returns, since a run that has ended drops the request.
func (r *Result) Add(req *http.Request) {
	if r.run != nil { // a test of a handler may make its own Result
		r.run.add(req)
	}
}

var errNilRequest = errors.New("batch: a request is nil: check the error from http.NewRequest")

// Run sends the requests with c, or with [http.DefaultClient] if c is nil, and calls handle once for each.
//
// handle runs on the worker as soon as the headers are in, so several run at once. The list may be endless, and
// is read on a goroutine of its own. Each request keeps its own context, with its deadline, override and
// cost, and is also cancelled when the run stops.
//
// Run returns nil when the list and all that was added are done. It stops at the first error from handle, or
// at the end of ctx, and returns that error. Requests that are left are not handled, and their bodies are closed.
// A panic in handle, the list or the client stops the run likewise, and goes on in Run's caller.
//
// Run waits for its handlers and for the list to return. Only a list that is blocked, as on
// a channel, is left behind after a moment; it ends at its next request.
func Run(ctx context.Context, c *http.Client, requests iter.Seq[*http.Request], handle func(*Result) error, o Options) error {
	if err := setting.Join("batch", setting.Check("Options", o)); err != nil {
		return err
	}
	if handle == nil {
		return errors.New("batch: handle is nil: give a function that takes each Result")
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	o.Workers = bound(o.Workers, 100, math.MaxInt32)
	o.Lookahead = bound(o.Lookahead, 100_000, math.MaxInt)
	o.Patience = bound(o.Patience, 10*time.Minute, math.MaxInt64)
	return newRun(ctx, cmp.Or(c, http.DefaultClient), handle, o).do(requests)
}

func bound[N int | time.Duration](set, byDefault, none N) N {
	if set == setting.Off {
		return none
	}
	return min(cmp.Or(set, byDefault), none)
}
