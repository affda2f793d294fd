package vendors_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/policyfile"
)

func TestDocumentedCodeIsTheTestedOne(t *testing.T) {
	read := func(path string) string {
		return strings.ReplaceAll(string(polite.Must(os.ReadFile(path))), "\r\n", "\n")
	}
	blocks := regexp.MustCompile("(?s)```(go\nfunc |yaml\n)(.*?)```").FindAllStringSubmatch(read("../docs/vendors.md"), -1)
	if len(blocks) != 3 {
		t.Errorf("found %d blocks, want two functions and a file", len(blocks))
	}
	for _, block := range blocks {
		if block[1] == "yaml\n" {
			polite.Must(policyfile.Parse([]byte(block[2])))
		} else if !strings.Contains(read("example_test.go"), block[2]) {
			t.Errorf("example_test.go lacks:\n%s", block[2])
		}
	}
}

func TestDailyBudgetCountsAllModels(t *testing.T) {
	Play(t, withDailyBudget(), Always(OK), func(r *Rig) {
		as(r).wantPrompt(completions, prompt("large", 10, 1_500_000), 0)
		r.WantRefusal(as(r).send(completions, prompt("small", 10, 600_000)), polite.ErrRateLimited)
	})
}

func TestWrappedHookAddsToThePresets(t *testing.T) {
	Play(t, behindGateway(), Script(Status(502, "X-Gateway-Busy", "1"), Status(429).With(`{"error":{"type":"insufficient_quota"}}`), OK), func(r *Rig) {
		r.WantStatus(as(r).send(completions, "{}"), 429)
		r.WantHits(2)
	})
}
