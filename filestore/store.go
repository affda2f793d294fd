// Package filestore keeps a polite client's limits in a file, so that they outlive the process.
//
//	store, err := filestore.Open("limits.db")
//	if err != nil {
//		log.Fatal(err)
//	}
//	defer store.Close()
//	cfg.Store = store
//
// The next run of the program then knows of the pauses, bans, learned limits and quotas of this one,
// and of what it has spent of each [polite.Limit]. Processes of one machine that open the same file
// at once also share each host's rate and concurrency.
//
// The file is an SQLite database, and must be on a local disk. While it cannot be used, as
// when the disk is full, calls fail with [polite.ErrStore]: what they sent would be forgotten.
package filestore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/fleet"
)

const (
	// lockPatience is how long another process may keep the file locked before it counts as down.
	lockPatience = 5 * time.Second
	// While it is down, the file is tried once in probeEvery, and given only probePatience.
	probeEvery    = 250 * time.Millisecond
	probePatience = 20 * time.Millisecond
)

// A Store is a file of limits, for [polite.Config.Store]. It is safe for concurrent use.
// Its methods other than Close are for package polite to call.
type Store struct {
	path  string
	owner string // names this store among the file's users

	turn   chan struct{} // full while the file is in use; it guards what follows
	file   *file         // nil if it has to be opened again
	closed bool
	leases map[fleet.Key]lease
	timer  *time.Timer // renews the leases; nil while there are none

	outage   uint64 // see fleet.Reply
	err      error  // not nil while the file is down
	failedAt time.Time
}

var _ polite.Store = (*Store)(nil)

// Open opens the file at path, and creates it if it is missing or empty. The directory must exist and be writable,
// since two more files are kept beside it while it is in use: path + "-wal" and path + "-shm".
//
// A file that is damaged, from a later release or of another kind gives an error, and is left as it is.
func Open(path string) (*Store, error) {
	if path == "" {
		return nil, errors.New("filestore: the path is empty: name a file, such as limits.db")
	}
	abs, err := filepath.Abs(path) // the program may change its directory later
	if err != nil {
		return nil, fmt.Errorf("filestore: %s: %w", path, err)
	}
	f, err := openFile(abs, lockPatience)
	if err != nil {
		return nil, explain(abs, err)
	}
	return &Store{path: abs, owner: newID(), turn: make(chan struct{}, 1), file: f, leases: map[fleet.Key]lease{}}, nil
}

func newID() string { return rand.Text()[:16] }

// Close frees the slots that the store holds under Concurrency, and closes the file. Later calls fail with [polite.ErrStore].
// Nothing is lost if a program ends without Close, since each change is written as it is made.
func (s *Store) Close() error {
	if s.Check() != nil {
		return nil
	}
	defer s.takeTurn()()
	if s.closed {
		return nil
	}
	s.dropLeases()
	s.closed = true
	if s.file == nil {
		return nil
	}
	return explain(s.path, s.file.close())
}

// takeTurn waits until the file is free in this store, and returns the function that ends the turn.
func (s *Store) takeTurn() (end func()) {
	s.turn <- struct{}{}
	return func() { <-s.turn }
}

// Check reports a store that did not come from [Open].
func (s *Store) Check() error {
	if s == nil || s.turn == nil {
		return errors.New("filestore: the store has not been opened: get one from filestore.Open, and check its error")
	}
	return nil
}

// KeepsQuotas reports that the store wants to know what is left of the quotas in hosts' headers.
func (*Store) KeepsQuotas() bool { return true }

// Exchange records a transport's news and, if asked, tries to admit one attempt.
func (s *Store) Exchange(req fleet.Request) (reply fleet.Reply) {
	defer s.takeTurn()()
	held := s.leases[req.Key].held
	err := s.update(func(tx *transaction) error {
		if c := req.Count; c != nil {
			return edit(tx, countKey(c.ID), func(n *count) { reply = n.exchange(c, req.Admit) })
		}
		return edit(tx, stateKey(req.Key), func(st *state) { reply = st.exchange(s.owner, held, &req) })
	})
	if err != nil {
		return fleet.Reply{Outage: s.outage, Err: err, Closed: true, Processes: 1}
	}
	if req.Count == nil && reply.Admitted && req.Concurrency > 0 {
		s.hold(req.Key)
	}
	reply.Outage = s.outage
	return reply
}

// Resume lifts the pauses of a host or group, with all its tenants, for every process.
func (s *Store) Resume(scope fleet.Scope) {
	defer s.takeTurn()()
	id := newID()
	_ = s.update(func(tx *transaction) error { // the next call reports a failure
		keys, err := tx.tenants(stateKey(fleet.Key{Scope: scope}))
		for _, key := range keys {
			if err == nil {
				err = edit(tx, key, func(st *state) { st.resume(id) })
			}
		}
		return err
	})
}

// update runs change in one transaction, unless the file has only just failed. The caller has the turn.
func (s *Store) update(change func(*transaction) error) error {
	patience := lockPatience
	if s.err != nil {
		if time.Since(s.failedAt) < probeEvery {
			return s.err
		}
		patience = probePatience
	}
	err := explain(s.path, s.tryUpdate(patience, change))
	if (err == nil) != (s.err == nil) {
		s.outage++
	}
	s.err, s.failedAt = err, time.Now()
	return err
}

// tryUpdate follows the path to a new file if the old one has been removed or replaced.
func (s *Store) tryUpdate(patience time.Duration, change func(*transaction) error) (err error) {
	if s.closed {
		return errClosed
	}
	if s.file != nil && s.file.moved() {
		_ = s.file.close() // nobody will read it again
		s.file = nil
	}
	if s.file == nil {
		if s.file, err = openFile(s.path, patience); err != nil {
			return err
		}
	}
	return s.file.update(patience, change)
}
