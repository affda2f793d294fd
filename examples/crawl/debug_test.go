package main

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDebugAddressIsLoopbackUnlessAHostIsNamed(t *testing.T) {
	for addr, want := range map[string]string{
		"6060": "127.0.0.1:6060", ":6060": "127.0.0.1:6060", "[]:6060": "127.0.0.1:6060",
		"0.0.0.0:6060": "0.0.0.0:6060", "[::1]:6060": "[::1]:6060", "box.test:80": "box.test:80",
	} {
		if got := onLoopback(addr); got != want {
			t.Errorf("%q became %q, want %q", addr, got, want)
		}
	}
}

func TestDebugPageShowsTheCrawlWhileItRuns(t *testing.T) {
	arrived, release := make(chan bool), make(chan bool)
	site := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/page" {
			close(arrived)
			<-release
		}
	}))
	defer site.Close()
	defer close(release)
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	go run(t.Context(), []string{"-debug", "0", "-rate", "1000", "-"}, strings.NewReader(site.URL+"/page"), io.Discard, w)

	line, _ := bufio.NewReader(r).ReadString('\n')
	url := strings.TrimSpace(strings.TrimPrefix(line, "crawl: status page at "))
	if !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("the first line is %q", line)
	}
	<-arrived
	resp, err := get(t.Context(), site.Client(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if page, _ := io.ReadAll(resp.Body); !strings.Contains(string(page), site.Listener.Addr().String()) {
		t.Errorf("the page does not name the site:\n%s", page)
	}
}
