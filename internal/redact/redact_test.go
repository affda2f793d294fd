package redact_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/polite/polite/internal/redact"
)

func TestErrorLosesItsSecretsAndStillMatches(t *testing.T) {
	req := httptest.NewRequest(http.MethodGet, "https://someone:hunter22@a.test/p?key=sesame1", nil)
	req.Header.Set("Authorization", "Bearer t0ken-value")
	req.Header.Set("Accept-Encoding", "gzip")
	for text, want := range map[string]string{
		`Get "https://u:p@b.test/p?q=1": reset`: `Get "https://b.test/p": reset`,
		"bad token t0ken-value":                 "bad token [hidden]",
		"someone, hunter22, sesame1":            "[hidden], [hidden], [hidden]",
		"gzip: invalid header":                  "gzip: invalid header",
	} {
		original := errors.New(text)
		got := redact.Error(original, req)
		if got.Error() != want || !errors.Is(got, original) || errors.Unwrap(got) != nil {
			t.Errorf("%q became %#v, want %q", text, got, want)
		}
	}
	if err := redact.Error(nil, req); err != nil {
		t.Errorf("nil became %v", err)
	}
}
