package filestore

import (
	"maps"
	"time"

	"github.com/polite/polite/internal/fleet"
)

const renewEvery = fleet.LeaseLife / 5

// A lease is the slots that this store holds of one state. The file is always told their number, and
// never a difference, so any later write mends one that has failed. One of no slots has yet to be told.
type lease struct {
	held   int64
	toldAt time.Time
}

// hold notes a slot that the file has granted. The caller has the turn.
func (s *Store) hold(key fleet.Key) {
	s.leases[key] = lease{s.leases[key].held + 1, time.Now()}
	if s.timer == nil {
		s.timer = time.AfterFunc(renewEvery, s.renew)
	}
}

// Release frees one of the slots that this store holds under key.
func (s *Store) Release(key fleet.Key) {
	defer s.takeTurn()()
	if l := s.leases[key]; l.held > 0 {
		s.leases[key] = lease{l.held - 1, l.toldAt}
		s.tell([]fleet.Key{key})
	}
}

// renew runs for as long as there are leases.
func (s *Store) renew() {
	defer s.takeTurn()()
	maps.DeleteFunc(s.leases, func(_ fleet.Key, l lease) bool { return l.held == 0 && time.Since(l.toldAt) > fleet.LeaseLife })
	var due []fleet.Key
	for key, l := range s.leases {
		if time.Since(l.toldAt) >= renewEvery {
			due = append(due, key)
		}
	}
	s.tell(due)
	if len(s.leases) == 0 {
		s.timer = nil
		return
	}
	s.timer.Reset(renewEvery)
}

// dropLeases frees all slots for good. The caller has the turn.
func (s *Store) dropLeases() {
	var keys []fleet.Key
	for key := range s.leases {
		s.leases[key], keys = lease{}, append(keys, key)
	}
	s.tell(keys)
	clear(s.leases)
	if s.timer != nil {
		s.timer.Stop()
	}
}

// tell writes the leases of the given states. If that fails, the next renewal tries again.
func (s *Store) tell(keys []fleet.Key) {
	if len(keys) == 0 {
		return
	}
	err := s.update(func(tx *transaction) error {
		for _, key := range keys {
			if err := edit(tx, stateKey(key), func(st *state) { st.lease(s.owner, s.leases[key].held) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return
	}
	for _, key := range keys {
		if held := s.leases[key].held; held > 0 {
			s.leases[key] = lease{held, time.Now()}
		} else {
			delete(s.leases, key)
		}
	}
}
