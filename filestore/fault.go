package filestore

import (
	"errors"
	"fmt"
	"io/fs"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/polite/polite/internal/fleet"
)

var (
	errDamaged  = errors.New("the file is damaged")
	errForeign  = errors.New("the file is not one of polite's limits, or its start is damaged")
	errLater    = errors.New("the file is from a later release of polite")
	errNotAFile = errors.New("it is a directory or a device")
	errClosed   = errors.New("the store is closed")
)

// isUnfit reports whether err shows that the file must not be written.
func isUnfit(err error) bool {
	code := codeOf(err)
	return errors.Is(err, errDamaged) || errors.Is(err, errLater) || code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB
}

// explain gives err, which may be nil, the path, a plain cause and a cure.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	cause, cure := diagnose(err)
	if cause != "" {
		err = fmt.Errorf("%s (%w)", cause, err)
	}
	return &fleet.Fault{Err: fmt.Errorf("filestore: %s: %w", path, err), Cure: cure}
}

// diagnose returns the cause of err, unless its own words will do, and what the user can do about it.
func diagnose(err error) (cause, cure string) {
	const startAfresh = "move it away, with its -wal and -shm files, to start without what it has counted"
	switch code := codeOf(err); {
	case errors.Is(err, errClosed):
		return "", "close it only after the last call"
	case errors.Is(err, errNotAFile):
		return "", "name an ordinary file"
	case errors.Is(err, errLater):
		return "", "upgrade this program, or give it another path"
	case errors.Is(err, errForeign):
		return "", "check the path, or " + startAfresh
	case code == sqlite3.SQLITE_NOTADB:
		return errForeign.Error(), "check the path, or " + startAfresh
	case errors.Is(err, errDamaged):
		return "", startAfresh
	case code == sqlite3.SQLITE_CORRUPT:
		return errDamaged.Error(), startAfresh
	case errors.Is(err, fs.ErrNotExist):
		return "its directory does not exist", "create that, or check the path"
	case errors.Is(err, fs.ErrPermission), code == sqlite3.SQLITE_READONLY, code == sqlite3.SQLITE_CANTOPEN, code == sqlite3.SQLITE_PERM:
		return "the file cannot be written", "let this user write to it, to its -wal and -shm files and to its directory, or choose another path"
	case code == sqlite3.SQLITE_FULL, extendedCodeOf(err) == sqlite3.SQLITE_IOERR_SHMSIZE:
		return "the disk is full", "free some space"
	case code == sqlite3.SQLITE_BUSY:
		return "another process keeps the file locked", "end that process, or let it go on if it is suspended"
	}
	return "the file cannot be used", "check the path, and that the disk is local, sound and within its quota"
}
