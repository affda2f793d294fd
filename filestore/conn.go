package filestore

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// A connection is one connection to SQLite.
//
// Nothing in this package opens the file in any other way: on Unix, closing any
// descriptor of a file drops the locks that all connections of the process hold on it.
type connection struct {
	db       *sql.DB
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

// connect opens an absolute path with the given parameters of an SQLite URI. It reads nothing yet.
func connect(path, parameters string) (connection, error) {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: parameters + "&_pragma=busy_timeout(1)"}
	connector, err := sqlite.NewConnector(uri.String())
	if err != nil {
		return connection{}, err
	}
	db := sql.OpenDB(connector)
	conn, err := db.Conn(context.Background())
	if err != nil {
		return connection{}, errors.Join(err, db.Close())
	}
	return connection{db, conn, map[string]*sql.Stmt{}}, nil
}

func (c connection) close() (err error) {
	for _, stmt := range c.prepared {
		err = errors.Join(err, stmt.Close())
	}
	return errors.Join(err, c.conn.Close(), c.db.Close())
}

func (c connection) prepare(query string) (stmt *sql.Stmt, err error) {
	if stmt = c.prepared[query]; stmt == nil {
		if stmt, err = c.conn.PrepareContext(context.Background(), query); err == nil {
			c.prepared[query] = stmt
		}
	}
	return stmt, err
}

func (c connection) exec(query string, args ...any) error {
	stmt, err := c.prepare(query)
	if err == nil {
		_, err = stmt.Exec(args...)
	}
	return err
}

// eachRow has read take in each row of a query's result.
func (c connection) eachRow(read func(*sql.Rows) error, query string, args ...any) error {
	stmt, err := c.prepare(query)
	if err != nil {
		return err
	}
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // Err reports what matters
	for rows.Next() {
		if err := read(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// valueOf returns the result of a query that gives one value.
func valueOf[T string | int64](c connection, query string) (value T, err error) {
	err = c.eachRow(func(rows *sql.Rows) error { return rows.Scan(&value) }, query)
	return value, err
}

// readOnly reports whether SQLite has fallen back to reading, as it does when it may not write.
func (c connection) readOnly() (readOnly bool, err error) {
	err = c.conn.Raw(func(driver any) (err error) {
		if d, ok := driver.(interface{ IsReadOnly(string) (bool, error) }); ok {
			readOnly, err = d.IsReadOnly("main")
		}
		return err
	})
	return readOnly, err
}

// inTransaction runs work with the file locked for writing, and commits unless it fails.
func (c connection) inTransaction(patience time.Duration, work func() error) error {
	if err := whileBusy(patience, func() error { return c.exec("BEGIN IMMEDIATE") }); err != nil {
		return err
	}
	err := work()
	if err == nil {
		err = whileBusy(patience, func() error { return c.exec("COMMIT") })
	}
	if err != nil {
		_ = c.exec("ROLLBACK") // after some errors SQLite has done that itself
	}
	return err
}

// whileBusy repeats try for as long as another process has the lock that it needs.
//
// SQLite sleeps for a millisecond in each try. Left to itself it would sleep longer and longer, and a busy
// process could starve the others. The tries are counted as well as timed, for a clock that stands still in testing/synctest.
func whileBusy(patience time.Duration, try func() error) error {
	for start, left := time.Now(), patience; ; left -= time.Millisecond {
		if err := try(); codeOf(err) != sqlite3.SQLITE_BUSY || left <= 0 || time.Since(start) > patience {
			return err
		}
	}
}

// codeOf returns the primary result code of an error from SQLite, and zero for any other.
func codeOf(err error) int { return extendedCodeOf(err) & 0xff }

func extendedCodeOf(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return 0
}
