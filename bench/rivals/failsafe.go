package rivals

import (
	"errors"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
)

// patience makes failsafe-go's limiters queue. By default they refuse.
const patience = time.Hour

// Failsafe returns failsafe-go's retry, bulkhead, rate limiter, breaker and timeout, outermost first.
func Failsafe(base http.RoundTripper, s Settings) http.RoundTripper {
	policies := []failsafe.Policy[*http.Response]{failsafeRetry()}
	if s.Concurrency > 0 {
		policies = append(policies, bulkhead.NewBuilder[*http.Response](uint(s.Concurrency)).WithMaxWaitTime(patience).Build())
	}
	if s.SharedPause {
		policies = append(policies, failsafePause()...)
	}
	if s.Rate > 0 {
		policies = append(policies, failsafeLimiter(s).WithMaxWaitTime(patience).Build())
	}
	breaker := circuitbreaker.NewBuilder[*http.Response]().
		HandleIf(func(resp *http.Response, err error) bool { return err != nil || resp.StatusCode >= 500 }).
		WithFailureThreshold(failures).
		WithSuccessThreshold(1).
		WithDelay(cooldown).
		Build()
	return failsafehttp.NewRoundTripper(base, append(policies, breaker, timeout.New[*http.Response](attemptTimeout))...)
}

func failsafeRetry() retrypolicy.RetryPolicy[*http.Response] {
	return failsafehttp.NewRetryPolicyBuilder().
		WithMaxAttempts(attempts).
		WithBackoff(baseDelay, maxDelay).
		AbortOnErrors(circuitbreaker.ErrOpen).
		ReturnLastFailure().
		OnRetryScheduled(func(e failsafe.ExecutionScheduledEvent[*http.Response]) {
			if resp := e.LastResult(); resp != nil { // failsafe-go leaves it open
				_ = resp.Body.Close()
			}
		}).
		Build()
}

// failsafePause is a second breaker, which a 429 opens for its Retry-After, and a retry that waits for it.
func failsafePause() []failsafe.Policy[*http.Response] {
	breaker := circuitbreaker.NewBuilder[*http.Response]().
		HandleIf(func(resp *http.Response, _ error) bool {
			return resp != nil && resp.StatusCode == http.StatusTooManyRequests
		}).
		WithDelayFunc(failsafehttp.DelayFunc).
		Build()
	wait := retrypolicy.NewBuilder[*http.Response]().
		HandleIf(func(_ *http.Response, err error) bool {
			return errors.Is(err, circuitbreaker.ErrOpen) && breaker.IsOpen()
		}).
		WithMaxAttempts(-1).
		WithDelayFunc(func(failsafe.ExecutionAttempt[*http.Response]) time.Duration {
			return breaker.RemainingDelay() + time.Millisecond
		}).
		Build()
	return []failsafe.Policy[*http.Response]{wait, breaker}
}

// failsafeLimiter comes as near to a token bucket as failsafe-go does: even gaps, or a burst in each fixed window.
func failsafeLimiter(s Settings) ratelimiter.Builder[*http.Response] {
	burst := max(s.Burst, 1)
	period := max(time.Duration(float64(burst)/s.Rate*float64(time.Second)), 1)
	if burst == 1 {
		return ratelimiter.NewSmoothBuilderWithMaxRate[*http.Response](period)
	}
	return ratelimiter.NewBurstyBuilder[*http.Response](uint(burst), period)
}
