// Package testprog finds and starts the outside programs that tests need.
package testprog

import (
	"os"
	"os/exec"
	"testing"
)

// Find returns the path of a program on PATH or in /usr/sbin. If it is missing
// the test is skipped, or fails when CI=true, where no skip may go unnoticed.
func Find(t testing.TB, name string) string {
	t.Helper()
	for _, file := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(file); err == nil {
			return path
		}
	}
	giveUp := t.Skipf
	if os.Getenv("CI") == "true" {
		giveUp = t.Fatalf
	}
	giveUp("%s is not on PATH or in /usr/sbin: install it to run this test", name)
	return ""
}
