package batch

import (
	"time"

	"github.com/polite/polite/internal/turn"
)

// An outage is the time for which something has refused everything. It outlasts the
// lines that it holds, so that further jobs do not each wait out the patience.
type outage struct {
	began  time.Time
	forget alarm
}

// An outageKey names what has an outage: a state of the transport, or only one host, as for its robots.txt.
type outageKey struct {
	state  string
	broken bool // only the paths that the state's breaker holds
	host   string
}

// outageKeys returns the keys of the outages that would hold a line.
func outageKeys(l turn.Line) (ofState, ofHost outageKey) {
	return outageKey{state: l.State, broken: l.Broken}, outageKey{host: l.Host}
}

// shut notes a hold by something that refuses everything.
func (s *schedule) shut(hold *turn.Hold) {
	key, ofHost := outageKeys(hold.Line)
	if _, ok := hold.Gate.(turn.Line); ok {
		key = ofHost
	}
	o := s.outages[key]
	if o == nil {
		o = &outage{time.Now(), alarm{ring: func() { delete(s.outages, key) }}}
		s.outages[key] = o
	}
	s.set(&o.forget, hold.Until.Add(min(s.patience, time.Hour)))
}

// shutFor returns for how long the jobs of a line have been refused.
func (s *schedule) shutFor(l turn.Line) (d time.Duration) {
	ofState, ofHost := outageKeys(l)
	for _, o := range [...]*outage{s.outages[ofState], s.outages[ofHost]} {
		if o != nil {
			d = max(d, time.Since(o.began))
		}
	}
	return d
}

// reopen ends the outages of a line, one of whose jobs has been served.
func (s *schedule) reopen(l turn.Line) {
	ofState, ofHost := outageKeys(l)
	for _, key := range [...]outageKey{ofState, ofHost} {
		if o := s.outages[key]; o != nil {
			s.unset(&o.forget)
			delete(s.outages, key)
		}
	}
}
