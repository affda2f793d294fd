package testprog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/polite/polite/internal/testprog"
)

// ending notes how a test would have been ended.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Skipf(format string, args ...any)  { e.how = "skip: " + fmt.Sprintf(format, args...) }
func (e *ending) Fatalf(format string, args ...any) { e.how = "fail: " + fmt.Sprintf(format, args...) }

func TestMissingProgramSkipsExceptInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skip: no-such-program", "true": "fail: no-such-program"} {
		t.Setenv("CI", ci)
		e := &ending{TB: t}
		if testprog.Find(e, "no-such-program"); !strings.HasPrefix(e.how, want) {
			t.Errorf("with CI=%q: got %q, want %q", ci, e.how, want)
		}
	}
}
