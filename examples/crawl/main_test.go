package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

func command(ctx context.Context, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(ctx, args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

var (
	summaryTable = regexp.MustCompile(`(?m)^host +requests.*\n.*\n`)
	seconds      = regexp.MustCompile(`,"seconds":[\d.]+`)
)

func TestCommandPrintsResultsAndExitStatus(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/robots.txt":
			_, _ = io.WriteString(w, "User-agent: bot\nDisallow: /private")
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case password != "secret":
			w.WriteHeader(http.StatusUnauthorized)
		default:
			_, _ = io.WriteString(w, r.UserAgent())
		}
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	stopped, cancel := context.WithCancel(t.Context())
	cancel()

	for _, c := range []struct {
		ctx                  context.Context
		list, stdout, stderr string
		code                 int
	}{
		{
			t.Context(), "http://me:secret@HOST/?a&b",
			`{"line":1,"url":"http://xxxxx@HOST/?a&b","final_url":"http://xxxxx@HOST/?a&b","status":200,"type":"text/plain","bytes":5}`,
			"crawl: 1 fetched, 0 failed", exitOK,
		},
		{
			t.Context(), "http://HOST/",
			`{"line":1,"url":"http://HOST/","final_url":"http://HOST/","status":401}`,
			"crawl: 0 fetched, 1 failed", exitIncomplete,
		},
		{
			t.Context(), "http://HOST/private",
			`{"line":1,"url":"http://HOST/private","disallowed":true}`,
			"crawl: 0 fetched, 0 failed, 1 disallowed by robots.txt", exitOK,
		},
		{
			t.Context(), "http://secret@HOST/loop",
			`{"line":1,"url":"http://xxxxx@HOST/loop","error":"stopped after 10 redirects"}`,
			"crawl: 0 fetched, 1 failed", exitIncomplete,
		},
		{
			t.Context(), "oops\nhttp://me:secret@HOST/",
			`{"line":2,"url":"http://xxxxx@HOST/","final_url":"http://xxxxx@HOST/","status":200,"type":"text/plain","bytes":5}`,
			"crawl: standard input, line 1: must start with http:// or https:// and a host\n" +
				"crawl: 1 fetched, 0 failed, 1 skipped as bad", exitIncomplete,
		},
		{
			stopped, "http://HOST/",
			`{"line":1,"url":"http://HOST/","error":"interrupted","interrupted":true}`,
			"crawl: 0 fetched, 0 failed, 1 interrupted", exitInterrupted,
		},
	} {
		code, stdout, stderr := command(c.ctx, strings.ReplaceAll(c.list, "HOST", host), "-rate", "1000", "-user-agent", "bot/1", "-")
		table := summaryTable.FindString(stderr)
		if c.ctx != stopped && !strings.Contains(table, host) {
			t.Errorf("%q: no summary of the host in\n%s", c.list, stderr)
		}
		stderr = strings.Replace(stderr, table, "", 1)
		if stdout = strings.ReplaceAll(seconds.ReplaceAllString(stdout, ""), host, "HOST"); code != c.code || stdout != c.stdout+"\n" || stderr != c.stderr+"\n" {
			t.Errorf("%q: got status %d and\n%s%swant status %d and\n%s\n%s", c.list, code, stdout, stderr, c.code, c.stdout, c.stderr)
		}
	}
}

func TestUnusableArgumentsNameTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"-rate 0 -":               "-rate must be above 0",
		"-rate NaN -":             "-rate must be above 0",
		"-concurrency 0 -":        "-concurrency must be at least 1",
		"-workers 3 -":            "-workers must be above -concurrency",
		"-patience -1s -":         "-patience must not be negative",
		"-user-agent= -":          "-user-agent must not be empty",
		"-debug 99999 -":          "-debug needs a free port",
		"-out main.go/pages -":    "-out needs a folder",
		"-speed 2 -":              "-speed",
		"-rate 2":                 "give one file",
		"urls.txt -rate 2":        "after the flags",
		"missing.txt":             "missing.txt",
		"http://me:secret@a.test": "echo URL | crawl -",
	} {
		code, stdout, stderr := command(t.Context(), "", strings.Fields(args)...)
		if code != exitUnusable || stdout != "" || !strings.Contains(stderr, want) || strings.Contains(stderr, "secret") {
			t.Errorf("%s: got status %d, %q, %q, want %q", args, code, stdout, stderr, want)
		}
	}
}

func TestStateKeepsAPauseForTheNextRun(t *testing.T) {
	var pages atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/robots.txt" {
			pages.Add(1)
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	state, policy := filepath.Join(t.TempDir(), "limits.db"), filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(policy, []byte("default: {rate: 100/s}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, flag := range []string{"-rate=100", "-rate=100", "-policy=" + policy} {
		code, stdout, _ := command(t.Context(), server.URL+"/page", flag, "-state", state, "-")
		if code != exitIncomplete || !strings.Contains(stdout, "retry_at") || pages.Load() != 1 {
			t.Errorf("%s: exit status %d after %d requests in all: %s", flag, code, pages.Load(), stdout)
		}
	}
	if code, _, stderr := command(t.Context(), server.URL, "-state", policy, "-"); code != exitUnusable || !strings.Contains(stderr, "not one of polite's limits") {
		t.Errorf("with a file of another kind: exit status %d: %s", code, stderr)
	}
}
