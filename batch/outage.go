package batch

import (
	"slices"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/turn"
)

// An outage is the time for which something has refused everything. It outlasts the
// lines that it holds, so that further jobs do not each wait out the patience.
type outage struct {
	began  time.Time
	forget alarm
}

// An outageKey names what has an outage: a state of the transport, one of its
// credentials or buckets, or only one host, as for its robots.txt.
type outageKey struct {
	state  string
	broken bool // only the paths that the state's breaker holds
	host   string
	part   *admit.Gate
}

// outageKeys returns the keys of the outages that would hold a line: its state's, its host's, and those of its parts.
func outageKeys(l turn.Line) []outageKey {
	keys := []outageKey{{state: l.State, broken: l.Broken}, {host: l.Host}}
	for _, p := range l.Parts.Parts() {
		keys = append(keys, outageKey{part: p.Gate()})
	}
	return keys
}

// shut notes a hold by something that refuses everything.
func (s *schedule) shut(hold *turn.Hold) {
	keys := outageKeys(hold.Line)
	key := keys[0]
	switch gate := hold.Gate.(type) {
	case turn.Line:
		key = keys[1]
	case *admit.Gate:
		if ofPart := (outageKey{part: gate}); slices.Contains(keys, ofPart) {
			key = ofPart
		}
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
	for _, key := range outageKeys(l) {
		if o := s.outages[key]; o != nil {
			d = max(d, time.Since(o.began))
		}
	}
	return d
}

// reopen ends the outages of a line, one of whose jobs has been served.
func (s *schedule) reopen(l turn.Line) {
	for _, key := range outageKeys(l) {
		if o := s.outages[key]; o != nil {
			s.unset(&o.forget)
			delete(s.outages, key)
		}
	}
}
