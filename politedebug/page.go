package politedebug

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/polite/polite"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// contentPolicy admits our own style and script by their hashes, and the empty icon that spares a request.
var contentPolicy = "default-src 'none'; style-src " + digest(style) + "; script-src " + digest(script) +
	"; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func digest(source string) string {
	// Browsers hash what they parsed, which has no CR even if the checkout does.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(source, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
		"int":    func(n int) string { return grouped(int64(n)) },
		"int64":  grouped,
		"bar":    newBar,
		"plot":   newPlot,
		"waited": longestWait,
		"span":   spanOf,
	}).Parse(markup))
})

func grouped(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func pace(r polite.Rate) string {
	n, unit := float64(r), "/s"
	for _, longer := range []string{"/min", "/h"} {
		if n < 1 {
			n, unit = n*60, longer
		}
	}
	return strconv.FormatFloat(math.Round(n*100)/100, 'f', -1, 64) + unit
}

// longestWait names the cause that has cost the most time.
func longestWait(seconds map[string]float64) string {
	var most string
	for _, cause := range slices.Sorted(maps.Keys(seconds)) {
		if seconds[cause] > max(seconds[most], 0.001) {
			most = cause
		}
	}
	if most == "" {
		return ""
	}
	return spanOf(seconds[most]) + " " + most
}

func spanOf(seconds float64) string {
	const longest = 9e9 // seconds that still fit a Duration
	return span(time.Duration(min(seconds, longest) * float64(time.Second)))
}

type bar struct {
	Percent float64
	Low     bool
}

// newBar rounds down, so that a miss never reads as 95% nor a failure as 100%.
func newBar(rate float64) bar { return bar{math.Floor(rate*1000) / 10, rate < target} }

// A plot is two SVG paths of stacked columns, scaled to the busiest slice.
type plot struct {
	AcceptedPath, RefusedPath string
	Accepted, Refused         int64
}

func newPlot(recent []sample) plot {
	const height, width, step = 24, 6, 8
	var p plot
	peak := 1.0
	for _, s := range recent {
		peak = max(peak, float64(s.Accepted)+float64(s.Refused))
		p.Accepted, p.Refused = p.Accepted+int64(s.Accepted), p.Refused+int64(s.Refused)
	}
	for i, s := range recent {
		base := height + 2 // each part rounds up, so that one refusal in a thousand shows
		column := func(n uint32) string {
			if n == 0 {
				return ""
			}
			h := int(math.Ceil(float64(n) / peak * height))
			base -= h
			return fmt.Sprintf("M%d %dh%dv%dh-%dz", i*step, base, width, h, width)
		}
		p.AcceptedPath += column(s.Accepted)
		p.RefusedPath += column(s.Refused)
	}
	return p
}
