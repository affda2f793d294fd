package filestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

// checkPath reports what plainly keeps path from being a store, and whether the file has yet to be made.
func checkPath(path string) (isNew bool, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(path))
		return true, err
	case err == nil && !info.Mode().IsRegular():
		return false, errNotAFile
	}
	return false, err
}

// inspect checks all of a file that is not empty. Its connections cannot write, since
// one that can would copy the log that an earlier run has left into whatever is at the path now.
func inspect(path string, patience time.Duration) error {
	// This one ignores the log, which may have a first page of its own. It takes no lock, so the
	// file may seem to be cut short while another process extends it: only its name for itself counts.
	err := reading(path, "immutable=1", connection.checkKind)
	if err != nil && codeOf(err) != sqlite3.SQLITE_CORRUPT {
		return err
	}
	err = reading(path, "mode=ro", func(c connection) error { return whileBusy(patience, c.checkContent) })
	if extendedCodeOf(err) == sqlite3.SQLITE_READONLY_ROLLBACK { // a process was killed while it made the file, and a writer undoes that
		return nil
	}
	return err
}

func reading(path, parameters string, check func(connection) error) error {
	c, err := connect(path, parameters)
	if err != nil {
		return err
	}
	return errors.Join(check(c), c.close())
}

func (c connection) checkKind() error {
	id, err := valueOf[int64](c, "PRAGMA application_id")
	if err == nil && id != applicationID {
		return errForeign
	}
	return err
}

func (c connection) checkVersion() error {
	switch version, err := valueOf[int64](c, "PRAGMA user_version"); {
	case err != nil:
		return err
	case version > formatVersion:
		return fmt.Errorf("%w (its format is version %d, and this program reads version %d)", errLater, version, formatVersion)
	case version != formatVersion:
		return fmt.Errorf("%w (it has no format version)", errDamaged)
	}
	return nil
}

func (c connection) checkContent() error {
	if err := c.checkVersion(); err != nil {
		return err
	}
	finding, err := valueOf[string](c, "PRAGMA quick_check(1)")
	if err == nil && finding != "ok" {
		return fmt.Errorf("%w (%s)", errDamaged, strings.Join(strings.Fields(finding), " "))
	}
	if err == nil {
		err = c.eachRow(new(row).scan, selectAll)
	}
	if codeOf(err) == sqlite3.SQLITE_ERROR { // the table is not what it should be
		return fmt.Errorf("%w (%w)", errDamaged, err)
	}
	return err
}
