package redisstore_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/redisstore"
)

const (
	fleetJobVar  = "POLITE_FLEET_JOB" // makes the test binary a worker
	fleetCallers = 4                  // in each worker
)

// A fleetJob tells a worker what to do.
type fleetJob struct {
	Name, URL   string
	Redis       []string
	Timeout     time.Duration // the store's
	Rate        polite.Rate
	Concurrency int
}

// fleetStamper marks each request with its sender and the time at which it left.
type fleetStamper struct {
	name string
	base http.Transport
}

func (s *fleetStamper) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Worker", s.name)
	req.Header.Set("Sent", strconv.FormatInt(time.Now().UnixNano(), 10))
	return s.base.RoundTrip(req)
}

// fleetWork is a worker's life: it calls as fast as it may until its input
// ends, and prints each change of the store's health and then the number of calls.
func fleetWork(t *testing.T, encoded string) {
	var job fleetJob
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		t.Fatal(err)
	}
	rdb := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: job.Redis})
	base := &fleetStamper{name: job.Name, base: http.Transport{MaxIdleConnsPerHost: fleetCallers}}
	client := polite.Must(polite.NewTransport(base, polite.Config{
		Default: polite.Policy{Rate: job.Rate, Concurrency: job.Concurrency},
		Store:   redisstore.New(rdb, redisstore.Options{Timeout: job.Timeout}),
		OnEvent: func(_ context.Context, e polite.Event) {
			if e.Kind == polite.EventStoreDown || e.Kind == polite.EventStoreUp {
				fmt.Println(e.Kind)
			}
		},
	})).Client()

	var (
		over    atomic.Bool
		served  atomic.Int64
		callers sync.WaitGroup
	)
	for range fleetCallers {
		callers.Go(func() {
			for !over.Load() {
				if err := fleetGet(client, job.URL); err != nil {
					if spent := errors.Is(err, polite.ErrPaused) && strings.HasSuffix(job.URL, "/quota"); !spent {
						t.Errorf("a call was lost: %v", err)
					}
					return
				}
				served.Add(1)
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	over.Store(true)
	callers.Wait()
	fmt.Println("served", served.Load())
}

func fleetGet(client *http.Client, url string) error {
	resp, err := client.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	return nil
}

// A fleetWorker is a worker's process, as the test sees it.
type fleetWorker struct {
	name  string
	cmd   *exec.Cmd
	input io.Closer
	wait  func() error

	mu     sync.Mutex
	served int
	health []string // its store_down and store_up events
	log    []string // all else that it printed
}

func fleetSpawn(t *testing.T, job fleetJob) *fleetWorker {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), polite.Must(os.Executable()), "-test.run=^TestFleet$", "-test.timeout=3m")
	cmd.Env = append(os.Environ(), fleetJobVar+"="+string(polite.Must(json.Marshal(job))), "GOMAXPROCS=1", "GORACE=atexit_sleep_ms=0")
	w := &fleetWorker{name: job.Name, cmd: cmd, input: polite.Must(cmd.StdinPipe())}
	output := polite.Must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var reading sync.WaitGroup
	reading.Go(func() { w.read(output) })
	w.wait = sync.OnceValue(func() error { reading.Wait(); return cmd.Wait() })
	t.Cleanup(func() {
		if w.kill(); t.Failed() {
			t.Logf("%s had the events %v, and printed:\n%s", w.name, w.health, strings.Join(w.log, "\n"))
		}
	})
	return w
}

func (w *fleetWorker) read(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		w.mu.Lock()
		switch line := lines.Text(); line {
		case "store_down", "store_up":
			w.health = append(w.health, line)
		default:
			_, _ = fmt.Sscanf(line, "served %d", &w.served)
			w.log = append(w.log, line)
		}
		w.mu.Unlock()
	}
}

func (w *fleetWorker) events() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.health)
}

// kill is kill -9.
func (w *fleetWorker) kill() {
	_ = w.cmd.Process.Kill()
	_ = w.wait()
}
