package batch

import (
	"io"
	"net/http"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/turn"
)

// A job is a request that is not done. Between its turns, it is the schedule's.
type job struct {
	position
	req      *http.Request
	number   uint64 // in order of arrival
	priority int
	line     *line
	set      *sorted[*job] // of that line
	unwatch  func() bool   // its context; may be nil

	saved any   // by the transport, for the call that is postponed
	hops  []hop // the redirects that led to that call

	failures, requeues int32
	requeued           bool // since its latest attempt
	overdue            bool // its context has ended
	bodyGone           bool // req.Body is closed, or is the transport's to close
}

func newJob(req *http.Request) *job { return &job{req: req, priority: overrideOf(req).Priority} }

func overrideOf(req *http.Request) polite.Override {
	if o, ok := req.Context().Value(setting.OverrideKey{}).(*polite.Override); ok {
		return *o
	}
	return polite.Override{}
}

func (j *job) before(other *job) bool {
	switch {
	case j.priority != other.priority:
		return j.priority > other.priority
	case j.failures != other.failures:
		return j.failures < other.failures
	}
	return j.number < other.number
}

// discard frees what the job holds.
func (j *job) discard() {
	if j.unwatch != nil {
		j.unwatch()
	}
	if !j.bodyGone {
		j.bodyGone = true
		closeBody(j.req.Body)
	}
}

func closeBody(body io.Closer) {
	if body != nil {
		_ = body.Close()
	}
}

// lineOf returns the line for a new job, unless it does not wait. The transport is asked only if nothing
// is on top of it, which would take the question for a call. Otherwise the job's first turn shows.
func (r *run) lineOf(j *job) (_ turn.Line, waits bool) {
	if j.req.URL == nil || overrideOf(j.req).NoWait {
		return turn.Line{}, false
	}
	if r.direct {
		t := &turn.Ticket{Ask: true}
		ask := t.On(j.req)
		if ask.Body != nil {
			ask.Body = io.NopCloser(ask.Body)
		}
		_, _ = r.client.Transport.RoundTrip(ask) //nolint:bodyclose // a question has no response
		if hold := t.Result().Hold; hold != nil {
			j.saved = hold.Saved
			return hold.Line, true
		}
	}
	return turn.Line{Host: hostname.Canonical(j.req.URL.Host)}, true
}
