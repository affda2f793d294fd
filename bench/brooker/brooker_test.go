package brooker

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/transport"
)

const (
	clients = 100
	runs    = 20
)

// A row accepts a write only from a client that has read its latest version.
type row struct {
	mu              sync.Mutex
	version, writes int
}

func (r *row) read() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.version
}

func (r *row) write(version int) (status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes++
	if version != r.version {
		return http.StatusConflict
	}
	r.version++
	return http.StatusOK
}

// A link is one client's way to the row. One attempt is the read and the write: four hops.
type link struct {
	row  *row
	rand *rand.Rand
}

func (l link) hop() {
	time.Sleep(time.Duration(math.Abs(10+2*l.rand.NormFloat64()) * float64(time.Millisecond)))
}

func (l link) RoundTrip(req *http.Request) (*http.Response, error) {
	l.hop()
	version := l.row.read()
	l.hop()
	l.hop()
	status := l.row.write(version)
	l.hop()
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
}

type backoff = func(base, most time.Duration, attempt int, _ *http.Response) time.Duration

func none(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 0 }

func exponential(base, most time.Duration, attempt int, _ *http.Response) time.Duration {
	return time.Duration(min(math.Ldexp(float64(base), attempt), float64(most)))
}

// update changes the row through the retry layer alone, so that no pause or breaker has a say.
func update(ctx context.Context, l link, b backoff) error {
	rt, err := transport.Chain(l, transport.Retry{
		Attempts: 1000, Budget: polite.Off, BaseDelay: 10 * time.Millisecond, MaxDelay: 2 * time.Second, Backoff: b,
		Check: func(_ context.Context, resp *http.Response, err error) (bool, error) {
			return err == nil && resp.StatusCode == http.StatusConflict, nil
		},
	})
	if err != nil {
		return err
	}
	// Check cannot make a request safe to repeat. Being a PUT does.
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://db.test/row", nil)
	if err != nil {
		return err
	}
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// contend returns the mean number of writes, and the mean time until the last client is done.
func contend(t *testing.T, b backoff) (writes float64, took time.Duration) {
	for run := range uint64(runs) {
		synctest.Test(t, func(t *testing.T) {
			r, start := new(row), time.Now()
			var wg sync.WaitGroup
			for client := range uint64(clients) {
				wg.Go(func() {
					if err := update(t.Context(), link{r, rand.New(rand.NewPCG(run, client))}, b); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			if r.version != clients {
				t.Errorf("%d updates were applied, want %d", r.version, clients)
			}
			writes += float64(r.writes) / runs
			took += time.Since(start) / runs
		})
	}
	return writes, took
}

func TestFullJitterHalvesTheCalls(t *testing.T) {
	table := "| Backoff | Write calls | Time | Brooker's calls |\n|---|---|---|---|\n"
	measure := func(name string, b backoff, his float64) float64 {
		writes, took := contend(t, b)
		table += fmt.Sprintf("| %s | %.0f | %.1f s | %.0f |\n", name, writes, took.Seconds(), his)
		if math.Abs(writes/his-1) > 0.05 {
			t.Errorf("%s: %.0f calls, want within 5%% of Brooker's %.0f", name, writes, his)
		}
		return writes
	}
	eager := measure("None", none, 2425)
	plain := measure("Exponential", exponential, 1851)
	jittered := measure("Full jitter (the default)", nil, 796)
	fmt.Print(table)
	if jittered >= min(eager, plain)/2 {
		t.Errorf("full jitter made %.0f calls, want under half of %.0f and of %.0f", jittered, eager, plain)
	}
}
