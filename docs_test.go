package polite_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestDocumentedRecipeIsTheTestedOne(t *testing.T) {
	recipe := regexp.MustCompile("(?s)```go\n(func githubSecondaryLimit.*?)```").FindStringSubmatch(read(t, "docs/quotas.md"))
	if recipe == nil || !strings.Contains(read(t, "transport/quota_test.go"), recipe[1]) {
		t.Error("githubSecondaryLimit in docs/quotas.md is not the one in transport/quota_test.go")
	}
}

func TestRecipesForLimitsAreTheExamples(t *testing.T) {
	_, recipes, _ := strings.Cut(read(t, "docs/limits.md"), "\n## Recipes\n")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(recipes, -1)
	if len(blocks) == 0 {
		t.Error("docs/limits.md has no recipes")
	}
	for _, block := range blocks {
		if !strings.Contains(read(t, "example_limits_test.go"), block[1]) {
			t.Errorf("example_limits_test.go lacks this from docs/limits.md:\n%s", block[1])
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("docs/*.md")
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	code := regexp.MustCompile("(?s)```.*?```")
	notInAnchors := regexp.MustCompile("[^a-z0-9#\n -]")
	for _, page := range append(pages, "README.md") {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			anchors := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(read(t, target)), ""), " ", "-")
			if m[2] != "" && !strings.Contains(anchors, "#-"+m[2]+"\n") {
				t.Errorf("%s: %s has no heading %q", page, target, m[2])
			}
		}
	}
}
