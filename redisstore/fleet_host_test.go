package redisstore_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// A fleetHost is the server that the workers call, and counts what reaches it.
//
// It dates a request by its sender's stamp, which is from the same clock. When
// the test's process stalls, requests that came evenly are read in one bunch,
// and the time of reading would blame the fleet for that.
type fleetHost struct {
	url string

	mu             sync.Mutex
	served         fleetHits
	inFlight, most int
	refusal        chan time.Time // if not nil, the next request gets a 429, and this its time
}

type fleetHit struct {
	worker string
	at     time.Time
}

const (
	fleetSlow       = 100 * time.Millisecond // a response from /slow
	fleetRetryAfter = 4 * time.Second
	fleetQuota      = 1000 // that /quota announces, and does not enforce
)

func fleetServe(t *testing.T) *fleetHost {
	h := new(fleetHost)
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

func (h *fleetHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, _ := strconv.ParseInt(r.Header.Get("Sent"), 10, 64)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.refusal != nil {
		h.refusal <- time.Now()
		h.refusal = nil
		w.Header().Set("Retry-After", strconv.Itoa(int(fleetRetryAfter.Seconds())))
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	h.served = append(h.served, fleetHit{r.Header.Get("Worker"), time.Unix(0, sent)})
	if r.URL.Path == "/quota" {
		w.Header().Set("RateLimit", fmt.Sprintf(`"hourly";r=%d;t=3600`, max(fleetQuota-len(h.served), 0)))
	}
	h.inFlight++
	h.most = max(h.most, h.inFlight)
	h.mu.Unlock()
	switch r.URL.Path {
	case "/slow":
		time.Sleep(fleetSlow)
	case "/endless":
		<-r.Context().Done()
	}
	h.mu.Lock()
	h.inFlight--
}

// refuseOne answers the next request with a 429, and returns when it did.
func (h *fleetHost) refuseOne(t *testing.T) time.Time {
	t.Helper()
	refusal := make(chan time.Time, 1)
	h.mu.Lock()
	h.refusal = refusal
	h.mu.Unlock()
	fleetAwait(t, "a request to refuse", func() bool { return len(refusal) > 0 })
	return <-refusal
}

func (h *fleetHost) mostAtOnce() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.most
}

// since returns the requests served that were sent from a time on.
func (h *fleetHost) since(from time.Time) fleetHits {
	h.mu.Lock()
	hits := slices.Clone(h.served)
	h.mu.Unlock()
	slices.SortFunc(hits, func(a, b fleetHit) int { return a.at.Compare(b.at) })
	return hits[len(hits.before(from)):]
}

// watch returns the requests sent within a span, once it is over.
func (h *fleetHost) watch(t *testing.T, from time.Time, span time.Duration) fleetHits {
	t.Helper()
	end := from.Add(span)
	time.Sleep(time.Until(end))
	fleetAwait(t, "a request after the span", func() bool { return len(h.since(end)) > 0 })
	return h.since(from).before(end)
}

// fleetHits are requests in the order of their times.
type fleetHits []fleetHit

func (hits fleetHits) before(end time.Time) fleetHits {
	n, _ := slices.BinarySearchFunc(hits, end, func(h fleetHit, t time.Time) int { return h.at.Compare(t) })
	return hits[:n]
}

func (hits fleetHits) by(worker string) (n int) {
	for _, h := range hits {
		if h.worker == worker {
			n++
		}
	}
	return n
}

// busiestSecond returns the most requests in any second, wherever it starts.
func (hits fleetHits) busiestSecond() (most int) {
	for i, h := range hits {
		most = max(most, len(hits[i:].before(h.at.Add(time.Second))))
	}
	return most
}

func fleetAwait(t *testing.T, what string, done func() bool) {
	t.Helper()
	const patience = 20 * time.Second
	for end := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}
