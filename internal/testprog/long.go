package testprog

import (
	"os"
	"testing"
)

// IsLong reports whether the tests that take long are wanted.
func IsLong() bool { return os.Getenv("POLITE_LONG") != "" }

// Long skips the test unless they are.
func Long(t testing.TB) {
	t.Helper()
	if !IsLong() {
		t.Skip("takes long: set POLITE_LONG=1 to run it")
	}
}
