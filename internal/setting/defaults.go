package setting

import (
	"net/http"
	"time"
)

// The defaults, which a policy and a layer used alone have in common.
const (
	Burst       = 1
	Concurrency = 100
	MaxQueue    = 100_000
	MaxWait     = 2 * time.Minute
	MaxPause    = time.Hour
	MaxHosts    = 100_000

	Attempts  = 5
	BaseDelay = 200 * time.Millisecond
	MaxDelay  = 30 * time.Second
	Budget    = 0.2

	Failures      = 5
	Cooldown      = time.Second
	MaxCooldown   = time.Minute
	BreakerWindow = 30 * time.Second

	BlockedPause = time.Hour

	ConnectTimeout = 10 * time.Second
	WriteTimeout   = 5 * time.Minute
	ReadTimeout    = 10 * time.Minute
)

// BreakerWait is the default of Breaker.Wait, given Breaker.Cooldown as the
// user set it. People who name a cool-down expect calls to fail during it.
func BreakerWait(cooldown time.Duration) time.Duration {
	if cooldown != 0 {
		return Off
	}
	return 70 * time.Second // covers the probe at 1+2+4+8+16+32 s
}

// HeaderTimeout is the default of Timeout.Header. Other methods than GET and
// HEAD may start work, such as a model's completion, that takes minutes. A caller
// who has set a deadline has said how long an answer may take, as for a long poll.
func HeaderTimeout(method string, hasDeadline bool) time.Duration {
	if OnlyReads(method) && !hasDeadline {
		return time.Minute
	}
	return 10 * time.Minute
}

// OnlyReads reports whether method is GET or HEAD.
func OnlyReads(method string) bool {
	return method == http.MethodGet || method == "" || method == http.MethodHead
}
