package vendors_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/polite/polite/internal/testrig"
)

// A caller makes calls with a credential in the given header.
type caller struct {
	*Rig
	header []string // names and values
}

func as(r *Rig, header ...string) caller { return caller{r, header} }

// send makes a POST of JSON or a form, or a GET if there is no body.
func (c caller) send(path, body string) Answer {
	req := c.Request(c.Context(), "GET", Site+path, nil)
	if body != "" {
		req = c.Request(c.Context(), "POST", Site+path, strings.NewReader(body))
		if req.Header.Set("Content-Type", "application/json"); body[0] != '{' {
			req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
	}
	for i := 0; i < len(c.header); i += 2 {
		req.Header.Set(c.header[i], c.header[i+1])
	}
	return c.Do(req)
}

func succeeded(status int, body string) bool {
	return status == 200 && !strings.Contains(body, `"error`)
}

// job has workers share calls, all of which must succeed, and returns how long that took.
func (c caller) job(workers, calls int, request func(n int) (path, body string)) time.Duration {
	c.Helper()
	began := time.Now()
	var wg sync.WaitGroup
	var next, lost atomic.Int64
	for range workers {
		wg.Go(func() {
			for n := int(next.Add(1)); n <= calls; n = int(next.Add(1)) {
				if a := c.send(request(n)); !succeeded(a.Status, a.Body) && lost.Add(1) == 1 {
					c.Errorf("call %d is lost: %+v", n, a)
				}
			}
		})
	}
	wg.Wait()
	return time.Since(began)
}

func (c caller) repeat(workers, calls int, path, body string) time.Duration {
	c.Helper()
	return c.job(workers, calls, func(int) (string, string) { return path, body })
}

// meanwhile starts a call, lets its first attempt be answered, and returns a function that waits for its success.
func (c caller) meanwhile(path, body string) (wait func()) {
	var wg sync.WaitGroup
	wg.Go(func() { c.repeat(1, 1, path, body) })
	c.Cleanup(wg.Wait)
	time.Sleep(100 * Ms)
	return wg.Wait
}

// wantPrompt checks that a call succeeds without waiting.
func (c caller) wantPrompt(path, body string, within time.Duration) {
	c.Helper()
	c.WantBetween("a call to "+path+" took", c.repeat(1, 1, path, body), 0, within)
}

// wantFinal checks that a call ends in its first answer.
func (c caller) wantFinal(path, body string, status int, text string) {
	c.Helper()
	before := len(c.Hits())
	if a := c.send(path, body); a.Status != status || !strings.Contains(a.Body, text) || a.Elapsed > 50*Ms || len(c.Hits()) != before+1 {
		c.Errorf("got %+v after %d attempts, want the first answer at once: a %d with %q", a, len(c.Hits())-before, status, text)
	}
}

func wantRefusals(r *Rig, least, most int) {
	r.Helper()
	n := 0
	for _, h := range r.Hits() {
		if !succeeded(h.Reply.Status, h.Reply.Body) {
			n++
		}
	}
	if r.Logf("%d of %d attempts refused, in %v", n, len(r.Hits()), r.Now()); n < least || n > most {
		r.Errorf("want %d to %d refused", least, most)
	}
}
