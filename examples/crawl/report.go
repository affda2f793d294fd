package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A tally counts results, and the lines that got none.
type tally struct{ fetched, disallowed, failed, interrupted, repeated, bad int }

func (t *tally) add(r *result) {
	switch {
	case r.Interrupted:
		t.interrupted++
	case r.Disallowed:
		t.disallowed++
	case r.Error == "" && r.Status < http.StatusBadRequest:
		t.fetched++
	default:
		t.failed++
	}
}

func (t tally) String() string {
	some := func(n int, what string) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf(", %d %s", n, what)
	}
	return fmt.Sprintf("%d fetched, %d failed", t.fetched, t.failed) + some(t.disallowed, "disallowed by robots.txt") +
		some(t.interrupted, "interrupted") + some(t.repeated, "skipped as repeats") + some(t.bad, "skipped as bad")
}

// eraseLine is written before each result and message too, as all may go to one screen.
const eraseLine = "\r\x1b[K"

// A report writes each result as a line of JSON, and keeps a line of progress up to date on a terminal.
type report struct {
	mu             sync.Mutex
	results        *json.Encoder
	stderr, screen io.Writer
	start          time.Time
	tick           *time.Timer
	count          tally

	left, repeated, bad atomic.Int64 // of the lines read; those left have no result yet
}

func newReport(stdout, stderr, screen io.Writer) *report {
	r := &report{results: json.NewEncoder(stdout), stderr: stderr, screen: screen, start: time.Now()}
	r.results.SetEscapeHTML(false) // leave the & in URLs alone
	r.write(func() { r.tick = time.AfterFunc(time.Second, func() { r.write(func() { r.tick.Reset(time.Second) }) }) })
	return r
}

// write calls f with the line of progress out of the way, unless the report has ended.
func (r *report) write(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.screen != nil {
		_, _ = io.WriteString(r.screen, eraseLine)
		f()
		_, _ = fmt.Fprintf(r.screen, "%v, %d to go, %v", r.count, r.left.Load(), time.Since(r.start).Round(time.Second))
	}
}

func (r *report) add(res *result) (err error) {
	r.write(func() {
		r.left.Add(-1)
		r.count.add(res)
		if err = r.results.Encode(res); err != nil {
			err = fmt.Errorf("writing results: %w", err)
		}
	})
	return err
}

func (r *report) warn(file string, line int, problem string) {
	r.write(func() { _, _ = fmt.Fprintf(r.stderr, "crawl: %s, line %d: %s\n", file, line, problem) })
}

// end removes the line of progress.
func (r *report) end() tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tick.Stop()
	_, _ = io.WriteString(r.screen, eraseLine)
	r.screen, r.count.repeated, r.count.bad = nil, int(r.repeated.Load()), int(r.bad.Load())
	return r.count
}

// terminal returns w if it is a terminal, and otherwise a writer to nowhere.
func terminal(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return w
		}
	}
	return io.Discard
}
