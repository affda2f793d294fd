package batch

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/turn"
	"github.com/polite/polite/transport"
)

// listGrace is how long a run that has stopped waits for a list that is busy or blocked.
const listGrace = 100 * time.Millisecond

// A run is one call of [Run]. Its caller's goroutine keeps the alarms, another reads
// the list, and there is one for each worker that has something to do.
type run struct {
	Options
	parent context.Context
	ctx    context.Context // ends when the run stops
	cancel context.CancelFunc
	client http.Client
	direct bool // nothing stands between the client and a polite transport
	handle func(*Result) error

	working sync.WaitGroup
	nudge   chan struct{} // has the alarms looked at

	mu       sync.Mutex // never held during a call to the transport, whose gates take it to ring a bell
	room     sync.Cond  // the list waits here while Lookahead is used up
	schedule schedule
	wakeAt   time.Time // when the alarms will be looked at; zero: when nudged
	added    uint64
	pending  int  // jobs that are not done
	busy     int  // workers
	listed   bool // the list has ended
	listHeld bool // it waits for room
	stopped  bool
	err      error
	panicked any
}

func newRun(ctx context.Context, c *http.Client, handle func(*Result) error, o Options) *run {
	r := &run{Options: o, parent: ctx, client: *c, handle: handle, nudge: make(chan struct{}, 1)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.room.L = &r.mu
	r.schedule = newSchedule(o, r.update)
	switch c.Transport.(type) {
	case nil:
		r.client.Transport = http.DefaultTransport
	case *polite.Transport, *transport.Router:
		r.direct = true
	}
	return r
}

func (r *run) do(requests iter.Seq[*http.Request]) error {
	listDone := make(chan struct{})
	go func() {
		defer close(listDone)
		r.guard(func() { r.read(requests) })
	}()
	r.keepAlarms()
	r.stop(r.parent.Err(), nil)
	r.working.Wait()

	r.mu.Lock()
	left, blocked := r.schedule.clear(), !r.listed && !r.listHeld
	r.mu.Unlock()
	for _, j := range left {
		j.discard()
	}
	var grace <-chan time.Time
	if blocked {
		grace = time.After(listGrace)
	}
	select {
	case <-listDone:
	case <-grace:
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.panicked != nil {
		panic(r.panicked)
	}
	return r.err
}

// keepAlarms rings the schedule's alarms until the run stops.
func (r *run) keepAlarms() {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		timer.Stop()
		r.update(func() {
			if r.wakeAt = r.schedule.ringAlarms(time.Now()); !r.wakeAt.IsZero() {
				timer.Reset(time.Until(r.wakeAt))
			}
		})
		select {
		case <-timer.C:
		case <-r.nudge:
		case <-r.ctx.Done():
			return
		}
	}
}

// stop ends the run. The first reason counts, but a panic is never lost to an error.
func (r *run) stop(err error, panicked any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.panicked == nil {
		r.panicked = panicked
	}
	r.stopLocked(err)
}

func (r *run) stopLocked(err error) {
	if r.stopped {
		return
	}
	if r.stopped, r.err = true, err; r.parent.Err() != nil && (r.pending > 0 || !r.listed) {
		r.err = r.parent.Err() // a handler's error is then most likely its echo
	}
	r.cancel()
	r.room.Signal()
}

var errGoexit = errors.New("batch: a handler or the list ended its goroutine, as t.Fatal does: return an error instead")

// guard calls f, and stops the run if f does not return.
func (r *run) guard(f func()) {
	returned := false
	defer func() {
		if returned {
			return
		}
		p := recover()
		if bug, ok := p.(runtime.Error); ok { // its message alone would not say where
			p = fmt.Errorf("%w\n\n%s", bug, debug.Stack())
		}
		r.stop(errGoexit, p)
	}()
	f()
	returned = true
}

// update makes a change under the lock, unless the run has stopped, and then starts what can start.
func (r *run) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		change()
		r.dispatchLocked()
	}
}

func (r *run) dispatchLocked() {
	for r.busy < r.Workers && r.ctx.Err() == nil {
		v := r.nextLocked()
		if v == nil {
			break
		}
		r.busy++
		r.working.Go(func() { r.guard(func() { r.work(v) }) })
	}
	if a := r.schedule.alarms; len(a) > 0 && (r.wakeAt.IsZero() || a[0].at.Before(r.wakeAt)) {
		r.wakeAt = a[0].at
		select {
		case r.nudge <- struct{}{}:
		default:
		}
	}
	if r.listed && r.pending == 0 {
		r.stopLocked(nil)
	}
}

// nextLocked returns the next turn, or nil.
func (r *run) nextLocked() *visit {
	j, l := r.schedule.next()
	if j == nil {
		return nil
	}
	v := &visit{run: r, job: j, line: l}
	if l != nil {
		v.shut, v.sort = r.schedule.shutFor(l.key), l.unsorted()
	}
	return v
}

// read takes requests from the list for as long as there is room.
func (r *run) read(requests iter.Seq[*http.Request]) {
	if requests != nil {
		for req := range requests {
			if r.add(req); !r.awaitRoom() {
				return
			}
		}
	}
	r.update(func() { r.listed = r.ctx.Err() == nil }) // a list that ends with the context is not complete
}

func (r *run) awaitRoom() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.listHeld = true; r.pending >= r.Lookahead && !r.stopped; {
		r.room.Wait()
	}
	r.listHeld = r.stopped
	return !r.stopped
}

func (r *run) add(req *http.Request) {
	if req == nil {
		r.stop(errNilRequest, nil)
		return
	}
	j, added := newJob(req), false
	defer func() {
		if !added { // also after a panic in a function of the policy
			j.discard()
		}
	}()
	key, waits := r.lineOf(j)
	r.update(func() {
		r.added++
		r.pending++
		j.number, added = r.added, true
		if !waits {
			r.schedule.overdue.add(j)
			return
		}
		r.schedule.enqueue(j, r.schedule.line(key))
		if done := req.Context().Done(); done != nil && done != r.parent.Done() {
			j.unwatch = context.AfterFunc(req.Context(), func() { r.update(func() { r.schedule.expire(j) }) })
		}
	})
}

// work takes turns for as long as there are any.
func (r *run) work(v *visit) {
	for v != nil {
		hold, err := v.take()
		if err != nil {
			r.stop(err, nil)
		}
		v = r.finish(v, hold)
	}
}

// finish ends a turn, and returns the worker's next or nil.
func (r *run) finish(v *visit, hold *turn.Hold) (next *visit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.schedule.ended(v.job, v.line, hold) // even after a stop, so that the job is cleared away
	if hold == nil {
		r.pending--
		r.room.Signal()
	}
	if r.ctx.Err() == nil {
		next = r.nextLocked()
	}
	if next == nil {
		r.busy--
	}
	r.dispatchLocked()
	return next
}
