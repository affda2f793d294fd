package main

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"
)

// maxRequeues bounds the tries of a URL that its host keeps turning away
// while it serves others.
const maxRequeues = 10

// A crawler decides which URL goes next; pacing and retries are the client's.
//
// Each host has its own queue. With a shared one, a run of URLs on a slow
// host would soon have every worker waiting for that host.
type crawler struct {
	client   *http.Client
	perHost  int           // most workers that one host can take
	patience time.Duration // longest wait for a host that serves nothing
	workers  chan struct{} // holds a token for each call in flight
}

func newCrawler(client *http.Client, o options) *crawler {
	return &crawler{client, o.concurrency, o.patience, make(chan struct{}, o.workers)}
}

// A job is a target and what has come of it so far.
type job struct {
	target
	last     result
	requeues int
}

// crawl sends exactly one result for each target, even if ctx ends, and then
// closes the channel.
func (c *crawler) crawl(ctx context.Context, targets []target) <-chan result {
	byHost := map[string][]target{}
	for _, t := range targets {
		name := strings.ToLower(t.url.Host)
		byHost[name] = append(byHost[name], t)
	}

	results := make(chan result)
	var wg sync.WaitGroup
	for _, targets := range byHost {
		h := &host{queue: make(chan *job, len(targets))}
		for _, t := range targets {
			h.queue <- &job{target: t}
		}
		for range min(c.perHost, len(targets)) {
			wg.Go(func() { c.drain(ctx, h, results) })
		}
	}
	go func() {
		wg.Wait()
		close(results)
	}()
	return results
}

// drain works on h until its queue is empty. No job is stranded, since
// whoever puts one back looks at the queue again.
func (c *crawler) drain(ctx context.Context, h *host, results chan<- result) {
	for {
		select {
		case j := <-h.queue:
			if c.try(ctx, h, j) {
				results <- j.result()
			} else {
				h.queue <- j
			}
		default:
			return
		}
	}
}

// try fetches j once and reports whether that settles it. If not, it has
// waited until j is worth another try.
func (c *crawler) try(ctx context.Context, h *host, j *job) (settled bool) {
	select {
	case c.workers <- struct{}{}:
		j.last = fetch(ctx, c.client, j.url, j.last)
		<-c.workers
	case <-ctx.Done():
		j.last.interrupt()
		return true
	}

	if j.last.answered() {
		h.served()
	}
	if !j.last.again || j.requeues == maxRequeues {
		return true
	}
	// The floor keeps a missing or past RetryAt from making a busy loop.
	wait := max(time.Until(j.last.RetryAt), time.Second)
	if h.stuckFor()+wait > c.patience {
		if j.last.Error != "" {
			j.last.Error += "; raise -patience to have the crawl wait"
		}
		return true
	}
	// The wait comes before the next URL, not only before this one: the host
	// would refuse them all, and each would use up a requeue.
	if sleep(ctx, wait); ctx.Err() != nil {
		j.last.interrupt()
		return true
	}
	j.requeues++
	return false
}

// A host is the queue of one host, and how long it has been turning us away.
type host struct {
	queue chan *job // has room for all of the host's jobs

	mu    sync.Mutex
	stuck time.Time // the first refusal since it last answered
}

func (h *host) served() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stuck = time.Time{}
}

// stuckFor notes a refusal, and returns the time since the first in a row.
func (h *host) stuckFor() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stuck.IsZero() {
		h.stuck = time.Now()
	}
	return time.Since(h.stuck)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
