package rivals

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"
)

// ByHand returns what a careful programmer would assemble: go-retryablehttp
// over a channel semaphore, x/time/rate, gobreaker and context.WithTimeout.
func ByHand(base http.RoundTripper, s Settings) http.RoundTripper {
	h := &byHand{base: base, breaker: gobreaker.NewCircuitBreaker[*http.Response](gobreaker.Settings{
		Timeout:     cooldown,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= failures },
		IsExcluded:  func(err error) bool { return errors.Is(err, context.Canceled) },
	})}
	if s.Concurrency > 0 {
		h.slots = make(chan struct{}, s.Concurrency)
	}
	if s.Rate > 0 {
		h.tokens = rate.NewLimiter(rate.Limit(s.Rate), max(s.Burst, 1))
	}
	if s.SharedPause {
		h.pause = new(pause)
	}
	return retrying(&http.Client{Transport: h}, func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if errors.Is(err, gobreaker.ErrOpenState) {
			return false, nil
		}
		return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
	})
}

type byHand struct {
	base    http.RoundTripper
	slots   chan struct{} // nil for no limit
	tokens  *rate.Limiter // nil for no limit
	pause   *pause        // nil for none
	breaker *gobreaker.CircuitBreaker[*http.Response]
}

// errServer tells the breaker of a 5xx. The caller gets the response.
var errServer = errors.New("server error")

func (h *byHand) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := h.admit(req.Context()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(req.Context(), attemptTimeout)
	resp, err := h.breaker.Execute(func() (*http.Response, error) {
		resp, err := h.base.RoundTrip(req.WithContext(ctx))
		if err == nil && resp.StatusCode >= 500 {
			err = errServer
		}
		return resp, err
	})
	if resp == nil {
		cancel()
		h.release()
		return nil, err
	}
	if h.pause != nil {
		h.pause.hear(resp)
	}
	resp.Body = &heldBody{ReadCloser: resp.Body, owner: h, cancel: cancel}
	return resp, nil
}

// admit takes the slot first: tokens taken while the slots are stalled would all be spent at once.
func (h *byHand) admit(ctx context.Context) error {
	if h.slots != nil {
		select {
		case h.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if h.pause != nil {
		h.pause.wait(ctx)
	}
	if h.tokens != nil {
		if err := h.tokens.Wait(ctx); err != nil {
			h.release()
			return err
		}
	}
	return nil
}

func (h *byHand) release() {
	if h.slots != nil {
		<-h.slots
	}
}

// A heldBody keeps its attempt's slot and context until it is closed.
type heldBody struct {
	io.ReadCloser
	owner  *byHand
	cancel context.CancelFunc
	closed atomic.Bool
}

func (b *heldBody) Close() error {
	err := b.ReadCloser.Close()
	if !b.closed.Swap(true) {
		b.cancel()
		b.owner.release()
	}
	return err
}
