package policyfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/pattern"
)

const (
	pollEvery = 250 * time.Millisecond
	// Half a file is often valid YAML, so only time tells that its writer is done.
	stillFor = time.Second
)

// Watch keeps the policies of t in step with the file at path. It blocks until
// ctx ends, and then returns ctx.Err().
//
// Content is applied once it has stood still for a second, at the start too.
// Make t from [Load], so that the first requests follow the file as well.
//
// A file that stays missing, empty or bad for that second leaves the last good
// policy in force, and is reported once to onError, which may be nil and runs
// on Watch's goroutine. So is a max_hosts other than that of the first good
// content, which only a new transport can take; the rest of that file is applied.
//
// The file replaces all that t was given but the hooks: Retry.Check,
// Retry.Backoff, Throttled, Cost and Key stay with the default and with each rule, and a
// rule that the file lacks keeps its hooks alone. What each limit has counted is kept.
func Watch(ctx context.Context, path string, t *polite.Transport, onError func(error)) error {
	if t == nil {
		return errors.New("policyfile: Watch needs a transport: make one with polite.NewTransport")
	}
	if onError == nil {
		onError = func(error) {}
	}
	w := watcher{path: path, transport: t}
	if first := takeSnapshot(path); first.err == nil {
		if cfg, err := Parse(first.data); err == nil {
			w.maxHosts = &cfg.MaxHosts
		}
	}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if err := w.poll(time.Now()); err != nil {
			onError(err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

type watcher struct {
	path      string
	transport *polite.Transport

	seen     *snapshot // at the last poll
	since    time.Time // when that was first seen
	settled  *snapshot // the last to be applied or reported
	maxHosts *int      // of the first good content
}

// A snapshot is a file's content, or why there is none.
type snapshot struct {
	data []byte
	err  error
}

// takeSnapshot goes by the path each time, and so follows renames and symlinks.
func takeSnapshot(path string) *snapshot {
	// Opening a pipe would block, beyond the reach of the context.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return &snapshot{err: fmt.Errorf("%s: is not a regular file, so it cannot be watched: give the path of one", path)}
	}
	data, err := readFile(path)
	return &snapshot{data, err}
}

func (s *snapshot) equal(other *snapshot) bool {
	return other != nil && bytes.Equal(s.data, other.data) && fmt.Sprint(s.err) == fmt.Sprint(other.err)
}

func (w *watcher) poll(now time.Time) error {
	if s := takeSnapshot(w.path); !s.equal(w.seen) {
		w.seen, w.since = s, now
	}
	if now.Sub(w.since) < stillFor || w.seen.equal(w.settled) {
		return nil
	}
	w.settled = w.seen
	if w.seen.err != nil {
		return w.seen.err
	}
	return w.apply(w.seen.data)
}

func (w *watcher) apply(data []byte) error {
	cfg, err := parseNamed(w.path, data)
	if err != nil {
		return err
	}
	if err := w.transport.Update(keepHooks(cfg, w.transport)); err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	if w.maxHosts == nil {
		w.maxHosts = &cfg.MaxHosts
	}
	if cfg.MaxHosts != *w.maxHosts {
		return fmt.Errorf("%s: max_hosts: cannot change while the program runs: restart it; the rest of the file is applied", w.path)
	}
	return nil
}

// keepHooks returns the policies of cfg with the hooks that t has now.
func keepHooks(cfg polite.Config, t *polite.Transport) (polite.Policy, map[string]polite.Policy) {
	hosts := map[string]polite.Policy{}
	spelling := map[pattern.Pattern]string{}
	for key, p := range cfg.Hosts {
		hosts[key] = p
		if pat, err := pattern.Parse(key); err == nil {
			spelling[pat] = key
		}
	}
	oldDefault, oldHosts := t.Policies()
	for key, old := range oldHosts {
		if old.Retry.Check == nil && old.Retry.Backoff == nil && old.Throttled == nil && old.Cost == nil && old.Key == nil {
			continue
		}
		if pat, err := pattern.Parse(key); err == nil && spelling[pat] != "" {
			key = spelling[pat]
		}
		hosts[key] = withHooks(hosts[key], old)
	}
	return withHooks(cfg.Default, oldDefault), hosts
}

func withHooks(p, from polite.Policy) polite.Policy {
	p.Retry.Check, p.Retry.Backoff, p.Throttled = from.Retry.Check, from.Retry.Backoff, from.Throttled
	p.Cost, p.Key = from.Cost, from.Key
	return p
}
