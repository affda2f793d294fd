package filestore_test

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
	"github.com/polite/polite/internal/storetest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustSay(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Errorf("got %v, want an error with %q", err, w)
			return
		}
	}
}

// openSQL opens the file as another program would.
func openSQL(t testing.TB, path string) *sql.DB {
	db := polite.Must(sql.Open("sqlite", path))
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func runSQL(t testing.TB, path, statements string, args ...any) {
	t.Helper()
	db := openSQL(t, path)
	_, err := db.Exec(statements, args...)
	check(t, errors.Join(err, db.Close()))
}

// usedFile returns the path of a closed file with 200 paused hosts, and the log that one more run would leave without Close.
func usedFile(t *testing.T) (path string, log []byte) {
	path = newPath(t)
	store := open(t, path)
	for i := range 200 {
		pause(t, store, strconv.Itoa(i)+".test")
	}
	check(t, store.Close())
	content := polite.Must(os.ReadFile(path))
	store = open(t, path)
	pause(t, store, "late.test")
	log = polite.Must(os.ReadFile(path + "-wal"))
	check(t, errors.Join(store.Close(), os.WriteFile(path, content, 0o600)))
	return path, log
}

func TestUnfitFileIsRefusedAndLeftAsItIs(t *testing.T) {
	const page = 4096
	rewrite := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			check(t, os.WriteFile(path, change(polite.Must(os.ReadFile(path))), 0o600))
		}
	}
	text := func(s string) func(*testing.T, string) { return rewrite(func([]byte) []byte { return []byte(s) }) }
	query := func(s string) func(*testing.T, string) { return func(t *testing.T, path string) { runSQL(t, path, s) } }
	const foreign, damaged = "not one of polite's limits", "the file is damaged"
	for name, c := range map[string]struct {
		spoil       func(*testing.T, string)
		cause, cure string
		withLog     bool
	}{
		"a list of URLs": {text(strings.Repeat("https://a.test/\n", 1000)), foreign, "check the path", true},
		"one byte":       {text("\n"), foreign, "check the path", true},
		"another program's database": {func(t *testing.T, path string) {
			check(t, os.Remove(path))
			runSQL(t, path, "CREATE TABLE orders (id); PRAGMA user_version = 1")
		}, foreign, "check the path", true},
		"a zeroed start":  {rewrite(func(b []byte) []byte { clear(b[:50]); return b }), foreign, "move it away", true},
		"cut in half":     {rewrite(func(b []byte) []byte { return b[:len(b)/2] }), damaged, "move it away", true},
		"zeroed pages":    {rewrite(func(b []byte) []byte { clear(b[4*page : 9*page]); return b }), damaged, "move it away", true},
		"changed letters": {rewrite(func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("throttled"), []byte("throttlex")) }), damaged, "move it away", true},
		"a changed time":  {query("UPDATE records SET expires = 1 WHERE name = '7.test'"), damaged, "move it away", false},
		"a wrong type":    {query("UPDATE records SET expires = 'soon' WHERE name = '7.test'"), damaged, "move it away", false},
		"no table":        {query("DROP TABLE records"), damaged, "move it away", false},
		"a later version": {query("PRAGMA user_version = 2; DROP TABLE records"), "later release of polite (its format is version 2", "upgrade this program", false},
	} {
		t.Run(name, func(t *testing.T) {
			path, log := usedFile(t)
			c.spoil(t, path)
			before := polite.Must(os.ReadFile(path))
			refused := func() {
				t.Helper()
				_, err := filestore.Open(path)
				mustSay(t, err, path, c.cause, c.cure)
				want(t, "the file is the same", bytes.Equal(polite.Must(os.ReadFile(path)), before), true)
			}
			refused()
			if c.withLog {
				check(t, os.WriteFile(path+"-wal", log, 0o600))
				refused()
			}
		})
	}
}

func TestBadPathIsNamed(t *testing.T) {
	dir := t.TempDir()
	for path, words := range map[string]string{
		"":                                    "the path is empty",
		dir:                                   "name an ordinary file",
		filepath.Join(dir, "missing", "a.db"): "its directory does not exist",
		filepath.Join(dir, "a\x00.db"):        "check the path",
	} {
		_, err := filestore.Open(path)
		mustSay(t, err, words)
	}
	want(t, "files made", len(polite.Must(os.ReadDir(dir))), 0)
}

func TestPathIsTakenLiterally(t *testing.T) {
	names := []string{"a b#c%41é&mode=ro.db"}
	if runtime.GOOS != "windows" {
		names = append(names, ":memory:", "file:a.db?mode=memory")
	}
	for _, name := range names {
		dir := t.TempDir()
		t.Chdir(dir)
		store := open(t, name)
		t.Chdir(t.TempDir())
		pause(t, store, "a.test")
		check(t, store.Close())
		if files := polite.Must(os.ReadDir(dir)); len(files) != 1 || files[0].Name() != name {
			t.Errorf("%q made %v", name, files)
		}
		mustHavePauses(t, filepath.Join(dir, name), []string{"a.test"})
	}
}

func TestEmptyFileIsANewOneWhateverLogWasLeft(t *testing.T) {
	path, log := usedFile(t)
	check(t, errors.Join(os.Truncate(path, 0), os.WriteFile(path+"-wal", log, 0o600)))
	f := storetest.NewFleet(t, func() polite.Store { return open(t, path) })
	f.Passes(f.Join(), call{Host: "late.test"})
}

func TestStoreThatWasNotOpenedIsReported(t *testing.T) {
	for _, store := range []*filestore.Store{nil, {}} {
		_, err := polite.NewClient(polite.Config{Store: store})
		mustSay(t, err, "filestore.Open")
		want(t, "closing", store.Close(), nil)
	}
}

// failsWith makes a call that the store must refuse, with the given words and no advice that is meant for Redis.
func failsWith(t *testing.T, transport *polite.Transport, words ...string) {
	t.Helper()
	_, err := call{}.Do(t.Context(), transport)
	mustSay(t, err, words...)
	if !errors.Is(err, polite.ErrStore) || strings.Contains(err.Error(), "FailClosed") {
		t.Errorf("got %v, want ErrStore", err)
	}
}

func TestFileThatTurnsUnfitInUseFailsCallsAndIsNotWritten(t *testing.T) {
	for statement, words := range map[string]string{
		"PRAGMA user_version = 2":         "upgrade this program",
		"UPDATE records SET value = '{}'": "the file is damaged",
	} {
		asJob(t, nil, func(j *job) {
			transport := j.Join()
			j.Passes(transport, call{})
			runSQL(j, j.path, statement)
			failsWith(j.T, transport, j.path, words)
			log := size(j.path + "-wal")
			time.Sleep(time.Hour)
			j.Fails(transport, call{Host: "b.test"}, polite.ErrStore)
			want(j, "the log's size", size(j.path+"-wal"), log)
			want(j, "hits", len(j.Host.Hits()), 1)
		})
	}
}

func TestCloseFreesSlotsAndFailsLaterCalls(t *testing.T) {
	asJob(t, nil, func(j *job) {
		store := open(j, j.path)
		first := polite.Must(polite.NewTransport(j.Host, polite.Config{Default: oneSlot, Store: store}))
		go j.Passes(first, call{Delay: time.Second})
		time.Sleep(time.Millisecond)
		check(j, errors.Join(store.Close(), store.Close()))
		j.Passes(j.JoinWith(oneSlot), call{NoWait: true})
		time.Sleep(2 * time.Second)
		failsWith(j.T, first, "the store is closed")
	})
}

func TestLockedFileFailsCallsUntilItIsFree(t *testing.T) {
	t.Parallel() // SQLite waits in real time
	asJob(t, nil, func(j *job) {
		transport, other := j.Join(), openSQL(j, j.path)
		polite.Must(other.Exec("BEGIN IMMEDIATE"))
		for range 3 {
			failsWith(j.T, transport, "another process keeps the file locked", "suspended")
			time.Sleep(time.Second)
		}
		polite.Must(other.Exec("ROLLBACK"))
		j.Passes(transport, call{})
		want(j, "hits", len(j.Host.Hits()), 1)
	})
}
