package policyfile_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/policyfile"
)

// A watched is a transport under Watch, over a recording server.
type watched struct {
	*testing.T
	path      string
	server    *testserver.Server
	transport *polite.Transport
	reports   chan error
}

// startWatch watches a file that does not exist yet. The server answers /418 and /500 with that status, and /429 with a long wait.
func startWatch(t *testing.T, cfg polite.Config) *watched {
	w := &watched{T: t, path: filepath.Join(t.TempDir(), "policy.yaml"), reports: make(chan error, 1000)}
	w.server = testserver.New(func(h testserver.Hit) testserver.Reply {
		if h.Path == "/429" {
			return testserver.Status(429, "Retry-After", "600")
		}
		return testserver.Status(map[string]int{"/418": 418, "/500": 500}[h.Path])
	})
	w.transport = polite.Must(polite.NewTransport(w.server, cfg))
	go func() { _ = policyfile.Watch(t.Context(), w.path, w.transport, func(err error) { w.reports <- err }) }()
	synctest.Wait()
	return w
}

func agentFile(name string) string { return "default:\n  user_agent: " + name + "\n" }

func (w *watched) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *watched) write(path, text string) {
	w.Helper()
	w.must(os.WriteFile(path, []byte(text), 0o600))
}

// save writes the file, and waits as long as Watch may take.
func (w *watched) save(text string) {
	w.Helper()
	w.write(w.path, text)
	time.Sleep(2 * time.Second)
}

// get returns the hits that one call makes.
func (w *watched) get(url string) []testserver.Hit {
	w.Helper()
	before := len(w.server.Hits())
	resp, err := w.transport.Client().Get(url)
	w.must(err)
	w.must(resp.Body.Close())
	return w.server.Hits()[before:]
}

// wantAgent checks the User-Agent that the server sees now, and throughout the next span.
func (w *watched) wantAgent(want string, span time.Duration) {
	w.Helper()
	for end := time.Now().Add(span); ; time.Sleep(50 * time.Millisecond) {
		if got := w.get("http://a.test/")[0].Header.Get("User-Agent"); got != want {
			w.Fatalf("at %v the server saw agent %q, want %q", w.server.Now(), got, want)
		}
		if !time.Now().Before(end) {
			return
		}
	}
}

// wantReports checks that there has been one new report for each of words.
func (w *watched) wantReports(words ...string) {
	w.Helper()
	var got []string
	for len(w.reports) > 0 {
		got = append(got, (<-w.reports).Error())
	}
	if !slices.EqualFunc(got, words, func(report, word string) bool {
		return strings.Contains(report, w.path) && strings.Contains(report, word)
	}) {
		w.Fatalf("got reports %q, want the file's path with each of %q", got, words)
	}
}

func TestWatchFollowsEveryWayOfSaving(t *testing.T) {
	for name, save := range map[string]func(w *watched, version string){
		"in place, with the same size and time": func(w *watched, version string) {
			w.write(w.path, agentFile(version))
			w.must(os.Chtimes(w.path, time.Unix(1e9, 0), time.Unix(1e9, 0)))
		},
		"rename over": func(w *watched, version string) {
			w.write(w.path+"~", agentFile(version))
			w.must(os.Rename(w.path+"~", w.path))
		},
		"symlink swap": func(w *watched, version string) {
			dir := filepath.Dir(w.path)
			data := filepath.Join(dir, "..data")
			old, _ := os.Readlink(data)
			w.must(os.Mkdir(filepath.Join(dir, version), 0o700))
			w.write(filepath.Join(dir, version, "policy.yaml"), agentFile(version))
			w.must(os.Symlink(version, data+"_tmp"))
			w.must(os.Rename(data+"_tmp", data))
			if old == "" {
				w.must(os.Symlink(filepath.Join("..data", "policy.yaml"), w.path))
			} else {
				w.must(os.RemoveAll(filepath.Join(dir, old)))
			}
		},
		"delete and recreate": func(w *watched, version string) {
			w.must(os.RemoveAll(w.path))
			time.Sleep(900 * time.Millisecond)
			w.write(w.path, agentFile(version))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := startWatch(t, polite.Config{})
				for i := range 3 {
					version := fmt.Sprint("v", i)
					save(w, version)
					time.Sleep(2 * time.Second)
					w.wantAgent(version, 0)
					time.Sleep(110 * time.Millisecond) // so that saves fall between polls
				}
				w.wantReports()
			})
		})
	}
}

func TestWatchAppliesNoPartOfASlowWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Config{})
		w.save(agentFile("old"))
		file, err := os.Create(w.path)
		w.must(err)
		for _, c := range agentFile("each-prefix-is-valid") {
			w.wantAgent("old", 900*time.Millisecond)
			_, err := file.WriteString(string(c))
			w.must(err)
		}
		w.must(file.Close())
		time.Sleep(2 * time.Second)
		w.wantAgent("each-prefix-is-valid", 0)
		w.wantReports()
	})
}

func TestWatchKeepsTheLastGoodPolicyAndReportsOnce(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*watched)
		word  string
	}{
		"missing":       {func(w *watched) { w.must(os.Remove(w.path)) }, ""},
		"empty":         {func(w *watched) { w.write(w.path, "") }, "empty"},
		"only comments": {func(w *watched) { w.write(w.path, "\ufeff# limits\n\n") }, "empty"},
		"unknown key":   {func(w *watched) { w.write(w.path, agentFile("bad")+"  rat: 2\n") }, "rat"},
		"too large":     {func(w *watched) { w.must(os.Truncate(w.path, 9<<20)) }, "8 MiB"},
		"a directory":   {func(w *watched) { w.must(errors.Join(os.Remove(w.path), os.Mkdir(w.path, 0o700))) }, "regular file"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := startWatch(t, polite.Config{})
				for _, version := range []string{"first", "mended"} {
					w.must(os.RemoveAll(w.path))
					w.save(agentFile(version))
					c.spoil(w)
					w.wantAgent(version, 3*time.Second)
					w.wantReports(c.word)
				}
			})
		})
	}
}

func TestWatchReportsAChangeOfMaxHostsAndAppliesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Config{MaxHosts: 10})
		w.save("max_hosts: 10\n" + agentFile("one"))
		w.wantReports()
		w.save("max_hosts: 20\n" + agentFile("two"))
		w.wantAgent("two", 3*time.Second)
		w.wantReports("max_hosts")
		w.save("max_hosts: 10\n" + agentFile("three"))
		w.wantReports()
	})
}

func TestWatchKeepsHooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		check := func(_ context.Context, resp *http.Response, _ error) (bool, error) {
			return resp.StatusCode == 418, nil
		}
		backoff := func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return 7 * time.Second }
		throttled := func(*http.Response) (time.Duration, bool) { return 20 * time.Second, true }
		w := startWatch(t, polite.Config{
			Default: polite.Policy{Retry: polite.Retry{Backoff: backoff}},
			Hosts: map[string]polite.Policy{
				"Named.test.":  {Retry: polite.Retry{Check: check}},
				"unnamed.test": {Throttled: throttled, UserAgent: "code"},
				"plain.test":   {UserAgent: "code"},
			},
		})
		for _, version := range []string{"one", "two"} {
			w.save(agentFile(version) + "  retry: {attempts: 2}\nhosts:\n  named.test: {user_agent: named}\n")
			w.wantReports()
			for url, want := range map[string]struct {
				gap   time.Duration
				agent string
			}{
				"http://plain.test/500":   {7 * time.Second, version},
				"http://named.test/418":   {7 * time.Second, "named"},
				"http://unnamed.test/418": {20 * time.Second, version},
			} {
				hits := w.get(url)
				if len(hits) != 2 || hits[1].At-hits[0].At < want.gap || hits[0].Header.Get("User-Agent") != want.agent {
					t.Errorf("%s: got %+v, want two hits from %s, %v apart", url, hits, want.agent, want.gap)
				}
			}
		}
	})
}

func TestWatchLeavesAnUpdateAloneUntilTheFileChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Config{})
		w.save(agentFile("file"))
		w.must(w.transport.Update(polite.Policy{UserAgent: "code"}, nil))
		w.save(agentFile("file"))
		w.wantAgent("code", 0)
		w.save(agentFile("changed"))
		w.wantAgent("changed", 0)
	})
}

func TestWatchAppliesTheFileAtTheStartAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatch(t, polite.Config{})
		other := w.path + ".other"
		for _, text := range []string{agentFile("start"), "bad: [, and there is no onError"} {
			w.write(other, text)
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 1900*time.Millisecond)
			err := policyfile.Watch(ctx, other, w.transport, nil)
			cancel()
			if took := time.Since(start); !errors.Is(err, context.DeadlineExceeded) || took != 1900*time.Millisecond {
				t.Errorf("got %v after %v, want the context's error as it ends", err, took)
			}
			w.wantAgent("start", 0)
		}
		if err := policyfile.Watch(t.Context(), other, nil, nil); err == nil {
			t.Error("no error for a nil transport")
		}
	})
}
