package compare

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite/bench/rivals"
)

func heap() int {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the first only sets the contents of pools aside
	return heap()
}

func bytesAHost(t *testing.T, c contender) []cell {
	const hosts = 5000
	clients := map[string]*http.Client{}
	before := liveHeap()
	for i := range hosts {
		url, key := fmt.Sprintf("http://host%d.test/", i), ""
		if c.oneHost {
			key = url
		}
		if clients[key] == nil {
			clients[key] = c.client(drip{}, rivals.Settings{Rate: 10, Concurrency: 10})
		}
		if get(t.Context(), clients[key], url) != http.StatusOK {
			t.Fatalf("%s: the call to %s failed", c.name, url)
		}
	}
	each := max(liveHeap()-before, 0) / hosts
	runtime.KeepAlive(clients)
	return []cell{atMost("Bytes kept for a host", each, 2048)}
}

func upload(t *testing.T, c contender) []cell {
	const size = 1 << 30
	var received atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Store(n)
	}))
	defer server.Close()
	defer debug.FreeOSMemory()
	client := c.client(server.Client().Transport, rivals.Settings{})
	peak := peakHeap(func() {
		resp, err := client.Post(server.URL, "application/octet-stream", io.LimitReader(rand.NewChaCha8([32]byte{}), size))
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
			return
		}
		_ = resp.Body.Close()
	})
	if received.Load() != size {
		t.Errorf("%s: the server got %d bytes, want %d", c.name, received.Load(), size)
	}
	return []cell{atMost("1 GiB streamed upload: most heap added, MiB", (peak+1<<20-1)>>20, 16)}
}

// peakHeap returns the most by which the heap grew while f ran.
func peakHeap(f func()) (peak int) {
	before, done := liveHeap(), make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	for {
		select {
		case <-time.After(5 * time.Millisecond):
			peak = max(peak, heap()-before)
		case <-done:
			return max(peak, heap()-before)
		}
	}
}
