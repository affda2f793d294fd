// Package testvendor has mocks of large APIs for a [testserver.Server]. Each
// follows its vendor's documentation of rate limits, with the numbers that a test gives it.
package testvendor

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/polite/polite/internal/testserver"
)

// RTT is how long each mock takes to answer, unless it generates text.
const RTT = 40 * time.Millisecond

// JSON returns a reply with a body and further header names and values.
func JSON(status int, body string, header ...string) testserver.Reply {
	header = append(header, "Content-Type", "application/json", "Date", time.Now().UTC().Format(http.TimeFormat))
	return testserver.Status(status, header...).With(body).After(RTT)
}

// parse returns what a request's JSON has of a T.
func parse[T any](h testserver.Hit) (v T) {
	_ = json.Unmarshal([]byte(h.Body), &v) // a request without JSON has none of it
	return v
}

func wholeSeconds(d time.Duration) string { return fmt.Sprint(int64(math.Ceil(d.Seconds()))) }

// windows are fixed windows by name. Each begins at its first request.
type windows map[string]*window

type window struct {
	used int
	end  time.Duration
}

// take counts a request. It returns what is left, which is negative for a refusal, and the time to the reset.
func (ws windows) take(name string, at time.Duration, limit int, length time.Duration) (left int, reset time.Duration) {
	if ws[name] == nil || at >= ws[name].end {
		ws[name] = &window{end: at + length}
	}
	w := ws[name]
	w.used++
	return limit - w.used, w.end - at
}

// buckets are token buckets by name. Each begins full.
type buckets map[string]*bucket

type bucket struct {
	size, rate, level float64
	at                time.Duration
}

// get returns a bucket as of the given time. It gains rate in a second.
func (bs buckets) get(name string, at time.Duration, size, rate float64) *bucket {
	if bs[name] == nil {
		bs[name] = &bucket{size, rate, size, at}
	}
	b := bs[name]
	b.level, b.at = min(b.level+(at-b.at).Seconds()*rate, size), at
	return b
}

func (b *bucket) take(n float64) bool {
	if b.level < n {
		return false
	}
	b.level -= n
	return true
}

// until returns how long it takes to hold n.
func (b *bucket) until(n float64) time.Duration {
	return time.Duration(max(n-b.level, 0) / b.rate * float64(time.Second))
}
