package compare

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/testserver"
)

const (
	target = "http://api.test/"
	rtt    = 22 * time.Millisecond
)

// get makes a call and reads its body. It returns the status, or zero if either failed.
func get(ctx context.Context, client *http.Client, url string) int {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0
	}
	defer func() { _ = resp.Body.Close() }()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		return 0
	}
	return resp.StatusCode
}

// work has the workers share the calls, and returns how many succeeded.
func work(ctx context.Context, client *http.Client, workers, calls int) int {
	var taken, succeeded atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for taken.Add(1) <= int64(calls) {
				if get(ctx, client, target) == http.StatusOK {
					succeeded.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(succeeded.Load())
}

func count(hits []testserver.Hit, status int) (n int) {
	for _, h := range hits {
		if h.Reply.Status == status {
			n++
		}
	}
	return n
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.0f s", d.Seconds()) }
