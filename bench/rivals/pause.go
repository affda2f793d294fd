package rivals

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// A pause holds every call for as long as the latest 429 asked.
type pause struct{ until atomic.Int64 }

func (p *pause) hear(resp *http.Response) {
	if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil && resp.StatusCode == http.StatusTooManyRequests {
		p.until.Store(time.Now().Add(time.Duration(seconds) * time.Second).UnixNano())
	}
}

func (p *pause) wait(ctx context.Context) {
	select {
	case <-time.After(time.Until(time.Unix(0, p.until.Load()))):
	case <-ctx.Done():
	}
}
