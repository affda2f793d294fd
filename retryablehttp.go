package polite

import (
	"context"
	"net/http"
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
	r := Retry{
		Attempts:  max(c.RetryMax+1, c.RetryMax, 1), // RetryMax+1 may overflow
		BaseDelay: min(max(c.RetryWaitMin, time.Microsecond), most),
		MaxDelay:  most,
	}
	if check := c.CheckRetry; check != nil {
		r.Check = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			retry, _ := check(ctx, resp, err) // there, an error does not stop a retry, and ErrorPropagatedRetryPolicy gives both
			return retry, nil
		}
	}
	if backoff := c.Backoff; backoff != nil {
		waitMin, waitMax := c.RetryWaitMin, c.RetryWaitMax
		r.Backoff = func(base, most time.Duration, attempt int, resp *http.Response) time.Duration {
			if base == r.BaseDelay && most == r.MaxDelay { // unchanged since, so it gets the values that it was written for
				base, most = waitMin, waitMax
			}
			return backoff(base, most, attempt, withoutRetryAfter(resp))
		}
	}
	return r
}

// withoutRetryAfter hides a wait that we keep anyway, and that go-retryablehttp
// would read against the local clock and without a cap.
func withoutRetryAfter(resp *http.Response) *http.Response {
	if resp == nil || resp.Header["Retry-After"] == nil {
		return resp
	}
	hidden := *resp
	hidden.Header = resp.Header.Clone()
	hidden.Header.Del("Retry-After")
	return &hidden
}
