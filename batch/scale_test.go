package batch_test

import (
	"container/heap"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
)

const pageTime = 50 * Ms

// unequalHosts returns the host of each of n URLs, sorted by host. The sizes follow Zipf's law, in a random order.
func unequalHosts(n, hosts int) (list []int) {
	var total float64
	for i := range hosts {
		total += 1 / float64(i+1)
	}
	for _, host := range rand.New(rand.NewPCG(1, 2)).Perm(hosts) {
		list = append(list, slices.Repeat([]int{host}, int(float64(n)/total/float64(host+1)+0.5))...)
	}
	return list
}

type times []time.Duration

func (t *times) Len() int           { return len(*t) }
func (t *times) Less(i, j int) bool { return (*t)[i] < (*t)[j] }
func (t *times) Swap(i, j int)      { (*t)[i], (*t)[j] = (*t)[j], (*t)[i] }
func (t *times) Push(x any)         { *t = append(*t, x.(time.Duration)) }
func (t *times) Pop() any {
	x := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return x
}

// ideal returns the least time that a list can take at one request a second to each host, with
// unlimited workers. A URL starts as soon as it is within the look-ahead and its host may be called.
func ideal(list []int, lookahead int) (end time.Duration) {
	var ends times
	var seen time.Duration
	free := map[int]time.Duration{}
	for _, host := range list {
		if len(ends) == lookahead {
			seen = heap.Pop(&ends).(time.Duration)
		}
		start := max(seen, free[host])
		free[host], end = start+Sec, max(end, start+pageTime)
		heap.Push(&ends, start+pageTime)
	}
	return end
}

// A pacedWeb is a server that remembers only when each host was last called, and fails the test if that was too soon.
type pacedWeb struct {
	*testing.T
	mu   sync.Mutex
	last map[string]time.Time
}

func (w *pacedWeb) RoundTrip(req *http.Request) (*http.Response, error) {
	w.mu.Lock()
	if gap := time.Since(w.last[req.URL.Host]); gap < Sec-time.Microsecond {
		w.Errorf("%s was called again after %v", req.URL.Host, gap)
	}
	w.last[req.URL.Host] = time.Now()
	w.mu.Unlock()
	time.Sleep(pageTime)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func pacedClient(t *testing.T) *http.Client {
	web := &pacedWeb{T: t, last: map[string]time.Time{}}
	return polite.Must(polite.Wrap(&http.Client{Transport: web}, polite.Config{Default: polite.Policy{Rate: 1}}))
}

func urls(n int, host func(i int) int) iter.Seq[*http.Request] {
	return func(yield func(*http.Request) bool) {
		for i := 0; i < n && yield(get(context.Background(), fmt.Sprintf("http://h%d.test/%d", host(i), i))); i++ {
		}
	}
}

// scale is what the sizes of these tests are divided by, unless the long tests are wanted.
func scale() int {
	if testprog.IsLong() {
		return 1
	}
	return 100
}

func TestUnequalHostsTakeTheIdealTimeForTheLookahead(t *testing.T) {
	sorted := unequalHosts(1_000_000/scale(), 10_000/scale())
	shuffled := slices.Clone(sorted)
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for name, list := range map[string][]int{"sorted": sorted, "shuffled": shuffled} {
		for _, lookahead := range []int{10_000 / scale(), 100_000 / scale()} {
			t.Run(fmt.Sprint(name, lookahead), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					began, handled := time.Now(), make([]atomic.Int32, len(list))
					err := batch.Run(t.Context(), pacedClient(t), urls(len(list), func(i int) int { return list[i] }), func(r *batch.Result) error {
						handled[polite.Must(strconv.Atoi(r.Request.URL.Path[1:]))].Add(1)
						return r.Err
					}, batch.Options{Lookahead: lookahead})
					took, least := time.Since(began), ideal(list, lookahead)
					t.Logf("%d URLs took %v, %.4f times the ideal %v", len(list), took, float64(took)/float64(least), least)
					if err != nil || took > least*11/10 {
						t.Errorf("got %v after %v, want at most 1.1 times %v", err, took, least)
					}
					for i := range handled {
						if n := handled[i].Load(); n != 1 {
							t.Fatalf("URL %d was handled %d times", i, n)
						}
					}
				})
			})
		}
	}
}

// peakHeap returns by how much the live heap grows during a run over n URLs, at ten points of which it is measured.
func peakHeap(t *testing.T, n, lookahead int) (peak int64) {
	t.Helper()
	hosts := unequalHosts(1_000_000/scale(), 10_000/scale())
	rand.New(rand.NewPCG(5, 6)).Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		done, before := 0, HeapInUse()
		err := batch.Run(t.Context(), pacedClient(t), urls(n, func(i int) int { return hosts[i%len(hosts)] }), func(r *batch.Result) error {
			mu.Lock()
			defer mu.Unlock()
			if done++; done%(n/10) == 1 {
				peak = max(peak, HeapInUse()-before)
			}
			return r.Err
		}, batch.Options{Lookahead: lookahead})
		if err != nil {
			t.Fatal(err)
		}
	})
	t.Logf("%d URLs with a look-ahead of %d: %.1f MB", n, lookahead, float64(peak)/1e6)
	return peak
}

func TestMemoryFollowsLookaheadAndNotTheList(t *testing.T) {
	n, lookahead := 1_000_000/scale(), 100_000/scale()
	usual, longer, narrower := peakHeap(t, n, lookahead), peakHeap(t, 10*n, lookahead), peakHeap(t, n, lookahead/10)
	if longer > usual*5/4 || narrower > usual*2/3 {
		t.Errorf("%d bytes, %d for ten times the list, and %d for a tenth of the look-ahead", usual, longer, narrower)
	}
}
