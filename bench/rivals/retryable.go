package rivals

import (
	"net/http"

	"github.com/hashicorp/go-retryablehttp"
)

// Retryable returns go-retryablehttp, which has no limits and so ignores the settings.
func Retryable(base http.RoundTripper, _ Settings) http.RoundTripper {
	return retrying(&http.Client{Transport: base, Timeout: attemptTimeout}, retryablehttp.DefaultRetryPolicy)
}

func retrying(client *http.Client, check retryablehttp.CheckRetry) http.RoundTripper {
	return &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
		HTTPClient:   client,
		RetryMax:     attempts - 1,
		RetryWaitMin: baseDelay,
		RetryWaitMax: maxDelay,
		CheckRetry:   check,
		Backoff:      retryablehttp.DefaultBackoff,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}}
}
