package polite

import (
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// FromRetryableHTTP returns the attempts, waits, CheckRetry and Backoff of c as
// a [Retry]. Requests that are unsafe to repeat are still not retried. A nil c
// gives the defaults.
func FromRetryableHTTP(c *retryablehttp.Client) Retry {
	if c == nil {
		return Retry{}
	}
	// There, zero means no wait, and the maximum wins over the minimum.
	most := max(c.RetryWaitMax, time.Microsecond)
	return Retry{
		Attempts:  max(c.RetryMax+1, c.RetryMax, 1), // RetryMax+1 may overflow
		BaseDelay: min(max(c.RetryWaitMin, time.Microsecond), most),
		MaxDelay:  most,
		Check:     c.CheckRetry,
		Backoff:   c.Backoff,
	}
}
