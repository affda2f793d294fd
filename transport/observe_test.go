package transport

import (
	"log/slog"
	"strings"
	"testing"
)

func TestLogNamesWhatWasLearned(t *testing.T) {
	const call = ` host="" method="" path="" status=0 attempt=0 wait=0s `
	for want, e := range map[string]Event{
		`level=INFO msg="polite: rate learned"` + call + "rate=2.5\n":             {Kind: EventLearned, Rate: 2.5},
		`level=INFO msg="polite: concurrency learned"` + call + "concurrency=4\n": {Kind: EventLearned, Concurrency: 4},
	} {
		var out strings.Builder
		Observe{Logger: slog.New(slog.NewTextHandler(&out, nil))}.deliver(t.Context(), e)
		if !strings.HasSuffix(out.String(), want) {
			t.Errorf("got %swant %s", &out, want)
		}
	}
}
