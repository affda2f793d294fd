package redisstore_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A fleetRun is one scenario's Redis, host and workers.
type fleetRun struct {
	*testing.T
	nodes   fleetNodes
	host    *fleetHost
	started int
	slow    []string // see slowf
}

// fleetMachine is shared by first runs, and held alone by later ones.
var fleetMachine sync.RWMutex

// fleetPlay runs a scenario. Nothing keeps a pace without a core to run on, so
// a run that was only too slow, on a machine that was seen to be overloaded, is
// made anew, and alone. The last run has no such excuse, and a limit exceeded never has.
func fleetPlay(t *testing.T, name string, start func(*testing.T) fleetNodes, scenario func(*fleetRun)) {
	const runs, overloaded = 4, 0.01
	for run, again := 1, true; again; run++ {
		again = false
		t.Run(name, func(t *testing.T) {
			lock := fleetMachine.RLocker()
			if run > 1 {
				lock = &fleetMachine
			}
			lock.Lock()
			t.Cleanup(lock.Unlock)
			f := &fleetRun{T: t, nodes: start(t), host: fleetServe(t)}
			stalled := fleetStalls(t)
			scenario(f)
			share := stalled()
			t.Logf("the machine stalled for %.1f%% of the time", 100*share)
			if len(f.slow) == 0 {
				return
			}
			if again = share > overloaded && run < runs && !t.Failed(); again {
				t.Log("to be measured again:", strings.Join(f.slow, "; "))
			} else {
				t.Error(strings.Join(f.slow, "; "))
			}
		})
	}
}

// fleetStalls returns a function that gives the share of the time from now on in which a sleeper was kept waiting.
func fleetStalls(t *testing.T) func() float64 {
	const nap, usual = 20 * time.Millisecond, 2 * time.Millisecond
	var lost atomic.Int64
	began, ctx := time.Now(), t.Context()
	go func() {
		for ctx.Err() == nil {
			from := time.Now()
			time.Sleep(nap)
			lost.Add(int64(max(time.Since(from)-nap-usual, 0)))
		}
	}()
	return func() float64 { return float64(lost.Load()) / float64(time.Since(began)) }
}

// slowf notes a failure that an overloaded machine could have caused.
func (f *fleetRun) slowf(format string, args ...any) {
	f.slow = append(f.slow, fmt.Sprintf(format, args...))
}

// start starts n workers on a job, whose URL is a path on the host.
func (f *fleetRun) start(n int, job fleetJob) (workers []*fleetWorker) {
	job.URL, job.Redis = f.host.url+job.URL, slices.Collect(maps.Keys(f.nodes))
	for range n {
		f.started++
		job.Name = fmt.Sprint("worker ", f.started)
		workers = append(workers, fleetSpawn(f.T, job))
	}
	return workers
}

// warm waits until the host has heard anew from each worker for a while, and returns the time.
func (f *fleetRun) warm(workers []*fleetWorker) time.Time {
	f.Helper()
	from := time.Now()
	for _, w := range workers {
		fleetAwait(f.T, "requests from "+w.name, func() bool { return f.host.since(from).by(w.name) >= fleetCallers })
	}
	time.Sleep(time.Second)
	return time.Now()
}

// finish lets the workers end their calls, and checks that each call was served once.
func (f *fleetRun) finish(workers []*fleetWorker) {
	f.Helper()
	for _, w := range workers {
		_ = w.input.Close()
	}
	for _, w := range workers {
		if err := w.wait(); err != nil {
			f.Errorf("%s: %v", w.name, err)
		}
		if n := f.host.since(time.Time{}).by(w.name); n != w.served {
			f.Errorf("%s made %d calls, but the host served it %d", w.name, w.served, n)
		}
	}
}

func (f *fleetRun) wantPace(who string, requests int, span time.Duration, least float64) {
	f.Helper()
	pace := float64(requests) / span.Seconds()
	f.Logf("%s: %.1f requests a second", who, pace)
	if pace < least {
		f.slowf("%s: %.1f requests a second, want at least %.1f", who, pace, least)
	}
}

func (f *fleetRun) wantNoSecondAbove(most int, from time.Time) {
	f.Helper()
	busiest := f.host.since(from).busiestSecond()
	f.Logf("the busiest second: %d requests", busiest)
	if busiest > most {
		f.Errorf("want no second above %d", most)
	}
}

func (f *fleetRun) wantAtOnce(want int) {
	f.Helper()
	if got := f.host.mostAtOnce(); got != want {
		f.Errorf("the most requests at once were %d, want %d", got, want)
	}
}
