package politedebug

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/polite/polite"
)

// counted has called a host once for each bucket, which leaves the given amount of 100.
func counted(t *testing.T, left map[string]int) *polite.Transport {
	tr := polite.Must(polite.NewTransport(origin(func(w http.ResponseWriter, r *http.Request) {
		name := r.URL.Path[1:]
		w.Header().Set("X-RateLimit-Resource", name)
		w.Header().Set("X-RateLimit-Limit", "100")
		w.Header().Set("X-RateLimit-Remaining", fmt.Sprint(left[name]))
		w.Header().Set("X-RateLimit-Reset", "600")
	}), polite.Config{}))
	for name := range left {
		call(t.Context(), tr, "http://a.test/"+name)
	}
	return tr
}

func TestBucketsShowWhatIsLeftTheEmptiestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := Handler(counted(t, map[string]int{"core": 90, "graphql": 40, "search": 0}))
		r := decode(t, get(h, "/?format=json"))
		var got []string
		for _, b := range r.Buckets {
			got = append(got, fmt.Sprintf("%s of %s: %d/%d %s", b.Bucket, b.Host, *b.Remaining, b.Limit, b.PauseCause))
		}
		if want := "search of a.test: 0/100 quota; graphql of a.test: 40/100 ; core of a.test: 90/100 "; strings.Join(got, "; ") != want {
			t.Fatalf("got %q\nwant %s", got, want)
		}
		html := get(h, "/").Body.String()
		wantAll(t, html, "0 of 100", "40 of 100", `width="40"`, "Resets in 10m", "credential "+r.Buckets[0].Credential)
		if strings.Contains(html, "hunter2") || r.Buckets[0].Credential == "" {
			t.Error("the page shows a credential, or no label for it")
		}
	})
}

func TestBucketWithoutACountShowsItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := polite.Must(polite.NewTransport(origin(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusTooManyRequests)
		}), polite.Config{}))
		call(t.Context(), tr, "http://a.test/")
		if b := decode(t, get(Handler(tr), "/?format=json")).Buckets; len(b) != 1 || b[0].Remaining != nil || b[0].PauseCause != "throttled" {
			t.Errorf("got %+v, want one that is throttled and has no count", b)
		}
		wantAll(t, get(Handler(tr), "/").Body.String(), "all requests", "The server has not said")
	})
}

func TestBucketsFollowTheFilterAndTheRowLimit(t *testing.T) {
	left := map[string]int{}
	for i := range 150 {
		left[fmt.Sprint("Route", i)] = 50
	}
	h := Handler(counted(t, left))
	for query, want := range map[string][2]int{"": {100, 50}, "limit=2": {2, 148}, "q=route14": {11, 0}, "q=A.test": {100, 50}, "q=none": {0, 0}} {
		r := decode(t, get(h, "/?format=json&"+query))
		if got := [2]int{len(r.Buckets), r.BucketsOmitted}; got != want {
			t.Errorf("%s: shown and left out are %v, want %v", query, got, want)
		}
	}
	wantAll(t, get(h, "/?limit=2").Body.String(), "148 left out")
}

func TestNamesOfBucketsStayTextAndShort(t *testing.T) {
	long := strings.Repeat("x", 1000)
	html := get(Handler(counted(t, map[string]int{`"><em>name`: 5, long: 5})), "/").Body.String()
	wantAll(t, html, "&lt;em&gt;name")
	if strings.Contains(html, "<em>") || strings.Contains(html, long) {
		t.Error("a name became markup, or is shown at any length")
	}
}
