package transport

import (
	"net/http"
	"slices"
	"time"

	"github.com/polite/polite/internal/meter"
	"github.com/polite/polite/internal/redact"
	"github.com/polite/polite/internal/verdict"
)

// A callLog is the record of one call, from which come its events and its host's statistics.
//
// It holds both back until the next [callLog.flush], between attempts or at the end. So a
// layer can revise the verdict on an attempt, and a slow hook cannot come between
// a token and its request, or a throttle and its pause.
type callLog struct {
	req     *http.Request
	host    string
	meter   *meter.Meter
	observe *Observe    // nil if nobody listens
	store   *storeWatch // nil unless the state is shared

	partial   bool         // it covers one use of a Middleware's next, and not a whole call
	attempts  int          // made so far
	earlier   int          // if it is partial, those that the call had made before
	uncounted verdict.Kind // of the latest attempt, or Refused if the meter knows of it
	latest    *http.Response

	began      time.Time     // set only if somebody listens
	admittedAt time.Time     // when a queue let the next attempt through, which spares a reading of the clock
	answeredAt time.Time     // when the latest attempt ended
	waited     time.Duration // since then
	events     []Event
}

// note records an event for the next flush.
func (l *callLog) note(e Event) {
	if l.observe == nil {
		return
	}
	e.Host, e.Method, e.Path, e.Attempt = l.host, methodOf(l.req), l.req.URL.Path, l.earlier+l.attempts
	e.Err = redact.Error(e.Err, l.req)
	l.events = append(l.events, e)
}

// wait records time that the call was held back.
func (l *callLog) wait(cause string, d time.Duration) { l.waitFor(cause, "", d) }

// waitFor is wait for a cause that may be a limit, with its name.
func (l *callLog) waitFor(cause, limit string, d time.Duration) {
	l.waited, l.admittedAt = l.waited+d, time.Time{}
	l.meter.Waited(cause, d)
	if cause != byBackoff { // which EventRetry has announced
		l.note(Event{Kind: EventWait, Cause: cause, Wait: d, Limit: limit})
	}
}

// admitted records that a queue has just let the call through.
func (l *callLog) admitted(at time.Time) { l.admittedAt = at }

// beginAttempt counts an attempt, and returns the time.
func (l *callLog) beginAttempt() time.Time {
	l.attempts++
	l.meter.AttemptBegan(l.earlier+l.attempts > 1)
	began := l.admittedAt
	l.admittedAt = time.Time{}
	if began.IsZero() {
		return time.Now()
	}
	return began
}

func (l *callLog) endAttempt(began time.Time, r *result) {
	l.uncounted, l.latest, l.answeredAt = r.Kind, r.resp, r.at
	if l.observe != nil {
		l.note(Event{Kind: EventAttempt, Cause: r.Kind.Cause(), Status: verdict.Status(r.resp), Err: r.err, Wait: l.waited, Elapsed: r.at.Sub(began)})
	}
	l.waited = 0
}

// revise changes the verdict on r, which is the latest attempt's.
func (l *callLog) revise(r *result, kind verdict.Kind) {
	r.Kind = kind
	if l.uncounted == verdict.Refused {
		return
	}
	l.uncounted = kind
	for i, e := range slices.Backward(l.events) {
		if e.Kind == EventAttempt {
			l.events[i].Cause = kind.Cause()
			break
		}
	}
}

// move has the rest of the call counted on another meter.
func (l *callLog) move(to *meter.Meter) {
	if !l.partial {
		l.meter.CallMoved(to)
	}
	l.meter = to
}

// absorb continues the log with that of a Middleware's use of next.
func (l *callLog) absorb(sub *callLog) {
	if sub.attempts > 0 {
		l.countAttempt()
		l.uncounted, l.answeredAt, l.waited = sub.uncounted, sub.answeredAt, 0
	}
	l.attempts += sub.attempts
	l.events = append(l.events, sub.events...)
}

func (l *callLog) countAttempt() {
	if l.uncounted != verdict.Refused {
		l.meter.AttemptEnded(l.answeredAt, l.uncounted)
		l.uncounted = verdict.Refused
	}
}

// flush counts the latest attempt, and delivers the events so far.
func (l *callLog) flush() {
	l.countAttempt()
	if l.store != nil {
		if e, ok := l.store.takeEvent(); ok {
			l.note(e)
		}
	}
	events := l.events
	l.events = nil
	for _, e := range events {
		l.observe.deliver(l.req.Context(), e)
	}
}

// end counts the call's end, and returns its time.
func (l *callLog) end(r *result) time.Time {
	at := l.answeredAt
	if r.err != nil || l.attempts != 1 || l.uncounted == verdict.Refused { // it may have waited since
		at = time.Now()
	}
	l.meter.CallEnded(at, l.uncounted, r.Kind)
	l.uncounted = verdict.Refused
	if l.observe != nil {
		l.note(Event{Kind: EventDone, Cause: r.Kind.Cause(), Status: verdict.Status(r.resp), Err: r.err, Elapsed: time.Since(l.began)})
	}
	return at
}

// closeLatest closes the latest response, which nobody will get since a hook has panicked.
func (l *callLog) closeLatest() {
	if l.latest != nil {
		closeBody(l.latest.Body)
	}
}
