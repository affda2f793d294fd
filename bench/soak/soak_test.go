package soak

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"maps"
	"math/rand/v2"
	"net/http"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
)

var length = flag.Duration("length", 2*time.Minute, "how long the workers go on starting calls")

const (
	numWorkers = 1000
	numHosts   = 200

	warmUp     = 3 * time.Second // the runtime keeps what it allocates for goroutines and sockets
	heapMargin = 1 << 20
	memory     = time.Minute // how long a server knows an attempt
)

type soak struct {
	t         *testing.T
	hosts     []*host
	base      *http.Transport
	transport *polite.Transport

	ids, clientConns, serverConns atomic.Int64

	mu     sync.Mutex
	counts map[string]int
}

func TestSoak(t *testing.T) {
	testprog.Long(t)
	s := newSoak(t)
	goroutines := runtime.NumGoroutine()
	s.run(warmUp)
	before := s.settle(goroutines)
	s.run(*length)
	after := s.settle(goroutines)

	t.Logf("goroutines: %d before, %d after; heap: %d KiB before, %d KiB after", goroutines, runtime.NumGoroutine(), before>>10, after>>10)
	if after > before+heapMargin {
		t.Errorf("the heap grew by %d KiB", (after-before)>>10)
	}
	for _, name := range slices.Sorted(maps.Keys(s.counts)) {
		t.Logf("%7d %s", s.counts[name], name)
	}
	needed := []string{"rate reached", "concurrency reached", "pauses", "updates", "POSTs applied", "calls: status 200", "calls: cancelled", "calls: timed out"}
	for _, fault := range faults {
		if fault != "" {
			needed = append(needed, "HTTP/1.1 "+fault, "HTTP/2.0 "+fault)
		}
	}
	for _, name := range needed {
		if s.counts[name] == 0 {
			t.Errorf("the run proves too little: it never saw %q", name)
		}
	}
}

func newSoak(t *testing.T) *soak {
	s := &soak{t: t, counts: map[string]int{}}
	roots, rules := x509.NewCertPool(), map[string]polite.Policy{}
	for i := range numHosts {
		h, p := s.startHost(i%2 == 0), randomPolicy()
		if cert := h.server.Certificate(); cert != nil {
			roots.AddCert(cert)
		}
		h.allow(p.Rate, p.Concurrency)
		s.hosts, rules[h.name()] = append(s.hosts, h), p
	}
	s.base = &http.Transport{
		DialContext:         s.dial,
		TLSClientConfig:     &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: maxSlots,
	}
	s.transport = polite.Must(polite.NewTransport(s, polite.Config{
		Default: polite.Policy{
			Burst:    burst,
			MaxQueue: 8, // or the slowest hosts would collect all the workers
			Retry:    polite.Retry{Attempts: 3},
			Breaker:  polite.Breaker{Failures: 3, Cooldown: time.Second, MaxCooldown: 2 * time.Second, Wait: 2 * time.Second},
			Timeout:  polite.Timeouts{Header: phaseTimeout, Read: phaseTimeout, Write: phaseTimeout},
		},
		Hosts:   rules,
		OnEvent: s.onEvent,
	}))
	return s
}

func randomPolicy() polite.Policy {
	p := polite.Policy{Rate: polite.Rate(1 + rand.N(maxRate)), Concurrency: 1 + rand.N(maxSlots)}
	if rand.N(4) > 0 { // a learned rate keeps a host below the bound that is being tested
		p.Adaptive = polite.Off
	}
	return p
}

func (h *host) name() string { return h.server.Listener.Addr().String() }

func (s *soak) newID() string { return strconv.FormatInt(s.ids.Add(1), 10) }

func (s *soak) count(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[name]++
}

// run has the workers start calls for d, and returns when all have ended.
func (s *soak) run(d time.Duration) {
	var workers sync.WaitGroup
	until := time.Now().Add(d)
	for range numWorkers {
		workers.Go(func() { s.work(until) })
	}
	for time.Now().Before(until) && !s.t.Failed() {
		time.Sleep(250 * time.Millisecond)
		s.update()
		s.transport.Stats()
	}
	jammed := time.AfterFunc(2*time.Minute, func() { panic("calls are still waiting two minutes after the end") })
	defer jammed.Stop()
	workers.Wait()
}

// update gives a few hosts new limits. While it is under way, the old and the new are both allowed.
func (s *soak) update() {
	def, rules := s.transport.Policies()
	changed := map[*host]polite.Policy{}
	for _, i := range rand.Perm(numHosts)[:5] {
		h, p := s.hosts[i], randomPolicy()
		old := rules[h.name()]
		h.allow(max(old.Rate, p.Rate), max(old.Concurrency, p.Concurrency))
		rules[h.name()], changed[h] = p, p
	}
	if rand.N(4) == 0 { // a new scope anywhere has every waiting call look for its state again
		rules["never-called.invalid"] = polite.Policy{Group: "group" + s.newID()}
	}
	if err := s.transport.Update(def, rules); err != nil {
		s.t.Error(err)
	}
	for h, p := range changed {
		h.allow(p.Rate, p.Concurrency)
		h.forget(time.Now().Add(-memory))
	}
	s.count("updates")
}

// settle waits until nothing is left of a run, and returns the size of the heap.
func (s *soak) settle(goroutines int) uint64 {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		s.base.CloseIdleConnections()
		total, client, server := s.transport.Stats().Total, s.clientConns.Load(), s.serverConns.Load()
		extra := runtime.NumGoroutine() - goroutines
		if total.InFlight == 0 && total.Queued == 0 && client == 0 && server == 0 && extra <= 0 {
			break
		}
		if time.Now().After(deadline) {
			_ = pprof.Lookup("goroutine").WriteTo(s.t.Output(), 1)
			s.t.Fatalf("left over: %d slots, %d waiters, %d connections at the client and %d at the servers, %d goroutines",
				total.InFlight, total.Queued, client, server, extra)
		}
	}
	for _, h := range s.hosts {
		h.forget(time.Now())
	}
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
