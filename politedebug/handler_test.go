package politedebug

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// origin answers in memory, so that no name is ever dialled.
type origin func(http.ResponseWriter, *http.Request)

func (o origin) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	o(w, r)
	return w.Result(), nil
}

func call(ctx context.Context, t *polite.Transport, url string) {
	req := polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
	req.Header.Set("Authorization", "Bearer hunter2")
	if resp, err := t.RoundTrip(req); err == nil {
		resp.Body.Close()
	}
}

func crawled(hosts int, cfg polite.Config) *polite.Transport {
	t := polite.Must(polite.NewTransport(origin(func(http.ResponseWriter, *http.Request) {}), cfg))
	for i := range hosts {
		call(context.Background(), t, fmt.Sprintf("http://user:hunter2@h%d.test/?key=hunter2", i))
	}
	return t
}

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w
}

func decode(t *testing.T, w *httptest.ResponseRecorder) (r report) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &r); err != nil {
		t.Fatalf("%v in %s", err, w.Body)
	}
	return r
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %.300q", part, text)
		}
	}
}

// busyMinute returns the page and the JSON of a transport whose hosts have had all kinds of trouble.
func busyMinute(t *testing.T) (html, data *httptest.ResponseRecorder) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var mu sync.Mutex
		seen := map[string]int{}
		serve := origin(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			seen[r.Host]++
			n, age := seen[r.Host], time.Since(start)
			second := fmt.Sprint(r.Host, " ", int(age.Seconds()))
			seen[second]++
			inSecond := seen[second]
			mu.Unlock()
			time.Sleep(time.Duration(100+n*n%7*20+int(age/(5*time.Second))*7%5*40) * time.Millisecond)
			switch name, _, _ := strings.Cut(r.Host, "."); {
			case name == "shop" && age > 35*time.Second:
				w.WriteHeader(403)
			case name == "legacy" && age > 40*time.Second, name == "images" && n%7 == 0, name == "cdn" && n%90 == 0:
				w.WriteHeader(500)
			case name == "search" && age > 45*time.Second:
				w.Header().Set("Retry-After", "90")
				w.WriteHeader(429)
			case name == "news" && inSecond > 6:
				w.WriteHeader(429)
			case name == "api":
				w.Header().Set("X-RateLimit-Remaining", fmt.Sprint(max(300-n, 0)))
				w.Header().Set("X-RateLimit-Reset", fmt.Sprint(start.Add(20*time.Minute).Unix()))
			}
		})
		hosts := map[string]polite.Policy{
			"shop.example.com":   {Blocked: polite.Blocked{After: 5}},
			"legacy.example.org": {Breaker: polite.Breaker{Cooldown: time.Minute, Wait: time.Minute}},
			"search.example.com": {},
			"api.example.com":    {SplitBy: []string{"Authorization"}},
			"images.example.net": {Retry: polite.Retry{Attempts: 1}},
			"news.example.org":   {Rate: 20},
			"cdn.example.net":    {},
			"docs.example.org":   {Rate: 2},
			"eu.example.com":     {Group: "partners", Concurrency: 2},
		}
		tr := polite.Must(polite.NewTransport(serve, polite.Config{Hosts: hosts}))
		ctx, stop := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		for host := range hosts {
			for range 6 {
				workers.Go(func() {
					for ctx.Err() == nil {
						call(ctx, tr, "http://"+host)
						time.Sleep(400 * time.Millisecond)
					}
				})
			}
		}
		time.Sleep(59 * time.Second)
		synctest.Wait()
		html, data = get(Handler(tr), "/"), get(Handler(tr), "/?format=json")
		stop()
		workers.Wait()
	})
	return html, data
}

func TestTroubledHostsComeFirstAndSayWhy(t *testing.T) {
	html, data := busyMinute(t)
	want := [][3]string{
		{"shop.example.com", "blocked", "Blocked until 01:00:"},
		{"legacy.example.org", "breaker-open", "Breaker open: next probe at 00:01:4"},
		{"search.example.com", "paused", "Paused until 00:02:1"},
		{"api.example.com", "out-of-quota", "quota spent"},
		{"images.example.net", "failing", "Under 95% success in the last minute"},
		{"news.example.org", "slowed", "/s from 20/s, learned from throttles"},
	}
	r, rows := decode(t, data), strings.Split(html.Body.String(), "<tr class=")[1:]
	if r.Troubled != len(want) || len(r.Hosts) != 9 || len(rows) != 9+len(r.Buckets) {
		t.Fatalf("%d rows for %s", len(rows), data.Body)
	}
	for i, w := range want {
		h := r.Hosts[i]
		wantAll(t, fmt.Sprint(h.Host, h.State, h.Words), w[:]...)
		wantAll(t, rows[i], w[:]...)
		wantAll(t, rows[i], fmt.Sprintf(`>%d</td><td class="n">%d<`, h.InFlight, h.Queued))
	}
	for i, h := range r.Hosts {
		if marked := strings.Contains(rows[i], "bar low"); marked != (*h.Success < 0.95) {
			t.Errorf("%s at %v: marked is %v", h.Host, *h.Success, marked)
		}
	}
}

func TestLearnedConcurrencyIsShown(t *testing.T) {
	r := newReport(polite.Stats{Hosts: []polite.HostStats{
		{Host: "a.test", Rate: polite.Off, ConfiguredRate: polite.Off},
		{Host: "b.test", Rate: polite.Off, ConfiguredRate: polite.Off, LearnedConcurrency: 4},
		{Host: "c.test", Rate: 9, ConfiguredRate: 9, LearnedConcurrency: 1},
		{Host: "d.test", Rate: 2, ConfiguredRate: 9, LearnedRate: 2, LearnedConcurrency: 3},
	}}, query{limit: 10}, time.Now())
	var html strings.Builder
	if err := page().Execute(&html, r); err != nil {
		t.Fatal(err)
	}
	wantAll(t, html.String(), ">Held to 4 in flight, learned from its answers<", ">Held to 1 in flight",
		">Slowed to 2/s from 9/s, learned from throttles; held to 3 in flight")
	data := string(polite.Must(json.Marshal(r)))
	wantAll(t, data, `"host":"b.test","state":"slowed"`, `"learned_concurrency":4`, `"troubled":3`)
	if n := strings.Count(data, "learned_concurrency"); n != 3 {
		t.Errorf("%d hosts have a learned concurrency, want 3", n)
	}
}

func TestBarMarksAnythingUnder95Percent(t *testing.T) {
	for rate, want := range map[float64]bar{0: {0, true}, 0.94999: {94.9, true}, 19.0 / 20: {95, false}, 0.99999: {99.9, false}, 1: {100, false}} {
		if got := newBar(rate); got != want {
			t.Errorf("%v gives %v, want %v", rate, got, want)
		}
	}
}

func TestPlotStacksRefusedOnAccepted(t *testing.T) {
	got := newPlot([]sample{{Accepted: 500}, {}, {Accepted: 999, Refused: 1}})
	if want := (plot{"M0 14h6v12h-6zM16 2h6v24h-6z", "M16 1h6v1h-6z", 1499, 1}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestRowsAreFilteredAndThenBounded(t *testing.T) {
	h := Handler(crawled(1200, polite.Config{}))
	for query, want := range map[string]struct {
		rows, omitted int
		note          string
	}{
		"":              {100, 1100, "1,100 left out"},
		"q=+H999.":      {1, 0, "Showing 1 of 1 matching"},
		"q=h99&limit=4": {4, 7, "7 left out"},
		"q=nowhere":     {0, 0, "No name contains “nowhere”"},
	} {
		html, r := get(h, "/?"+query).Body.String(), decode(t, get(h, "/?format=json&"+query))
		if rows := strings.Count(html, "<tr class="); rows != want.rows || len(r.Hosts) != rows || r.Omitted != want.omitted || r.Total.Calls != 1200 {
			t.Errorf("%q: %d rows, %d in JSON, %d omitted; want %v", query, rows, len(r.Hosts), r.Omitted, want)
		}
		wantAll(t, html, want.note)
	}
	wantAll(t, get(Handler(crawled(0, polite.Config{})), "/").Body.String(), "No requests yet")
}

func TestMethodsFormatsAndBadInput(t *testing.T) {
	h := Handler(crawled(1, polite.Config{Default: polite.Policy{SplitBy: []string{"Authorization"}}}))
	for _, c := range []struct{ method, query, accept, want string }{
		{"GET", "", "*/*", "200 text/html"},
		{"GET", "", "application/json, */*", "200 application/json"},
		{"GET", "", "text/html, application/json;q=0.9", "200 text/html"},
		{"GET", "", "application/json;q=0", "200 text/html"},
		{"GET", "format=html", "application/json", "200 text/html"},
		{"HEAD", "format=json", "", "200 application/json"},
		{"POST", "", "", "405 text/plain"},
		{"GET", "format=xml", "", "use html or json"},
		{"GET", "limit=0", "", "from 1 to 5000"},
		{"GET", "limit=5001", "", "from 1 to 5000"},
		{"GET", "q=%zz", "", "400 text/plain"},
	} {
		w, req := httptest.NewRecorder(), httptest.NewRequest(c.method, "/?"+c.query, nil)
		req.Header.Set("Accept", c.accept)
		h.ServeHTTP(w, req)
		got := fmt.Sprintln(w.Code, w.Header().Get("Content-Type"), w.Body)
		wantAll(t, got, c.want)
		if strings.Contains(got, "hunter2") || (w.Body.Len() == 0) != (c.method == "HEAD") {
			t.Errorf("%v: a secret or the wrong body in %q", c, got)
		}
	}
	wantAll(t, get(Handler(nil), "/").Body.String(), "Transport is nil")
}

func BenchmarkPageAt100000Hosts(b *testing.B) {
	t := crawled(100_000, polite.Config{})
	b.Run("Stats alone", func(b *testing.B) {
		for b.Loop() {
			t.Stats()
		}
	})
	for name, target := range map[string]string{"HTML": "/", "JSON": "/?format=json", "filtered": "/?q=h999"} {
		b.Run(name, func(b *testing.B) {
			var size int
			for b.Loop() {
				size = get(Handler(t), target).Body.Len()
			}
			b.ReportMetric(float64(size), "bytes/page")
		})
	}
}
