package filestore_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
	"github.com/polite/polite/internal/storetest"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
)

// roles are what the test binary can be run as. Each gets the path of the file and one more argument.
var roles = map[string]func(path, arg string){"spender": spend, "victim": collectPauses, "admitter": admit, "opener": openAgainAndAgain}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv("FILESTORE_ROLE")]; role != nil {
		role(os.Args[1], os.Args[2])
		return
	}
	m.Run()
}

// A process is the test binary in a role.
type process struct {
	*exec.Cmd
	in  io.Closer
	out *bufio.Scanner
}

// start returns a process that has printed its first line. It goes on once its input is closed.
func start(t testing.TB, role, path, arg string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	cmd := exec.CommandContext(ctx, polite.Must(os.Executable()), path, arg)
	cmd.Env, cmd.Stderr = append(os.Environ(), "FILESTORE_ROLE="+role), os.Stderr
	p := &process{cmd, polite.Must(cmd.StdinPipe()), bufio.NewScanner(polite.Must(cmd.StdoutPipe()))}
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	if err := cmd.Start(); err != nil || !p.out.Scan() {
		t.Fatalf("the %s did not start: %v", role, err)
	}
	return p
}

func awaitSignal() {
	fmt.Println("ready")
	_, _ = io.ReadAll(os.Stdin)
}

// lines returns what the process prints until it ends, and how it ends.
func (p *process) lines() (lines []string, err error) {
	for p.out.Scan() {
		lines = append(lines, p.out.Text())
	}
	return lines, p.Wait()
}

// runTogether starts processes at one moment, and returns all that they print.
func runTogether(t testing.TB, n int, role, path, arg string) (all []string) {
	t.Helper()
	var processes []*process
	for range n {
		processes = append(processes, start(t, role, path, arg))
	}
	for _, p := range processes {
		_ = p.in.Close()
	}
	for _, p := range processes {
		lines, err := p.lines()
		if err != nil {
			t.Fatalf("a %s failed: %v", role, err)
		}
		all = append(all, lines...)
	}
	return all
}

const spendRate, spendSlots, spendBudget = 50, 3, 150

// spend calls url until the day's budget is spent.
func spend(path, url string) {
	awaitSignal()
	client := polite.Must(polite.NewClient(polite.Config{
		Default: polite.Policy{Rate: spendRate, Concurrency: spendSlots, Limits: []polite.Limit{{Max: spendBudget, Window: day}}},
		Store:   polite.Must(filestore.Open(path)),
	}))
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range spendBudget {
				resp, err := client.Get(url + "/" + strconv.Itoa(os.Getpid()))
				if errors.Is(err, polite.ErrRateLimited) {
					return
				}
				_ = polite.Must(resp, err).Body.Close()
			}
		})
	}
	wg.Wait()
}

func TestFourProcessesKeepOneLimit(t *testing.T) {
	var mu sync.Mutex
	var arrivals []time.Time
	var inFlight, peak int
	callers := map[string]int{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		inFlight++
		callers[r.URL.Path]++
		arrivals, peak = append(arrivals, time.Now()), max(peak, inFlight)
		slow := len(arrivals) > spendBudget-30 // until then the rate binds, and from then the concurrency
		mu.Unlock()
		if slow {
			time.Sleep(200 * time.Millisecond)
		}
		mu.Lock()
		defer mu.Unlock()
		inFlight--
	}))
	defer server.Close()

	path, began := newPath(t), time.Now()
	runTogether(t, 4, "spender", path, server.URL) // they race to create the file too
	runTogether(t, 1, "spender", path, server.URL)

	mu.Lock()
	defer mu.Unlock()
	want(t, "requests", len(arrivals), spendBudget)
	want(t, "at once", peak, spendSlots)
	between(t, "processes that had a turn", len(callers), 4, 5) // the last may find a grant that another gave back
	for i, at := range arrivals {
		if least := time.Duration(i) * time.Second / spendRate; at.Sub(began) < least {
			t.Fatalf("request %d came after %v, and the rate allows it after %v", i+1, at.Sub(began), least)
		}
	}
	t.Logf("%.1f a second while the rate binds; by process: %v", 100/arrivals[110].Sub(arrivals[10]).Seconds(), callers)
}

var oneSlot = polite.Policy{Concurrency: 1, Retry: polite.Retry{Attempts: 1}}

// collectPauses takes the one slot of a host and keeps it. It then has other hosts throttle it, and prints each once the call has returned.
func collectPauses(path, name string) {
	awaitSignal()
	host := testserver.New(func(h testserver.Hit) testserver.Reply {
		if h.Host == name+".test" {
			return testserver.Reply{Body: "never read"}
		}
		return testserver.Status(http.StatusTooManyRequests, "Retry-After", "3000")
	})
	transport := polite.Must(polite.NewTransport(host, polite.Config{Default: oneSlot, Store: polite.Must(filestore.Open(path))}))
	held := polite.Must(transport.RoundTrip(httptest.NewRequest(http.MethodGet, "http://"+name+".test", nil)))
	defer held.Body.Close()
	for i := range 100_000 {
		c := call{Host: fmt.Sprintf("%d.%s.test", i, name)}
		polite.Must(c.Do(context.Background(), transport))
		fmt.Println(c.Host)
	}
}

// kill lets a process run for d, and returns what it has printed.
func (p *process) kill(t *testing.T, d time.Duration) []string {
	_ = p.in.Close()
	time.AfterFunc(d, func() { _ = p.Process.Kill() })
	lines, _ := p.lines()
	if p.ProcessState.ExitCode() == 2 {
		t.Error("a process panicked before it was killed")
	}
	return lines
}

// mustHavePauses opens the file afresh, and calls each host that was paused.
func mustHavePauses(t *testing.T, path string, hosts []string) {
	t.Helper()
	store := open(t, path)
	f := storetest.NewFleet(t, func() polite.Store { return store })
	transport := f.JoinWith(oneSlot)
	for _, host := range hosts {
		f.Fails(transport, call{Host: host}, polite.ErrPaused)
	}
	want(t, "closing", store.Close(), nil)
}

func TestKilledProcessLosesNoPauseAndFreesItsSlot(t *testing.T) {
	rounds := 8
	if testprog.IsLong() {
		rounds = 100
	}
	random, path := rand.New(rand.NewPCG(1, 2)), newPath(t)
	var paused, holders []string
	for round := 0; round < rounds || len(holders) == 0 && round < 10*rounds; round++ {
		var wg sync.WaitGroup
		var printed [2][]string
		for i := range printed { // the one that lives longer must get past the other's death
			p, life := start(t, "victim", path, fmt.Sprintf("r%dp%d", round, i)), time.Duration(random.Int64N(int64(time.Duration(200+10*round)*time.Millisecond)))
			wg.Go(func() { printed[i] = p.kill(t, life) })
		}
		wg.Wait()
		for _, hosts := range printed {
			if len(hosts) > 0 {
				_, holder, _ := strings.Cut(hosts[0], ".")
				paused, holders = append(paused, hosts...), append(holders, holder)
			}
		}
		if round%3 == 2 { // otherwise the next processes find the log as it was left
			mustHavePauses(t, path, printed[0])
		}
	}
	killed := time.Now()
	between(t, "pauses", len(paused), 1, 1<<30)
	t.Logf("%d kills, %d pauses", 2*rounds, len(paused))

	f := storetest.NewFleet(t, func() polite.Store { return open(t, path) })
	transport := f.JoinWith(oneSlot)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, host := range holders {
		if _, err := (call{Host: host}).Do(ctx, transport); err != nil {
			t.Fatalf("the slot of %s: %v", host, err)
		}
	}
	t.Logf("all slots were back after %v", time.Since(killed))
	mustHavePauses(t, path, paused)
}

func TestProcessKilledWhileItMakesTheFileLeavesOneThatOpens(t *testing.T) {
	began := time.Now()
	open(t, newPath(t))
	random, making := rand.New(rand.NewPCG(3, 4)), time.Since(began)
	for range 25 {
		path := newPath(t)
		mustHavePauses(t, path, start(t, "victim", path, "a").kill(t, time.Duration(random.Int64N(int64(2*making+1)))))
	}
}

// openAgainAndAgain makes each of so many calls with a store of its own, under a limit of 50 a day. It prints those that are sent.
func openAgainAndAgain(path, runs string) {
	awaitSignal()
	for range polite.Must(strconv.Atoi(runs)) {
		store := polite.Must(filestore.Open(path))
		t := polite.Must(polite.NewTransport(instantHost{}, polite.Config{Default: polite.Policy{Limits: []polite.Limit{{Max: 50, Window: day}}}, Store: store}))
		if _, err := (call{}).Do(context.Background(), t); !errors.Is(err, polite.ErrRateLimited) {
			fmt.Println(polite.Must("sent", err))
		}
		polite.Must(0, store.Close())
	}
}

func TestProcessesThatComeAndGoKeepOneLimit(t *testing.T) {
	want(t, "requests", len(runTogether(t, 4, "opener", newPath(t), "25")), 50)
}
