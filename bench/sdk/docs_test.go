package sdk

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/polite/polite"
)

func TestDocumentedRecipesAreTheTestedOnes(t *testing.T) {
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(data), "\r\n", "\n")
	}
	var blocks []string
	pages := read("../../docs/sdks.md") + read("../../docs/retryablehttp.md")
	for _, m := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(pages, -1) {
		blocks = append(blocks, m[1])
	}
	_, tested, _ := strings.Cut(read("recipes_test.go"), "\n)\n\n")
	if documented := strings.Join(blocks, "\n"); documented != tested {
		t.Errorf("the pages' code is not that of recipes_test.go after its imports:\n%s", documented)
	}
}

func TestMovedClientKeepsItsAttemptsAndReturnsTheLastResponse(t *testing.T) {
	old := retryablehttp.NewClient()
	old.RetryMax, old.RetryWaitMax = 2, time.Millisecond
	for method, hits := range map[string]int{http.MethodGet: 3, http.MethodPost: 1} {
		srv := serve(t, unavailable)
		resp, err := newResty(polite.Must(fromRetryable(old))).R().SetContext(bounded(t)).Execute(method, srv.url)
		if err != nil || resp.StatusCode() != http.StatusServiceUnavailable {
			t.Errorf("%s: got %v, %v, want the 503", method, resp, err)
		}
		srv.wantHits(t, hits)
	}
}
