package parts

import "encoding/json"

// maxShared is how many nodes of the route map other processes are told of.
const maxShared = 64

// A note is what processes tell each other of a host's parts, so that one which has had no answer
// yet asks the store about the right ones. Other releases read it, so fields may only be added.
type note struct {
	Credentials bool            `json:",omitempty"` // the host is called with them
	Together    bool            `json:",omitempty"`
	Distinct    bool            `json:",omitempty"`
	Routes      map[uint64]node `json:",omitempty"`
}

// noteLocked returns the set's note, or "" if there is no store or nothing new in it.
func (s *Set) noteLocked() string {
	if s.sharing == nil || !s.routes.changed {
		return ""
	}
	s.routes.changed = false
	n := note{s.credentialed, s.inference.counting == together, s.routes.distinct, map[uint64]node{}}
	for _, hash := range s.routes.first {
		if route, ok := s.routes.recent[hash]; ok {
			if route.Votes == 0 {
				route.Draws = nil
			}
			n.Routes[hash] = route
		}
	}
	text, _ := json.Marshal(n) //nolint:errchkjson // it has only strings and numbers
	return string(text)
}

// Adopt takes in the note of another process, as far as it tells of what this one does not know.
func (s *Set) Adopt(text string) {
	var n note
	if json.Unmarshal([]byte(text), &n) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := s.routes.changed
	s.credentialed = s.credentialed || n.Credentials
	if n.Together && s.inference.counting == unknown {
		s.inference.counting = together
	}
	s.routes.distinct = s.routes.distinct || n.Distinct
	for hash, route := range n.Routes {
		if _, known := s.routes.recent[hash]; !known && len(route.Draws) <= maxDraws {
			s.routes.set(hash, route)
		}
	}
	s.routes.changed = changed
}
