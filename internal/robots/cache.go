package robots

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
)

// Life is how long a fetched file stays fresh.
const Life = 24 * time.Hour

// retryAfter is how long a failed fetch stands, unless the host asks for longer.
const retryAfter = time.Minute

// An Origin is where a robots.txt comes from, and the User-Agent for which it is read.
type Origin struct{ Scheme, Host, Agent string }

// A File is what is known of an origin's robots.txt. It is not changed once made.
type File struct {
	Rules   *Rules    // nil allows all, unless there is a Problem
	Problem error     // why the file cannot be had, in which case nothing is allowed
	Expires time.Time // when to fetch it again

	from Origin
}

// A Cache holds the latest [File] of each of one host's few origins. Callers
// that miss at the same time share one fetch. If a fetch fails, the last good
// rules stay in force. The zero value is ready, and safe for concurrent use.
type Cache struct {
	mu        sync.Mutex
	*contents // nil until the first fetch, since every host has a Cache
}

type contents struct {
	files   []*File                 // few, and a map would take 500 bytes a host
	fetches map[Origin]*sharedFetch // nil between fetches, for the same reason
}

// A sharedFetch is a fetch under way. It belongs to none of the callers that
// wait for it, and is cancelled when the last of them leaves.
type sharedFetch struct {
	waiters int // under Cache.mu
	cancel  context.CancelFunc
	done    chan struct{}

	// One of these is set when done is closed, if anyone still waits.
	file     *File
	refusal  error
	panicked any
}

// Fresh returns the origin's file, or nil if there is none or it has expired.
func (c *Cache) Fresh(from Origin, now time.Time) *File {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.freshLocked(from, now)
}

// Fetching reports whether the origin's file is being fetched.
func (c *Cache) Fetching(from Origin) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contents != nil && c.fetches[from] != nil
}

// Fetch joins the origin's fetch, or starts one from src, and waits for it. A
// file that cannot be had is no error: see [File.Problem]. The error is ctx's,
// or one that src.Refused reports. If the fetch panics, so does Fetch, as if
// its caller had made the request.
func (c *Cache) Fetch(ctx context.Context, from Origin, src Source) (*File, error) {
	f := c.join(from, src)
	defer c.leave(from, f)
	select {
	case <-f.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f.panicked != nil {
		panic(f.panicked)
	}
	return f.file, f.refusal
}

// Delay returns the longest Crawl-delay of the fresh files, since a host's origins share one rate.
func (c *Cache) Delay(now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.contents == nil {
		return 0
	}
	var longest time.Duration
	for _, f := range c.files {
		if now.Before(f.Expires) {
			longest = max(longest, f.Rules.Delay())
		}
	}
	return longest
}

// Holds reports whether any file is worth keeping, and drops those that are not.
// A file is worth keeping while it is fresh and, if it is a good copy, for [Life] more.
func (c *Cache) Holds(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.contents == nil {
		return false
	}
	c.files = slices.DeleteFunc(c.files, func(f *File) bool {
		return now.After(f.Expires) && (f.Problem != nil || now.Sub(f.Expires) > Life)
	})
	return len(c.files) > 0
}

// ForgetFailures lets the next caller fetch a file that could not be had.
func (c *Cache) ForgetFailures() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.contents != nil {
		c.files = slices.DeleteFunc(c.files, func(f *File) bool { return f.Problem != nil })
	}
}

func (c *Cache) fileLocked(from Origin) *File {
	if c.contents == nil {
		return nil
	}
	for _, f := range c.files {
		if f.from == from {
			return f
		}
	}
	return nil
}

func (c *Cache) freshLocked(from Origin, now time.Time) *File {
	if f := c.fileLocked(from); f != nil && now.Before(f.Expires) {
		return f
	}
	return nil
}

// join adds a waiter to the origin's fetch, which it starts if need be.
func (c *Cache) join(from Origin, src Source) *sharedFetch {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.contents == nil {
		c.contents = new(contents)
	}
	f := c.fetches[from]
	if f == nil {
		f = c.startLocked(from, src)
	}
	f.waiters++
	return f
}

func (c *Cache) startLocked(from Origin, src Source) *sharedFetch {
	ctx, cancel := context.WithCancel(context.Background())
	f := &sharedFetch{cancel: cancel, done: make(chan struct{}), file: c.freshLocked(from, time.Now())}
	if f.file != nil { // it came since the caller asked Fresh
		close(f.done)
		return f
	}
	from.Scheme, from.Host = strings.Clone(from.Scheme), strings.Clone(from.Host) // parts of the caller's URL
	if c.fetches == nil {
		c.fetches = map[Origin]*sharedFetch{}
	}
	c.fetches[from] = f
	go c.run(ctx, f, from, src)
	return f
}

func (c *Cache) leave(from Origin, f *sharedFetch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.waiters--
	if f.waiters > 0 {
		return
	}
	f.cancel()
	if c.fetches[from] == f {
		c.endFetchLocked(from)
	}
}

func (c *Cache) endFetchLocked(from Origin) {
	delete(c.fetches, from)
	if len(c.fetches) == 0 {
		c.fetches = nil
	}
}

// run does the fetch, keeps the result and wakes the waiters.
func (c *Cache) run(ctx context.Context, f *sharedFetch, from Origin, src Source) {
	defer close(f.done)
	defer func() { f.panicked = recover() }()
	rules, wait, err := src.get(ctx, from)
	refused := err != nil && src.Refused != nil && src.Refused(err)

	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() != nil {
		return // nobody waits
	}
	c.endFetchLocked(from)
	now, old := time.Now(), c.fileLocked(from)
	retryAt := now.Add(max(retryAfter, min(wait, src.MaxWait)))
	switch {
	case err == nil:
		f.file = &File{Rules: rules, Expires: now.Add(Life)}
	case errors.Is(err, ErrWithheld):
		f.file = &File{Expires: now.Add(Life)}
		if old != nil {
			f.file.Rules = old.Rules
		}
	case old != nil && old.Problem == nil:
		f.file = &File{Rules: old.Rules, Expires: retryAt}
	case refused:
		f.refusal = err
		return
	default:
		f.file = &File{Problem: err, Expires: retryAt}
	}
	f.file.from = from
	c.files = append(slices.DeleteFunc(c.files, func(f *File) bool { return f == old }), f.file)
}
