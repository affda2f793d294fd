package transport

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/hosts"
	"github.com/polite/polite/internal/meter"
	"github.com/polite/polite/internal/robots"
)

// A state is what the layers remember of one host, group or tenant. Each part belongs to one layer.
type state struct {
	key    string
	budget budget       // Retry's
	robots robots.Cache // Robots'
	clock  hint.Clock   // RateLimit's
	meter  meter.Meter

	mu      sync.Mutex
	queues  []*queueState      // one for each queue of its routes; only ever appended to
	epoch   uint64             // of the latest call that has given it its limits
	sample  sample             // of that call's request
	waiting map[*call]struct{} // in its queues; nil if none is
}

// configure gives the state the limits of a request's route, unless it has those of that epoch or a later one.
func (s *state) configure(t *table, route *Route, epoch uint64, host string, req *http.Request) []*queueState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.epoch < epoch || len(s.queues) == 0 && len(route.queues) > 0 {
		s.sample = newSample(s.key, host, req)
		s.applyLocked(t, route)
		s.epoch = max(s.epoch, epoch)
	}
	for _, q := range route.queues[min(len(s.queues), len(route.queues)):] {
		s.queues = append(s.queues, t.newQueueState(s.key, q, route.observe))
	}
	return s.queues
}

// reconfigure gives the state the limits of a route in a new epoch, until its next call brings its own.
func (s *state) reconfigure(t *table, route *Route, epoch uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.epoch < epoch {
		s.applyLocked(t, route)
	}
}

func (s *state) applyLocked(t *table, route *Route) {
	for i, q := range route.queues {
		if i < len(s.queues) {
			s.queues[i].configure(q, route.observe)
		} else {
			s.queues = append(s.queues, t.newQueueState(s.key, q, route.observe))
		}
	}
	if n := len(route.queues); 0 < n && n < len(s.queues) {
		for _, unused := range s.queues[n:] {
			s.queues[n-1].host.Inherit(unused.host.Status().Pause, hostgate.Debt{})
		}
	}
}

func (s *state) queueStates() []*queueState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues
}

// setWaiting notes that c begins or ceases to wait in one of the state's queues.
func (s *state) setWaiting(c *call, waiting bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !waiting && len(s.waiting) == 1:
		s.waiting = nil
	case !waiting:
		delete(s.waiting, c)
	case s.waiting == nil:
		s.waiting = map[*call]struct{}{c: {}}
	default:
		s.waiting[c] = struct{}{}
	}
}

// request returns a request by which an update can find the state's new route: a whole copy of
// a waiting call's if there is one, and otherwise its sample. It is nil if the state has no limits.
func (s *state) request() (host string, req *http.Request, whole bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.waiting {
		return c.host, c.routed.Clone(context.WithoutCancel(c.routed.Context())), true
	}
	if len(s.queues) == 0 {
		return "", nil, false
	}
	return s.sample.host, s.sample.request(), false
}

// A handover is what one queue of a state leaves to the states that take over its requests.
type handover struct {
	pause constraint.PauseState
	debt  hostgate.Debt
}

// lastEnds returns when the last pause ends, and when nothing is left to hand on. Either may be zero.
func lastEnds(handovers []handover) (paused, all time.Time) {
	for _, h := range handovers {
		paused = constraint.Later(paused, h.pause.Until)
		all = constraint.Later(all, constraint.Later(paused, h.debt.Until()))
	}
	return paused, all
}

func (s *state) handovers() (all []handover) {
	for _, q := range s.queueStates() {
		status := q.host.Status()
		all = append(all, handover{status.Pause, status.Debt})
	}
	return all
}

// inherit takes on the pauses or the debts of another state's queues, or both.
func (s *state) inherit(from []handover, pauses, debts bool) {
	queues := s.queueStates()
	if len(queues) == 0 {
		return
	}
	for i, h := range from {
		if !pauses {
			h.pause = constraint.PauseState{}
		}
		if !debts {
			h.debt = hostgate.Debt{}
		}
		queues[min(i, len(queues)-1)].host.Inherit(h.pause, h.debt)
	}
}

func (s *state) paused() bool {
	return slices.ContainsFunc(s.handovers(), func(h handover) bool { return !h.pause.Until.IsZero() })
}

func (s *state) resume() {
	s.robots.ForgetFailures()
	for _, q := range s.queueStates() {
		q.breaker.Reset()
		q.host.Resume()
	}
}

// What would be lost with a state, from the least to the most.
const (
	worthSetbacks hosts.Worth = iota + 1 // recent failures, or spent retries
	worthRobotsFiles
	worthSpentTokens
	worthLessons // a learned rate, a quota or a ban
	worthOpenBreaker
)

func (s *state) worth(now time.Time) hosts.Worth {
	worth := hosts.Nothing
	add := func(has bool, w hosts.Worth) {
		if has {
			worth = max(worth, w)
		}
	}
	add(!s.budget.full(), worthSetbacks)
	add(s.robots.Holds(now), worthRobotsFiles)
	for _, q := range s.queueStates() {
		status := q.host.Status()
		add(status.InFlight > 0 || !status.Pause.Until.IsZero(), hosts.Pinned)
		add(!status.Debt.Until().IsZero(), worthSpentTokens)
		add(status.Learned, worthLessons)
		if until, open := q.breaker.Concern(); now.Sub(until) < hosts.IdleLife {
			add(true, worthSetbacks)
			add(open, worthOpenBreaker)
		}
	}
	return worth
}

// maxSamplePath bounds what a sample keeps of a path.
const maxSamplePath = 256

// A sample is as much of a request as is kept after its call, to be routed again at an update.
type sample struct {
	method, host string
	rest         string // its scheme, a colon and its path
}

// newSample copies what it keeps, since that may be part of a long URL. It shares key's memory where it can.
func newSample(key, host string, req *http.Request) sample {
	path := req.URL.Path
	s := sample{methodOf(req), key, req.URL.Scheme + ":" + path[:min(len(path), maxSamplePath)]}
	if host != key {
		s.host = strings.Clone(host)
	}
	return s
}

func (s *sample) request() *http.Request {
	u := &url.URL{Host: s.host}
	u.Scheme, u.Path, _ = strings.Cut(s.rest, ":")
	return (&http.Request{Method: s.method, URL: u, Host: s.host, Header: http.Header{}}).WithContext(sampleContext{context.Background()})
}

// A sampleContext marks a request that was made from a sample.
type sampleContext struct{ context.Context }
