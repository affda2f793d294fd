package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/robots"
)

const (
	robotsPath      = "/robots.txt"
	robotsLife      = 24 * time.Hour
	robotsRetry     = time.Minute // after a failed fetch, unless the host asks for longer
	robotsRedirects = 5
	robotsTimeout   = 3 * time.Minute // for one attempt, so that a file that drips cannot hold its callers for ever
)

// An origin is where a robots.txt comes from, and for whom it is read.
type origin struct{ scheme, host, agent string }

// A robotsFile is the result of a fetch. It is not changed once made.
type robotsFile struct {
	from    origin
	rules   *robots.Rules // nil allows all
	problem error         // why there are no rules, and nothing is allowed
	expires time.Time
}

// A robotsFetch is a fetch under way. It belongs to none of the calls that
// wait for it, and is cancelled when the last of them leaves.
type robotsFetch struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}

	// One of these is set by then.
	file     *robotsFile
	refusal  *Error // by our own layers, which says nothing of the file
	panicked any
}

// A robotsCache holds the robots.txt files of one state.
type robotsCache struct {
	mu      sync.Mutex
	files   []*robotsFile           // few, and a map would take 500 bytes a host
	fetches map[origin]*robotsFetch // nil between fetches, for the same reason
}

func (rc *robotsCache) fileLocked(from origin) *robotsFile {
	for _, f := range rc.files {
		if f.from == from {
			return f
		}
	}
	return nil
}

func (rc *robotsCache) endFetchLocked(from origin) {
	if delete(rc.fetches, from); len(rc.fetches) == 0 {
		rc.fetches = nil
	}
}

// lookUp returns the origin's file if it is fresh.
func (rc *robotsCache) lookUp(from origin, now time.Time) *robotsFile {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if f := rc.fileLocked(from); f != nil && now.Before(f.expires) {
		return f
	}
	return nil
}

// delay returns the longest Crawl-delay in force, since all the origins share one bucket.
func (rc *robotsCache) delay(now time.Time) (d time.Duration) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	for _, f := range rc.files {
		if now.Before(f.expires) {
			d = max(d, f.rules.Delay())
		}
	}
	return d
}

// holds reports whether any file is worth keeping: fresh, or a last good copy of up to a day more.
func (rc *robotsCache) holds(now time.Time) bool {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	rc.files = slices.DeleteFunc(rc.files, func(f *robotsFile) bool {
		return now.After(f.expires) && (f.problem != nil || now.Sub(f.expires) > robotsLife)
	})
	return len(rc.files) > 0
}

// forgetFailures lets the next call fetch a file that could not be had.
func (rc *robotsCache) forgetFailures() {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	rc.files = slices.DeleteFunc(rc.files, func(f *robotsFile) bool { return f.problem != nil })
}

// join returns the origin's fetch, which it starts if need be. If that fails, the host can put off the next by up to maxWait.
func (rc *robotsCache) join(from origin, via http.RoundTripper, maxWait time.Duration) *robotsFetch {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	f := rc.fetches[from]
	if f == nil {
		ctx, cancel := context.WithCancel(context.WithValue(context.Background(), robotsFetchKey{}, true))
		f = &robotsFetch{cancel: cancel, done: make(chan struct{})}
		if file := rc.fileLocked(from); file != nil && time.Now().Before(file.expires) { // it came since lookUp
			f.file = file
			close(f.done)
		} else {
			from.scheme, from.host = strings.Clone(from.scheme), strings.Clone(from.host) // parts of the caller's URL
			if rc.fetches == nil {
				rc.fetches = map[origin]*robotsFetch{}
			}
			rc.fetches[from] = f
			go rc.run(ctx, f, from, via, maxWait)
		}
	}
	f.waiters++
	return f
}

func (rc *robotsCache) leave(from origin, f *robotsFetch) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if f.waiters--; f.waiters == 0 {
		f.cancel()
		if rc.fetches[from] == f {
			rc.endFetchLocked(from)
		}
	}
}

func (rc *robotsCache) run(ctx context.Context, f *robotsFetch, from origin, via http.RoundTripper, maxWait time.Duration) {
	defer close(f.done)
	defer func() { f.panicked = recover() }()
	rules, wait, err := fetchRobots(ctx, from, via)

	rc.mu.Lock()
	defer rc.mu.Unlock()
	if ctx.Err() != nil {
		return // nobody waits
	}
	rc.endFetchLocked(from)
	now, old := time.Now(), rc.fileLocked(from)
	retryAt := now.Add(max(robotsRetry, min(wait, maxWait)))
	switch ours, _ := errors.AsType[*Error](err); {
	case err == nil:
		f.file = &robotsFile{rules: rules, expires: now.Add(robotsLife)}
	case errors.Is(err, robots.ErrWithheld):
		f.file = &robotsFile{expires: now.Add(robotsLife)}
		if old != nil {
			f.file.rules = old.rules
		}
	case old != nil && old.problem == nil:
		f.file = &robotsFile{rules: old.rules, expires: retryAt}
	case ours != nil && !ours.RetryAt.IsZero():
		f.refusal = ours
		return
	default:
		f.file = &robotsFile{problem: err, expires: retryAt}
	}
	f.file.from = from
	rc.files = append(slices.DeleteFunc(rc.files, func(f *robotsFile) bool { return f == old }), f.file)
}

// fetchRobots gets and reads the origin's robots.txt, as [robots.Read] does. wait is the response's Retry-After.
func fetchRobots(ctx context.Context, from origin, via http.RoundTripper) (rules *robots.Rules, wait time.Duration, err error) {
	ctx = WithOverride(ctx, Override{Attempts: 1, Timeout: Timeouts{Attempt: robotsTimeout}})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, from.scheme+"://"+from.host+robotsPath, nil)
	if err != nil {
		return nil, 0, err
	}
	req.Header.Set("User-Agent", from.agent)
	client := http.Client{Transport: via, CheckRedirect: func(_ *http.Request, hops []*http.Request) error {
		if len(hops) > robotsRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, 0, redact(errors.Unwrap(err), req)
	}
	defer resp.Body.Close()
	wait, _ = hint.Wait(resp.StatusCode, resp.Header, time.Now())
	rules, err = robots.Read(resp, from.agent)
	return rules, wait, err
}
