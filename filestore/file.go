package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

// maxLog is the size at which the write-ahead log is emptied into the file.
const maxLog = 4 << 20

// A file is an open database that has passed its checks. It is for one goroutine at a time.
//
// Commits go to a write-ahead log, without waiting for the disk. They survive the process's
// end, however it comes. A power cut can lose the latest of them, but cannot damage the file.
type file struct {
	connection
	path     string
	target   string // path without symbolic links, beside which SQLite keeps its other files
	identity fs.FileInfo
	unfit    error // once it has been found damaged or of another version, it is not written again
}

func openFile(path string, patience time.Duration) (*file, error) {
	isNew, err := checkPath(path)
	if err != nil {
		return nil, err
	}
	c, err := connect(path, "mode=rwc")
	if err != nil {
		return nil, err
	}
	f := &file{connection: c, path: path}
	if err := f.setUp(isNew, patience); err != nil {
		_ = f.close()
		return nil, err
	}
	return f, nil
}

// setUp checks the file, gives it its table if it is empty, and proves that it can be written.
func (f *file) setUp(isNew bool, patience time.Duration) (err error) {
	if isNew {
		_ = os.Chmod(f.path, 0o600) // some file systems have no modes
	}
	if readOnly, err := f.readOnly(); err != nil || readOnly {
		return errors.Join(err, fs.ErrPermission)
	}
	if f.identity, err = os.Stat(f.path); err != nil {
		return err
	}
	if f.target, err = filepath.EvalSymlinks(f.path); err != nil {
		return err
	}
	if f.identity.Size() > 0 {
		if err := inspect(f.path, patience); err != nil {
			return err
		}
	}
	if err := f.initialize(patience); err != nil {
		return err
	}
	return f.update(patience, func(tx *transaction) error {
		return errors.Join(tx.exec(fmt.Sprint("PRAGMA user_version = ", formatVersion)), tx.sweep(sweepAtOpen))
	})
}

// initialize creates the table before it turns the log on, so that the file itself always says what it is.
func (f *file) initialize(patience time.Duration) error {
	err := f.inTransaction(patience, func() error {
		tables, err := valueOf[int64](f.connection, "SELECT count(*) FROM sqlite_schema")
		if err != nil {
			return err
		}
		if tables > 0 {
			return f.checkVersion()
		}
		// An index of the log of a file that has been removed is trusted for as long as a process has it open.
		if err := os.Remove(f.target + "-shm"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return f.exec(fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d; %s", applicationID, formatVersion, schema))
	})
	if err != nil {
		return err
	}
	return whileBusy(patience, func() error {
		err := f.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0")
		if codeOf(err) == sqlite3.SQLITE_BUSY {
			time.Sleep(time.Millisecond) // SQLite does not wait for this lock by itself
		}
		return err
	})
}

// moved reports whether the path no longer leads to this file.
func (f *file) moved() bool {
	info, err := os.Stat(f.path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(info, f.identity)
}

// update runs change in one transaction.
func (f *file) update(patience time.Duration, change func(*transaction) error) error {
	if f.unfit != nil {
		return f.unfit
	}
	err := f.inTransaction(patience, func() error {
		if err := f.checkVersion(); err != nil { // a later release may have converted the file meanwhile
			return err
		}
		return change(&transaction{f.connection, instant(time.Now().UnixNano())})
	})
	if isUnfit(err) {
		f.unfit = err
	} else {
		f.trimLog(codeOf(err) == sqlite3.SQLITE_FULL)
	}
	return err
}

// trimLog empties the log if it is long, or the disk is full. SQLite's own checkpoints let the other
// processes write on, and the log then grows for as long as they do. One that fails is tried again after the next change.
func (f *file) trimLog(diskFull bool) {
	if info, err := os.Stat(f.target + "-wal"); err == nil && (info.Size() > maxLog || diskFull) {
		_ = f.exec("PRAGMA wal_checkpoint(TRUNCATE)")
	}
}
