// Package turn lets a call wait outside the transport, with no goroutine. It is the
// agreement between package batch, which does the waiting, and package transport.
//
// The batch sends a request with a [Ticket] in its context, which passes through any RoundTripper
// on top. Where the call would wait, the transport puts a [Hold] on the ticket and returns
// [ErrPostponed]. The batch later sends the request again with what the Hold has saved, and
// the transport goes on as if that were the same call. Each such visit is a turn.
package turn

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/parts"
)

// ErrPostponed ends a turn that is not the call's last. Only a RoundTripper between the batch and the transport sees it.
var ErrPostponed = errors.New("polite: the batch will send this request later")

// A Line is what calls have in common that wait for the same things, so that the first can try for all.
type Line struct {
	Scheme, Host string
	State        string // the key of the host's, group's or tenant's state
	Route        any    // nil until a transport has been asked
	Free         string // differs with the limits under which the call costs nothing
	Broken       bool   // its path is held by a breaker that spares other paths

	// Parts has the credential's and the buckets' gates. Answers change it, so only a call's turn shows it, and not an Ask.
	Parts parts.Plan
}

// A Ticket is good for one turn of one request. Its exported fields do not change once it is in a context.
type Ticket struct {
	Ask      bool          // the call is not to be made: the Hold only names its Line
	Sort     bool          // if the call is new and has Parts, the Hold only names its Line, where older calls may be waiting
	Saved    any           // from the call's latest Hold
	Deadline time.Time     // of the whole call, whereas its context's may be of this turn; zero: none
	Patience time.Duration // the longest wait for anything but the client's own pace
	Shut     time.Duration // for how long the host has refused all calls of the Line

	// Passed is called when the gates have nothing more to say to this turn. If through is
	// false, the call is fetching robots.txt, for which the rest of its Line would wait too.
	Passed func(through bool)

	method, path string

	mu    sync.Mutex
	taken bool
	end   End
}

// An End says how a turn ended: with a hold, or else with a result.
type End struct {
	Hold   *Hold
	Served bool       // the result is an answer that is not worth a retry
	State  string     // that the call with that result was in
	Parts  parts.Plan // that it passed there
}

// A Hold says why a call was postponed, and until when.
type Hold struct {
	Line  Line
	Until time.Time // when to try again
	Saved any       // for the next Ticket

	// Gate stands for what holds the whole Line, and perhaps others. It is nil if the wait is the call's own, as for a retry.
	// It is a Line if it holds only that Line's host, and not all of its state.
	Gate any
	Bell *admit.Bell // rings if the Gate may open before Until; may be nil

	Shut  bool // the host refuses everything, which uses up patience
	Retry bool // an attempt has failed in this turn
}

type key struct{}

// On returns a copy of req that carries t.
func (t *Ticket) On(req *http.Request) *http.Request {
	t.method, t.path = req.Method, req.URL.Path
	return req.WithContext(context.WithValue(req.Context(), key{}, t))
}

// Take returns the ticket of req, or nil. Other calls that share the context get none, and wait
// as usual: one for a token on the way, say, or a repeat by a RoundTripper on top.
func Take(req *http.Request) *Ticket {
	t, ok := req.Context().Value(key{}).(*Ticket)
	if !ok || t.method != req.Method || t.path != req.URL.Path {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.taken {
		t.end = End{} // the repeat may be sent, so the batch must not send it again
		return nil
	}
	t.taken = true
	return t
}

// Taken reports whether a transport has taken the ticket.
func (t *Ticket) Taken() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.taken
}

// Misses reports whether at is too late for the call.
func (t *Ticket) Misses(at time.Time) bool { return !t.Deadline.IsZero() && !at.Before(t.Deadline) }

// Outlasts reports whether the call sits out a refusal that lasts for d in all. maxWait is that of its override.
func (t *Ticket) Outlasts(d, maxWait time.Duration) bool {
	return d <= min(t.Patience, constraint.OrForever(maxWait))
}

// Finish records how the turn ended.
func (t *Ticket) Finish(end End) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = end
}

// Result returns what Finish has recorded.
func (t *Ticket) Result() End {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.end
}
