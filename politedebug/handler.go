// Package politedebug serves a live status page for a [polite.Transport].
//
// Unlike net/http/pprof it registers nothing by itself. The page names the
// hosts that the program calls and asks for no password, so serve it on
// loopback or behind your own authentication.
package politedebug

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/polite/polite"
)

const (
	defaultLimit = 100
	maxLimit     = 5000
)

// Handler returns a read-only page with a row for each host of t, troubled
// hosts first, and one for each count of its limits, the fullest first. It works under any path, loads nothing from elsewhere, and
// answers only GET and HEAD. It takes these query parameters:
//
//   - q keeps the hosts, groups and limits whose name contains it, in any case.
//   - limit is the most rows to show in each table, from 1 to 5,000. The default is 100.
//   - format is html or json. Without it, the Accept header decides.
func Handler(t *polite.Transport) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Cache-Control", "no-store")
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Add("Vary", "Accept")
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			h.Set("Allow", "GET, HEAD")
			http.Error(w, "politedebug: the page is read-only: use GET or HEAD", http.StatusMethodNotAllowed)
			return
		}
		if t == nil {
			http.Error(w, "politedebug: the Transport is nil: give Handler one from polite.NewTransport", http.StatusInternalServerError)
			return
		}
		q, err := parseQuery(r)
		if err != nil {
			http.Error(w, "politedebug: "+err.Error(), http.StatusBadRequest)
			return
		}
		body, contentType, err := encode(newReport(t.Stats(), q, time.Now()), q.json)
		if err != nil {
			http.Error(w, "politedebug: "+err.Error(), http.StatusInternalServerError)
			return
		}
		h.Set("Content-Type", contentType)
		h.Set("Content-Length", strconv.Itoa(len(body)))
		if r.Method == http.MethodGet {
			_, _ = w.Write(body) // it fails only if the reader has left
		}
	})
}

func encode(r report, asJSON bool) (body []byte, contentType string, err error) {
	if asJSON {
		body, err = json.Marshal(r)
		return body, "application/json", err
	}
	var b bytes.Buffer
	err = page().Execute(&b, r)
	return b.Bytes(), "text/html; charset=utf-8", err
}

type query struct {
	filter string
	limit  int
	json   bool
}

func parseQuery(r *http.Request) (query, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return query{}, fmt.Errorf("the query must be URL-encoded: %w", err)
	}
	q := query{filter: strings.TrimSpace(values.Get("q")), limit: defaultLimit}
	if s := values.Get("limit"); s != "" {
		if q.limit, err = strconv.Atoi(s); err != nil || q.limit < 1 || q.limit > maxLimit {
			return query{}, fmt.Errorf("limit is %.40q: use a number from 1 to %d", s, maxLimit)
		}
	}
	switch format := values.Get("format"); format {
	case "":
		q.json = prefersJSON(r.Header)
	case "html", "json":
		q.json = format == "json"
	default:
		return query{}, fmt.Errorf("format is %.40q: use html or json", format)
	}
	return q, nil
}

// prefersJSON reports whether Accept names JSON with more weight than it names HTML.
func prefersJSON(h http.Header) bool {
	weights := map[string]float64{}
	for item := range strings.SplitSeq(strings.Join(h.Values("Accept"), ","), ",") {
		name, params, _ := mime.ParseMediaType(item) // a malformed item names neither
		weight, err := strconv.ParseFloat(params["q"], 64)
		if err != nil {
			weight = 1
		}
		weights[name] = weight
	}
	return weights["application/json"] > weights["text/html"]
}
