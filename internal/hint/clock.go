package hint

import (
	"hash/maphash"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/httpdate"
)

// These are in seconds, as Date is.
const (
	replayLag = 5 * 60 // a Date further behind the host's clock than this is a replay's
	dateSlack = 2      // how far rounding and transit can move two readings of one clock apart
	runningAt = 5      // how long a clock must keep time to show that it runs
)

var hostSeed = maphash.MakeSeed()

// A Clock follows a host's Date headers, to tell a response that was stored and
// replayed from a fresh one. A Date that is far behind is either a replay's or
// that of a clock that was set back. Only the latter keeps time afterwards.
//
// The zero value is ready, and safe for concurrent use. Every host has one, so its fields are small.
type Clock struct {
	readAt atomic.Uint32 // the Unix second of the latest reading

	mu         sync.Mutex
	host       uint32 // a hash of its name, or zero; hosts that share a Clock each start it anew
	offset     int32  // seconds by which the host's clock is ahead of ours
	lateOffset int32  // the same for the latest Dates that were far behind,
	lateSince  uint32 // and the Unix second of the first of them
}

// Sample takes in a response whose age does not matter. It reads at most one Date a second.
func (c *Clock) Sample(host string, h http.Header, now time.Time) {
	if c.readAt.Load() != uint32(now.Unix()) {
		c.Lag(host, h, now)
	}
}

// Lag takes in a response, and returns how old it is if it is a replay, or else zero.
func (c *Clock) Lag(host string, h http.Header, now time.Time) time.Duration {
	second := uint32(now.Unix())
	c.readAt.Store(second)
	lines := h["Date"]
	if len(lines) == 0 {
		return 0
	}
	date, ok := httpdate.Parse(lines[0], now)
	if !ok {
		return 0
	}
	offset := min(max(date.Unix()-now.Unix(), math.MinInt32), math.MaxInt32)
	id := uint32(maphash.String(hostSeed, host)) | 1

	c.mu.Lock()
	defer c.mu.Unlock()
	if lag := int64(c.offset) - offset; id == c.host && lag > replayLag {
		if drift := int64(c.lateOffset) - offset; c.lateSince == 0 || max(drift, -drift) > dateSlack {
			c.lateOffset, c.lateSince = int32(offset), second
		}
		if second < c.lateSince+runningAt {
			return time.Duration(lag) * time.Second
		}
	}
	c.host, c.offset, c.lateSince = id, int32(offset), 0
	return 0
}
