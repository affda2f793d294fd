package transport

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/polite/polite/limiter"
)

// idleSlot is how long a body that nobody touches keeps its slot.
const idleSlot = 30 * time.Second

// A phase is what an attempt is waiting for, and so which limit applies.
type phase int8

const (
	awaiting   phase = iota // the response headers; also all that the base does not report
	connecting              // a connection
	sourcing                // the caller's upload source, which has no limit
	writing                 // the server, to take more of the upload
	reading                 // the server, for more of the body
	idle                    // the caller, to read; the limit frees the slot and cuts nothing
	wholeAttempt
	wholeCall
	numPhases
)

// byPhase holds a time for each phase, where zero or less is none.
type byPhase [numPhases]time.Duration

// limits are what a watch enforces. Many watches share them, so they are never changed.
type limits struct {
	shortest time.Duration
	of       byPhase
}

func newLimits(of byPhase) *limits {
	of[idle] = idleSlot
	l := &limits{idleSlot, of}
	for _, limit := range of {
		if limit > 0 {
			l.shortest = min(l.shortest, limit)
		}
	}
	return l
}

// slotOnly is for a watch that cuts nothing.
var slotOnly = newLimits(byPhase{})

// A watch follows an attempt, or a whole call, to the end of the response body,
// which it wraps. It enforces timeouts and owns the slot.
//
// It has one timer, which is seldom moved: a change of phase only notes the
// time, and the timer, when it fires early, sets itself for what is then due.
type watch struct {
	req    *http.Request
	cancel context.CancelCauseFunc // nil if it only holds a slot
	start  time.Time

	mu      sync.Mutex
	limits  *limits
	since   time.Duration // when the phase began; like due, counted from start
	alarm   *alarm
	due     time.Duration // when it rings; zero if it will not
	upload  *upload
	body    io.ReadCloser // nil until the response is there
	slot    *limiter.Gate
	slotCtx context.Context
	unwatch func() bool // stops the watch on slotCtx
	expired *timeoutError

	attempts          int32 // for the error of a read that times out
	phase             phase
	whole             phase // whose limit counts from start
	traced, connected bool  // the base asked for a connection; it got one
	uploading         bool  // upload has not been read to its end
	hasSlot           bool  // keep has been called
	closed, done      bool
}

// begin starts the clock.
func (w *watch) begin(c *call, l *limits, now time.Time, cancel context.CancelCauseFunc) {
	w.req, w.limits, w.cancel, w.start = c.req, l, cancel, now
	w.mu.Lock()
	defer w.mu.Unlock()
	w.alarm = c.spares.alarm(w)
	w.armLocked(l.shortest, 0) // so that a quick attempt never moves the timer
}

// around runs next, and goes on to watch the body of its response.
func (w *watch) around(ctx context.Context, c *call, next step) (resp *http.Response, err error) {
	wrapped := false
	defer func() {
		if !wrapped {
			w.finish()
		}
	}()
	resp, err = next.roundTrip(ctx, c)
	if wrapped = err == nil && resp.Body != http.NoBody; wrapped {
		w.wrap(c, resp)
	}
	return resp, err
}

// enterLocked begins a phase.
func (w *watch) enterLocked(p phase) {
	w.phase, w.since = p, time.Since(w.start)
	w.coverLocked()
}

// coverLocked makes sure that the alarm rings in time for the present phase.
func (w *watch) coverLocked() {
	if w.due == 0 || w.due > w.since+w.limits.shortest {
		w.planLocked(w.since)
	}
}

// dueLocked returns the limit that runs out first and when, or zero if none applies.
func (w *watch) dueLocked() (phase, time.Duration) {
	whole, limit := w.limits.of[w.whole], w.limits.of[w.phase]
	if w.phase == idle && w.slot == nil {
		limit = 0
	}
	if limit > 0 && w.since+limit > 0 && (whole <= 0 || w.since+limit < whole) {
		return w.phase, w.since + limit
	}
	return w.whole, max(whole, 0)
}

func (w *watch) planLocked(now time.Duration) {
	if _, due := w.dueLocked(); due > 0 && !w.done && (w.due == 0 || due < w.due) {
		w.armLocked(due, now)
	}
}

func (w *watch) armLocked(due, now time.Duration) {
	w.due = due
	w.alarm.within(due - now)
}

// checkLimits runs when the timer fires or the slot's context ends.
func (w *watch) checkLimits() {
	var slot *limiter.Gate
	w.mu.Lock()
	w.due = 0
	now := time.Since(w.start)
	p, due := w.dueLocked()
	overdue := due > 0 && now >= due && !w.done
	if overdue && p == idle || w.slot != nil && w.slotCtx.Err() != nil {
		slot, w.slot = w.slot, nil
	}
	expired := overdue && p != idle
	if expired {
		w.expired = &timeoutError{p, w.limits.of[p]}
	} else {
		w.planLocked(now)
	}
	cause, upload := w.expired, w.upload
	w.mu.Unlock()

	if slot != nil {
		slot.Leave()
	}
	if expired {
		w.cancel(cause)
		// Closing wakes reads that no context can: of the caller's upload source, or in a base that ignores it.
		if upload != nil {
			_ = upload.Close()
		}
		_ = w.Close()
	}
}

// keep takes over a slot of gate until the body or ctx ends. It returns false if the body has already.
func (w *watch) keep(ctx context.Context, gate *limiter.Gate) bool {
	w.hasSlot = true
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done {
		return false
	}
	w.slot, w.slotCtx = gate, ctx
	if ctx.Done() != nil {
		w.unwatch = context.AfterFunc(ctx, w.alarm.ring)
	}
	w.coverLocked()
	return true
}

// finish lets go of the timer, the context and the slot. Only its first call does anything.
func (w *watch) finish() {
	w.mu.Lock()
	if w.done {
		w.mu.Unlock()
		return
	}
	w.done = true
	unwatch, slot, expired := w.unwatch, w.slot, w.expired
	w.slot = nil
	w.mu.Unlock()

	w.alarm.recycle()
	if unwatch != nil {
		unwatch()
	}
	if w.cancel != nil && expired == nil {
		w.cancel(nil)
	}
	if slot != nil {
		slot.Leave()
	}
}
