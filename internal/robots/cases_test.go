package robots_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/polite/polite/internal/robots"
)

// The cases come from github.com/google/robotstxt-spec-test.
func TestStandardCases(t *testing.T) {
	path := os.Getenv("POLITE_ROBOTS_CASES")
	if path == "" {
		t.Skip("POLITE_ROBOTS_CASES does not name a JSON file of Google's robots.txt cases")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		File    []byte `json:"robotstxt_b64"`
		URL     string `json:"url"`
		Agent   string `json:"agent"`
		Allowed bool   `json:"allowed"`
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%s holds %d cases, error %v", path, len(cases), err)
	}
	for i, c := range cases {
		if got := robots.Parse(c.File, c.Agent).Allows(parseURL(t, c.URL)); got != c.Allowed {
			t.Errorf("case %d: agent %q, URL %q: allowed is %v under\n%.400q", i, c.Agent, c.URL, got, c.File)
		}
	}
	t.Logf("%d cases", len(cases))
}
