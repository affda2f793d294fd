package filestore_test

import (
	"path/filepath"
	"testing"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
	"github.com/polite/polite/internal/storetest"
)

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "limits.db") }

// open returns a store that is closed when the test ends.
func open(t testing.TB, path string) *filestore.Store {
	t.Helper()
	store, err := filestore.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func onOneFile(t *testing.T) func() polite.Store {
	path := newPath(t)
	return func() polite.Store { return open(t, path) }
}

func TestCountProtocol(t *testing.T) { storetest.Protocol(t, onOneFile) }
func TestSharedLimits(t *testing.T)  { storetest.Limits(t, onOneFile) }
func TestStateProtocol(t *testing.T) { storetest.States(t, onOneFile) }
func TestSharedHosts(t *testing.T)   { storetest.Hosts(t, onOneFile) }
