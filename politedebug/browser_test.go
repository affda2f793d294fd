package politedebug

import (
	"flag"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
)

var screenshots = flag.String("screenshots", "", "keep light.png and dark.png in this directory")

// user types a filter, watches the page, and leaves what it saw in the title.
const user = `(async () => {
  const seen = [], box = document.getElementById("filter");
  const names = () => [...document.querySelectorAll("tbody bdi")].map((e) => e.textContent).join();
  const until = async (done) => { while (!done()) await new Promise((r) => setTimeout(r, 50)); };
  document.addEventListener("securitypolicyviolation", (e) => seen.push(e.violatedDirective));
  box.focus();
  box.value = "h1";
  box.dispatchEvent(new Event("input"));
  await until(() => names() === "h1.test");
  await until(() => document.getElementById("problem").textContent.includes("503"));
  await until(() => names() === "h1.test,h1.test.late");
  seen.push(document.activeElement.id, box.value, location.search, document.getElementById("problem").textContent || "recovered");
  document.title = seen.join(" ");
})()`

func TestBrowserRefreshesAndKeepsTheFilter(t *testing.T) {
	t.Parallel()
	tr := crawled(3, polite.Config{})
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/any/where" {
			t.Errorf("the page asked for %s", r.URL)
		}
		switch requests.Add(1) {
		case 1:
			first := get(Handler(tr), "/")
			policy := first.Header().Get("Content-Security-Policy")
			w.Header().Set("Content-Security-Policy", strings.Replace(policy, "script-src", "script-src "+digest(user), 1))
			_, _ = fmt.Fprintf(w, "%s<script>%s</script>", first.Body, user)
		case 3:
			call(r.Context(), tr, "http://h1.test.late")
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			Handler(tr).ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	dom := testprog.Chromium(t, server.URL+"/any/where", "--dump-dom", "--virtual-time-budget=20000")
	wantAll(t, dom, "<title>filter h1 ?q=h1 recovered</title>")
}

func TestNamesStayText(t *testing.T) {
	h := Handler(crawled(1, polite.Config{Default: polite.Policy{Group: `"><em>x`}}))
	w := get(h, "/?q=%22%3E%3Cem%3E")
	wantAll(t, w.Body.String(), "<bdi>&#34;&gt;&lt;em&gt;x</bdi>", `value="&#34;&gt;&lt;em&gt;"`)
	wantAll(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
	if strings.Contains(w.Body.String(), "<em>") {
		t.Error("a name became markup")
	}
}

func TestBrowserFollowsTheColorScheme(t *testing.T) {
	t.Parallel()
	html, _ := busyMinute(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Security-Policy", html.Header().Get("Content-Security-Policy"))
		_, _ = w.Write(html.Body.Bytes())
	}))
	defer server.Close()
	dir := *screenshots
	if dir == "" {
		dir = t.TempDir()
	}
	for i, scheme := range []struct {
		name       string
		background color.RGBA
	}{{"dark", color.RGBA{0x11, 0x14, 0x18, 0xff}}, {"light", color.RGBA{0xf6, 0xf7, 0xf9, 0xff}}} {
		path := filepath.Join(dir, scheme.name+".png")
		testprog.Chromium(t, server.URL, "--screenshot="+path, "--window-size=1440,650", "--hide-scrollbars", fmt.Sprint("--blink-settings=preferredColorScheme=", i))
		file := polite.Must(os.Open(path))
		got := color.RGBAModel.Convert(polite.Must(png.Decode(file)).At(2, 2))
		_ = file.Close()
		if got != scheme.background {
			t.Errorf("the %s page is %v, want %v", scheme.name, got, scheme.background)
		}
	}
}
