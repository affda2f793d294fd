package deadline

import (
	"context"
	"io"
	"sync"
	"time"
)

// A Slot is a place in a concurrency limit.
type Slot interface{ Leave() }

// A timer knows which phase an attempt is in, and cancels the attempt when that
// phase has lasted too long. It also frees the slot that the response body holds.
//
// It has one alarm, which is seldom moved: a change of phase only notes the
// time, and the alarm, when it rings early, is set again for what is then due.
type timer struct {
	start  time.Time
	cancel context.CancelCauseFunc // nil if it only holds a slot

	mu      sync.Mutex
	limits  *Limits
	alarm   *alarm
	since   time.Duration // when the phase began; like all times here, counted from start
	due     time.Duration // when the alarm rings; zero if it will not
	left    time.Duration // when the base last reported a connection
	expired *timeoutError
	upload  *upload   // the latest request body, if it is wrapped
	body    io.Closer // nil until the response is there

	slot    Slot
	slotCtx context.Context
	slotEnd time.Duration // when the slot is freed even if the body is in use; zero: never
	unwatch func() bool   // stops watching slotCtx

	phase     phase
	connected bool // the base has reported a connection
	uploading bool // upload has not been read to its end
	stopped   bool
}

func (t *timer) begin(pool *Pool, l *Limits, now time.Time, cancel context.CancelCauseFunc) {
	t.start, t.cancel = now, cancel
	t.mu.Lock()
	defer t.mu.Unlock()
	t.limits, t.alarm = l, pool.alarmFor(t)
	t.armLocked(l.shortest, 0) // so that a quick attempt never moves the alarm
}

// enter begins a phase of the request, unless the response has come already.
func (t *timer) enter(p phase) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.body == nil {
		t.enterLocked(p)
	}
}

// advance goes on to the next phase if the attempt is in the given one.
func (t *timer) advance(from, to phase) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.phase == from {
		t.enterLocked(to)
	}
}

func (t *timer) gotConnection() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.connected = true
	switch {
	case t.body != nil:
	case t.uploading:
		t.enterLocked(writing)
	default:
		t.enterLocked(awaiting)
	}
	t.left = t.since
}

// watchUpload makes u the request body that is being sent.
func (t *timer) watchUpload(u *upload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.upload, t.uploading = u, true
}

// uploadMoved enters a phase of the upload, where awaiting means that all of it has been read.
func (t *timer) uploadMoved(p phase) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.body != nil {
		return
	}
	t.uploading = p != awaiting
	// HTTP/2 reads to the end before it writes the last piece. A base that traces will say when that is out.
	if p == awaiting && t.connected {
		p = writing
	}
	t.enterLocked(p)
}

// uploadEnded notes that the base has closed u or, if u is nil, has written the whole request.
func (t *timer) uploadEnded(u *upload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if u != nil && u == t.upload {
		t.uploading = false
	}
	if t.phase == writing && !t.uploading {
		t.enterLocked(awaiting)
	}
}

// gotResponse goes on to the body. A tunnel has no limits.
func (t *timer) gotResponse(body io.Closer, at time.Time, tunnel bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if tunnel {
		t.limits = None
	}
	t.body, t.phase, t.since = body, idle, at.Sub(t.start)
	t.coverLocked()
}

// bodyMoved enters a phase of the body and returns when, or returns the timeout that has ended it.
func (t *timer) bodyMoved(p phase) (time.Duration, *timeoutError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expired == nil {
		t.enterLocked(p)
	}
	return t.since, t.expired
}

// timeout returns the limit that has run out, if one has.
func (t *timer) timeout() *timeoutError {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.expired
}

// isConnecting reports whether the attempt still waits for a new connection.
func (t *timer) isConnecting() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.phase == connecting && !t.stopped
}

func (t *timer) enterLocked(p phase) {
	t.phase, t.since = p, time.Since(t.start)
	t.coverLocked()
}

// coverLocked makes sure that the alarm rings in time for the present phase.
func (t *timer) coverLocked() {
	if t.due == 0 || t.due > t.since+t.limits.shortest {
		t.planLocked(t.since)
	}
}

// cutLocked returns the limit that runs out first and when, or zero if none applies.
func (t *timer) cutLocked() (phase, time.Duration) {
	whole, limit := t.limits.of[t.limits.whole], t.limits.of[t.phase]
	if limit > 0 && t.since+limit > 0 && (whole <= 0 || t.since+limit < whole) {
		return t.phase, t.since + limit
	}
	return t.limits.whole, max(whole, 0)
}

// slotDueLocked returns when the slot is freed if nothing changes, or zero for never.
func (t *timer) slotDueLocked() time.Duration {
	switch {
	case t.slot == nil:
		return 0
	case t.slotEnd == 0 && t.phase == idle:
		return t.since + longBody
	}
	return t.slotEnd
}

func (t *timer) planLocked(now time.Duration) {
	_, cut := t.cutLocked()
	for _, due := range [...]time.Duration{cut, t.slotDueLocked()} {
		if due > 0 && !t.stopped && (t.due == 0 || due < t.due) {
			t.armLocked(due, now)
		}
	}
}

func (t *timer) armLocked(due, now time.Duration) {
	t.due = due
	t.alarm.within(due - now)
}

// check runs when the alarm rings or the slot's context ends.
func (t *timer) check() {
	var slot Slot
	t.mu.Lock()
	t.due = 0
	now := time.Since(t.start)
	if due := t.slotDueLocked(); due > 0 && now >= due || t.slot != nil && t.slotCtx.Err() != nil {
		slot, t.slot = t.slot, nil
	}
	p, due := t.cutLocked()
	overdue := due > 0 && now >= due && !t.stopped
	if overdue {
		t.expired = &timeoutError{p, t.limits.of[p]}
	} else {
		t.planLocked(now)
	}
	cause, upload, body := t.expired, t.upload, t.body
	t.mu.Unlock()

	if slot != nil {
		slot.Leave()
	}
	if !overdue {
		return
	}
	t.cancel(cause)
	// Closing wakes reads that no context can: of the caller's upload source, or in a base that ignores it.
	if upload != nil {
		_ = upload.Close()
	}
	if body != nil {
		_ = body.Close()
	}
	t.stop()
}

// keep takes over a slot until the body or ctx ends, or with brief set for
// longBody at most. It returns false if it has stopped, or holds a slot already.
func (t *timer) keep(ctx context.Context, slot Slot, brief bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped || t.slotCtx != nil {
		return false
	}
	t.slot, t.slotCtx = slot, ctx
	if brief {
		t.slotEnd = t.since + longBody
	}
	if ctx.Done() != nil {
		t.unwatch = context.AfterFunc(ctx, t.alarm.ring)
	}
	t.coverLocked()
	return true
}

// stop lets go of the alarm, the context and the slot. Only its first call does anything.
func (t *timer) stop() {
	t.mu.Lock()
	if t.stopped {
		t.mu.Unlock()
		return
	}
	t.stopped = true
	unwatch, slot, expired := t.unwatch, t.slot, t.expired
	t.slot = nil
	t.mu.Unlock()

	t.alarm.recycle()
	if unwatch != nil {
		unwatch()
	}
	if t.cancel != nil && expired == nil {
		t.cancel(nil)
	}
	if slot != nil {
		slot.Leave()
	}
}
