package filestore_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
	"github.com/polite/polite/internal/storetest"
	"github.com/polite/polite/internal/testserver"
)

// inOwnProcess runs the test again in a process with the given attributes, and reports whether this is that process.
func inOwnProcess(t *testing.T, attr *syscall.SysProcAttr) bool {
	if os.Getenv("FILESTORE_OWN_PROCESS") != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), polite.Must(os.Executable()), "-test.v", "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "FILESTORE_OWN_PROCESS=1"), attr
	switch out, err := cmd.CombinedOutput(); {
	case err != nil && cmd.ProcessState == nil, bytes.Contains(out, []byte("--- SKIP")):
		t.Skipf("this system does not allow it: %v\n%s", err, out)
	case err != nil:
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

func TestUnwritableFileIsRefusedAndLeftAsItIs(t *testing.T) {
	if !inOwnProcess(t, nil) {
		return
	}
	if os.Geteuid() == 0 { // root may write anything
		const nobody = 65534
		if err := syscall.Setuid(nobody); err != nil {
			t.Skip(err)
		}
		t.Setenv("TMPDIR", "/tmp")
	}
	path, _ := usedFile(t)
	dir, before := filepath.Dir(path), polite.Must(os.ReadFile(path))
	for _, c := range []struct {
		open, locked string
		mode         os.FileMode
	}{{path, path, 0o400}, {path, path, 0}, {path, dir, 0o500}, {path, dir, 0}, {path + ".new", dir, 0o500}} {
		check(t, os.Chmod(c.locked, c.mode))
		_, err := filestore.Open(c.open)
		mustSay(t, err, c.open, "cannot be written", "let this user write")
		check(t, os.Chmod(c.locked, 0o700))
		want(t, "the file is the same", bytes.Equal(polite.Must(os.ReadFile(path)), before), true)
		want(t, "files in the directory", len(polite.Must(os.ReadDir(dir))), 1)
	}
	mustHavePauses(t, path, []string{"7.test"})
}

// The disk is a small tmpfs, which only the test's own process can see.
func TestFullDiskFailsCallsAndLosesNothing(t *testing.T) {
	if !inOwnProcess(t, &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}) {
		return
	}
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, 0)) })
	path, closed, filler := filepath.Join(dir, "limits.db"), filepath.Join(dir, "closed.db"), filepath.Join(dir, "filler")
	fillers := 0
	fill := func() {
		fillers++
		if err := os.WriteFile(filler+strconv.Itoa(fillers), make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("filling the disk: %v", err)
		}
	}
	store := open(t, closed)
	pause(t, store, "early.test")
	check(t, store.Close())
	before := polite.Must(os.ReadFile(closed))

	store = open(t, path)
	pause(t, store, "early.test")
	var events []polite.EventKind
	host := testserver.New(func(h testserver.Hit) testserver.Reply {
		if h.Host != "late.test" {
			return testserver.Reply{}
		}
		fill()
		return testserver.Status(429, "Retry-After", "3000")
	})
	transport := polite.Must(polite.NewTransport(host, polite.Config{Default: oneAttempt, Store: store, OnEvent: func(_ context.Context, e polite.Event) {
		if e.Kind == polite.EventStoreDown || e.Kind == polite.EventStoreUp {
			events = append(events, e.Kind)
		}
	}}))
	f := &storetest.Fleet{T: t}
	f.Passes(transport, call{Host: "late.test"}) // its pause finds no room
	fill()                                       // the store has emptied its log
	for range 2 {
		failsWith(t, transport, path, "the disk is full", "free some space")
		time.Sleep(300 * time.Millisecond)
	}
	want(t, "hits", len(host.Hits()), 1)
	for _, p := range []string{closed, path, path + ".new"} {
		_, err := filestore.Open(p)
		mustSay(t, err, p, "the disk is full", "free some space")
	}
	want(t, "the closed file is the same", bytes.Equal(polite.Must(os.ReadFile(closed)), before), true)

	for _, name := range polite.Must(filepath.Glob(filler + "*")) {
		check(t, os.Remove(name))
	}
	f.Passes(transport, call{})
	f.Fails(transport, call{Host: "late.test"}, polite.ErrPaused)
	if len(events) != 2 || events[0] != polite.EventStoreDown {
		t.Errorf("got the events %v, want one outage", events)
	}
	mustHavePauses(t, path, []string{"early.test", "late.test"})
	mustHavePauses(t, closed, []string{"early.test"})
	mustHavePauses(t, path+".new", nil)
}

func TestRemovedFileIsMadeAgain(t *testing.T) {
	asJob(t, throttledOnce(time.Hour), func(j *job) {
		running := j.JoinWith(oneAttempt)
		j.Passes(running, call{})
		check(j, os.Remove(j.path))
		j.Fails(running, call{}, polite.ErrPaused) // and it puts back the pause that it knows of
		j.Fails(j.JoinWith(oneAttempt), call{}, polite.ErrPaused)
	})
}

func TestFileThatIsRemovedUnderAnIdleProcessIsMadeAgain(t *testing.T) {
	path := newPath(t)
	idle := start(t, "admitter", path, "3")
	runTogether(t, 1, "admitter", path, "20")
	check(t, os.Remove(path))
	store := open(t, path)
	pause(t, store, "a.test")
	_ = idle.in.Close()
	lines, err := idle.lines()
	check(t, err)
	want(t, "calls", len(lines), 3)
	mustHavePauses(t, path, []string{"a.test"})
}

func TestFilesAreForTheirOwnerOnly(t *testing.T) {
	path := newPath(t)
	open(t, path)
	for _, suffix := range []string{"", "-wal", "-shm"} {
		want(t, "the mode of the file"+suffix, polite.Must(os.Stat(path+suffix)).Mode(), 0o600)
	}
}
