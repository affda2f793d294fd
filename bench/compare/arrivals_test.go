package compare

import (
	"flag"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/bench/rivals"
	"github.com/polite/polite/internal/testserver"
)

var picture = flag.String("picture", "", "draw the arrivals into this PNG `file`")

// The server of the picture allows 10 requests a second, and is down for a while.
const (
	outageStart = 40 * time.Second
	outageEnd   = 60 * time.Second
	span        = 100 * time.Second
)

// A timeline is what one contender sent during the span, and how many of its calls failed.
type timeline struct {
	name   string
	hits   []testserver.Hit
	failed int
}

// record has 50 workers keep calling, with 100 ms of other work between calls.
func record(t *testing.T, c contender) timeline {
	limited := tenASecond()
	server := testserver.New(func(h testserver.Hit) testserver.Reply {
		if h.At >= outageStart && h.At < outageEnd {
			return testserver.Status(503).After(rtt)
		}
		return limited(h)
	})
	client := c.client(server, rivals.Settings{})
	var failed atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	for range 50 {
		wg.Go(func() {
			for server.Now() < span {
				if get(t.Context(), client, target) != http.StatusOK {
					failed.Add(1)
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	time.Sleep(span - 1)
	return timeline{c.name, server.Hits(), int(failed.Load())}
}

func TestArrivals(t *testing.T) {
	var lines []timeline
	for _, c := range contenders {
		synctest.Test(t, func(t *testing.T) { lines = append(lines, record(t, c)) })
	}
	ours := lines[0]
	served, refused, down := count(ours.hits, 200), count(ours.hits, 429), count(ours.hits, 503)
	if served < 600 || refused > 100 || down > 20 || ours.failed > 0 {
		t.Errorf("polite: %d served, %d refused, %d sent into the outage, %d calls failed; want at least 600, at most 100, at most 20, and none",
			served, refused, down, ours.failed)
	}
	if *picture != "" {
		if err := drawPicture(*picture, lines); err != nil {
			t.Fatal(err)
		}
	}
}
