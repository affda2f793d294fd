package batch_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

func get(ctx context.Context, url string) *http.Request {
	return polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
}

// pages returns n requests for each host, sorted by host.
func pages(n int, hosts ...string) (list []*http.Request) {
	for _, host := range hosts {
		for i := range n {
			list = append(list, get(context.Background(), fmt.Sprintf("http://%s/%d", host, i)))
		}
	}
	return list
}

// names returns n hosts, made from the format.
func names(format string, n int) (hosts []string) {
	for i := range n {
		hosts = append(hosts, fmt.Sprintf(format, i))
	}
	return hosts
}

// onTop puts a RoundTripper of the user's above the client's transport.
func onTop(c *http.Client) { c.Transport = BaseFunc(c.Transport.RoundTrip) }

// play runs a story twice: with the polite transport as the client's own, and beneath another RoundTripper.
func play(t *testing.T, p polite.Policy, h testserver.Handler, story func(*Rig)) {
	t.Helper()
	t.Run("direct", func(t *testing.T) { Play(t, p, h, story) })
	t.Run("wrapped", func(t *testing.T) {
		Play(t, p, h, func(r *Rig) {
			onTop(r.Client)
			story(r)
		})
	})
}

// An outcome is what a handler was given. Elapsed is since the server's start.
type outcome struct {
	Answer
	requeues int
	final    string // the response's URL
}

// run returns the outcomes in the list's order, once it has checked that each request had exactly one.
func run(r *Rig, list []*http.Request, o batch.Options) []outcome {
	r.Helper()
	var mu sync.Mutex
	byRequest := map[*http.Request][]outcome{}
	err := batch.Run(r.Context(), r.Client, slices.Values(list), func(res *batch.Result) error {
		out := outcome{Answer: Answer{Err: res.Err, Elapsed: r.Now()}, requeues: res.Requeues}
		if res.Err == nil {
			body, err := io.ReadAll(res.Response.Body)
			out.Status, out.Body, out.Err, out.final = res.Response.StatusCode, string(body), err, res.Response.Request.URL.String()
		}
		mu.Lock()
		defer mu.Unlock()
		byRequest[res.Request] = append(byRequest[res.Request], out)
		return nil
	}, o)
	if err != nil {
		r.Fatal(err)
	}
	var all []outcome
	for _, req := range list {
		if len(byRequest[req]) != 1 {
			r.Fatalf("%v was handled %d times", req.URL, len(byRequest[req]))
		}
		all = append(all, byRequest[req][0])
	}
	if open, _ := r.Open(); open != 0 {
		r.Fatalf("%d response bodies are left open", open)
	}
	return all
}

// runAll is run for a list in which every request must end in a 200.
func runAll(r *Rig, list []*http.Request, o batch.Options) []outcome {
	r.Helper()
	all := run(r, list, o)
	for _, out := range all {
		r.WantStatus(out.Answer, http.StatusOK)
	}
	return all
}

// arrivals returns when the requests for a host reached the server.
func arrivals(r *Rig, host string) (at []time.Duration) {
	for _, h := range r.Hits() {
		if h.Host == host {
			at = append(at, h.At)
		}
	}
	return at
}

// wantDoneBy checks when the last of the outcomes was handled.
func wantDoneBy(r *Rig, all []outcome, limit time.Duration) {
	r.Helper()
	for _, out := range all {
		r.WantBetween("the end of a request", out.Elapsed, 0, limit)
	}
}

func ignore(*batch.Result) error { return nil }

var oneWorker = batch.Options{Workers: 1}
