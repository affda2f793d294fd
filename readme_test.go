package polite_test

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
)

func readmeCall(url string) (*http.Response, error) {
	client := polite.Must(polite.NewClient(polite.Config{Hosts: map[string]polite.Policy{
		"api.example.com": {Limits: []polite.Limit{
			{Max: 500, Window: time.Minute},
			{Max: 10_000, Window: 24 * time.Hour},
			{Max: 8}, // at once
		}},
	}}))
	resp, err := client.Get(url) // an ordinary *http.Client, which you can hand to an SDK
	return resp, err
}

func readmeCrawl(ctx context.Context, requests []*http.Request, save func(*url.URL, io.Reader) error) error {
	client := polite.Must(polite.NewClient(polite.Config{Default: polite.Crawler("mybot/1.0 (+https://example.com/bot)")}))
	err := batch.Run(ctx, client, slices.Values(requests), func(r *batch.Result) error {
		if r.Err != nil {
			log.Print(r.Err)
			return nil // an error would stop the run
		}
		return save(r.Request.URL, r.Response.Body)
	}, batch.Options{})
	return err
}

func TestReadmeCodeWorks(t *testing.T) {
	source := strings.ReplaceAll(read(t, "readme_test.go"), "\n\t", "\n")
	for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, "README.md"), -1) {
		if !strings.Contains(source, block[1]) {
			t.Errorf("readme_test.go lacks this from README.md:\n%s", block[1])
		}
	}

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "page") }))
	defer server.Close()
	resp, err := readmeCall(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()

	var saved []byte
	requests := []*http.Request{polite.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil))}
	err = readmeCrawl(t.Context(), requests, func(_ *url.URL, body io.Reader) (err error) {
		saved, err = io.ReadAll(body)
		return err
	})
	if err != nil || string(saved) != "page" {
		t.Errorf("saved %q, %v", saved, err)
	}
}
