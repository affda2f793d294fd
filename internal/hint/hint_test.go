package hint

import (
	"encoding/json"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite/internal/httpdate"
)

var now = time.Date(2026, time.March, 10, 12, 0, 0, 0, time.UTC)

// header builds a header of "Name: value" lines.
func header(lines ...string) http.Header {
	h := http.Header{}
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	return h
}

// The cases are constructed and model-labelled, not captured from servers.
func TestSignalCases(t *testing.T) {
	data, err := os.ReadFile("testdata/signal-cases.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name    string
		Now     time.Time
		Status  int
		Headers [][2]string
		Want    struct {
			Wait      *float64 `json:"wait_s"`
			Remaining *float64
			Reset     *float64 `json:"reset_s"`
		}
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		h := http.Header{}
		for _, field := range c.Headers {
			h.Add(field[0], field[1])
		}
		t.Run(c.Name, func(t *testing.T) {
			check := func(what string, got float64, known bool, want *float64) {
				switch {
				case want == nil && known:
					t.Errorf("%s: got %g, want none", what, got)
				case want != nil && (!known || math.Abs(got-*want) > 0.001):
					t.Errorf("%s: got %g, %t, want %g", what, got, known, *want)
				}
			}
			q, _ := binding(h, func() time.Time { return c.Now })
			wait, ok := Wait(c.Status, h, c.Now)
			if !ok && q.Remaining == 0 {
				wait, ok = q.Reset, q.Reset != unknown
			}
			check("wait", wait.Seconds(), ok, c.Want.Wait)
			check("remaining", float64(q.Remaining), q.Remaining != unknown, c.Want.Remaining)
			check("reset", q.Reset.Seconds(), q.Reset != unknown, c.Want.Reset)
		})
	}
}

func TestFirstReadableHeaderDecides(t *testing.T) {
	lines := []string{
		"retry-after-ms: 1000", "x-ms-retry-after-ms: 2000", "x-amz-retry-after: 3000",
		"retry-after: 4", "x-retry-after: 5",
	}
	for i, line := range slices.Clone(lines) {
		want := time.Duration(i+1) * time.Second
		if got, _ := Wait(429, header(lines...), now); got != want {
			t.Errorf("%q: got %v, want %v", lines, got, want)
		}
		lines[i] = line + "?"
	}
}

func TestLongestReadableLineWins(t *testing.T) {
	h := header("Retry-After: soon", "Retry-After: 20", "Retry-After: 5", "Retry-After: -1")
	if got, ok := Wait(429, h, now); got != 20*time.Second || !ok {
		t.Errorf("got %v, %t, want 20s", got, ok)
	}
}

func TestWaitStartsAtStatus300(t *testing.T) {
	for status, want := range map[int]bool{200: false, 299: false, 300: true, 599: true} {
		if _, ok := Wait(status, header("Retry-After: 1"), now); ok != want {
			t.Errorf("status %d: ok = %t, want %t", status, ok, want)
		}
	}
}

func TestShouldRetry(t *testing.T) {
	for _, c := range []struct {
		h         http.Header
		retry, ok bool
	}{
		{nil, false, false},
		{header("x-should-retry: true"), true, true},
		{header("x-should-retry: false"), false, true},
		{header("stripe-should-retry: true"), true, true},
		{header("x-should-retry: true", "stripe-should-retry: false"), false, true},
		{header("x-should-retry: false", "stripe-should-retry: true"), false, true},
		{header("x-should-retry: true", "x-should-retry: false"), false, true},
		{header("x-should-retry: True", "stripe-should-retry: 0"), false, false},
	} {
		if retry, ok := ShouldRetry(c.h); retry != c.retry || ok != c.ok {
			t.Errorf("%v: got %t, %t, want %t, %t", c.h, retry, ok, c.retry, c.ok)
		}
	}
}

func TestAbsentHeadersCostNoAllocation(t *testing.T) {
	h := header("Date: Tue, 10 Mar 2026 12:00:00 GMT", "Content-Type: text/plain")
	if n := testing.AllocsPerRun(100, func() {
		Wait(200, h, now)
		Wait(503, h, now)
		ShouldRetry(h)
	}); n != 0 {
		t.Errorf("%g allocations, want 0", n)
	}
}

func FuzzWait(f *testing.F) {
	f.Add("Tue, 10 Mar 2026 12:00:00 GMT", "1773144045", "")
	f.Add("0001-01-01T00:00:00Z", "Fri, 31 Dec 9999 23:59:59 GMT", "-1")
	f.Add("Sunday, 06-Nov-94 08:49:37 GMT", "30,1m", "1250.5")
	f.Fuzz(func(t *testing.T, date, seconds, millis string) {
		h := http.Header{"Date": {date}, "Retry-After": {seconds}, "Retry-After-Ms": {millis}}
		if wait, ok := Wait(429, h, now); wait < 0 || wait > httpdate.MaxWait || !ok && wait != 0 {
			t.Errorf("%q: got %v, %t", h, wait, ok)
		}
	})
}
