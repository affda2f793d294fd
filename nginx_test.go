package polite_test

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
)

// nginxRefusals has 8 workers make calls each to a new nginx that allows 40 a second, and counts its 429s.
// There are fewer workers than its burst of 10, so a machine that stalls nginx cannot cause one.
func nginxRefusals(t *testing.T, client *http.Client, calls int) int64 {
	url := testprog.Nginx(t, 40, 10)
	defer client.CloseIdleConnections()
	var refused atomic.Int64
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range calls {
				resp, err := client.Get(url)
				if err != nil {
					t.Error(err)
					return
				}
				_, err = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
				if resp.StatusCode == http.StatusTooManyRequests {
					refused.Add(1)
				} else if err != nil || resp.StatusCode != http.StatusOK {
					t.Errorf("got status %d, error %v", resp.StatusCode, err)
				}
			}
		})
	}
	wg.Wait()
	return refused.Load()
}

func TestNginxRefusesNothingAtItsRate(t *testing.T) {
	t.Parallel()
	// With one attempt a call, no retry can hide a refusal.
	client := polite.Must(polite.NewClient(polite.Config{Default: polite.Policy{Rate: 40, Retry: Once}}))
	if n := nginxRefusals(t, client, 12); n != 0 {
		t.Errorf("nginx refused %d of 96 requests, want none", n)
	}
}

func TestNginxLimitIsLearned(t *testing.T) {
	testprog.Long(t)
	url := testprog.Nginx(t, 40, 10)
	var refused atomic.Int64
	counter := BaseFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := http.DefaultTransport.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusTooManyRequests {
			refused.Add(1)
		}
		return resp, err
	})
	r := &Rig{T: t, Client: polite.Must(polite.NewTransport(counter, polite.Config{})).Client()}
	began := time.Now()
	lost := r.JobOver(16, 1000, func(int) string { return url })
	rate := 1000 / time.Since(began).Seconds()
	t.Logf("%d refused, %.1f a second", refused.Load(), rate)
	if lost > 0 || refused.Load() > 40 || rate < 32 {
		t.Errorf("%d lost, want none, at most 40 refused and at least 32 a second", lost)
	}
}

func TestNginxRefusesAPlainClient(t *testing.T) {
	t.Parallel()
	if nginxRefusals(t, &http.Client{Transport: new(http.Transport)}, 50) == 0 {
		t.Error("nginx refused none of 400 unpaced requests, so its limit is not in force")
	}
}
