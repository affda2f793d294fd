package main

import (
	"io"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testrig"
)

func TestRunsAlongsideSaveOneURLInOneFolder(t *testing.T) {
	dir, u := t.TempDir(), polite.Must(url.Parse("http://a.test/"))
	var first, second result
	meanwhile := testrig.SourceFunc(func([]byte) (int, error) {
		if err := second.save(strings.NewReader("the second run's page"), dir, u); err != nil {
			t.Error(err)
		}
		return 0, io.EOF
	})
	if err := first.save(io.MultiReader(strings.NewReader("first "), meanwhile, strings.NewReader("page")), dir, u); err != nil {
		t.Fatal(err)
	}
	if got := string(polite.Must(os.ReadFile(first.File))); got != "first page" || len(polite.Must(os.ReadDir(dir))) != 1 {
		t.Errorf("got %q, want one file with the page that ended last", got)
	}
}
