package robots_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/polite/polite/internal/robots"
)

const (
	agent = "mybot/1.0 (+https://example.com/bot)"
	all   = "User-agent: *\n"
)

func parseURL(t testing.TB, s string) *url.URL {
	t.Helper()
	u, err := url.Parse(s)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func parse(file string) *robots.Rules { return robots.Parse([]byte(file), agent) }

// check takes lists of paths, separated by spaces.
func check(t *testing.T, r *robots.Rules, barred, allowed string) {
	t.Helper()
	for want, paths := range map[bool]string{false: barred, true: allowed} {
		for path := range strings.FieldsSeq(paths) {
			if got := r.Allows(parseURL(t, "http://site.test"+path)); got != want {
				t.Errorf("Allows(%.60s) = %v", path, got)
			}
		}
	}
}

func inUTF16(order binary.AppendByteOrder, s string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

var files = []struct{ name, file, barred, allowed string }{
	{"empty", "", "", "/ /a"},
	{"prefix", all + "Disallow: /a", "/a /ab /a/b /a?q", "/ /A /b/a"},
	{"no path", all + "Disallow: /", "?q #top", "/robots.txt"},
	{"empty value", all + "Disallow:", "", "/"},
	{"longest wins", all + "Allow: /a\nDisallow: /a/b\nAllow: /a/b/c", "/a/b", "/a /a/b/c"},
	{"allow wins a tie", all + "Disallow: /a\nAllow: /a\nAllow: /b\nDisallow: /b", "", "/a /b"},
	{"anchor adds length", all + "Allow: /a\nDisallow: /a$", "/a", "/ab"},
	{"wildcards", all + "Disallow: /a*b*c\nDisallow: *.gif$", "/abc /a/b/c/d /x.gif.gif", "/acb /x.gif?q"},
	{"anchor does not overlap", all + "Disallow: /ab*b$", "/abb", "/ab"},
	{"empty query", all + "Disallow: /*?", "/a? /a?q", "/a /a%3F"},
	{"literal star and dollar", all + "Disallow: /a%2A\nDisallow: /b%24\nDisallow: /c$d", "/a* /a%2a /b$ /c$d", "/ax /b /c"},
	{"unreserved escapes", all + "Disallow: /%62\nDisallow: /~c", "/b /%62 /%7ec", "/%2562"},
	{"reserved escapes", all + "Disallow: /a%2fb\nDisallow: /c/d", "/a%2Fb /c/d", "/a/b /c%2Fd"},
	{"what net/url escapes", all + "Disallow: /é\nDisallow: /a b\nDisallow: /x|y\nDisallow: /5%", "/é /%c3%a9 /a%20b /x|y /5%25", "/e /a"},
	{"URL in a query", all + "Disallow: /a?u=http://x\nDisallow: /b?u=%2F", "/a?u=http%3A%2F%2Fx /a?u=http://x /b?u=/", "/b?u=x"},
	{"wildcard into a query", all + "Disallow: /*//\nDisallow: /*%3Ax", "/a//b /?u=%3Ax", "/?u=%2F%2F"},
	{"escapes after a wildcard", all + "Disallow: /*https%3A%2F%2F", "/?u=https://x /?u=https:%2f/x /?u=https%3A%2F%2Fx /https%3A%2F%2F", "/https://x /?u=http://x"},
	{"dot segments", all + "Disallow: /p\nDisallow: /d/$\nDisallow: /é?q", "/a/../p /./p /../p /a/%2e%2E/p /d/e/.. /d/. /a/../é?q /p/../a", "/a/..p /a/.../p /a/b/../p /a?/../p /a/..%2Fp"},
	{"dot segments out of an allowed path", all + "Disallow: /\nAllow: /a/", "/a/../p", "/a/b/../c /a/.b"},

	{"own group replaces *", all + "Disallow: /a\nUser-agent: MyBot/2\nDisallow: /b", "/b", "/a"},
	{"own empty group", all + "Disallow: /\nUser-agent: mybot", "", "/a"},
	{"groups merge", "User-agent: mybot\nDisallow: /a\nUser-agent: x\nDisallow: /b\nUser-agent: mybot\nDisallow: /c", "/a /c", "/b"},
	{"similar names", "User-agent: my\nUser-agent: mybot-news\nUser-agent: mybot2\nUser-agent:\nDisallow: /", "", "/a"},
	{"only rules end a run", "User-agent: mybot\n\nCrawl-delay: 5\nSitemap: /s\nUser-agent: x\nDisallow: /a", "/a", "/b"},
	{"an empty rule ends a run", "User-agent: mybot\nDisallow:\nUser-agent: x\nDisallow: /", "", "/a"},
	{"rules before a group", "Disallow: /a\n" + all + "Disallow: /b", "/b", "/a"},

	{"BOM", "\uFEFF" + all + "Disallow: /a", "/a", "/b"},
	{"cut BOM", "\xEF\xBB" + all + "Disallow: /a", "/a", "/b"},
	{"line ends", "User-agent: *\rDisallow: /a\r\nDisallow: /b\r", "/a /b", "/c"},
	{"comments and spaces", " USER-AGENT\t: * # all\n\tdisallow :/a\u00a0#b\n#Disallow: /c", "/a", "/c"},
	{"typos", "user agent: *\nDissallow: /a\nDisallow /b\nDisallow /c:d\nDisallow /e please", "/a /b /c:d", "/e"},
	{"bad lines", all + "\x00\xFF\n:\nnonsense\nDisallow: /caf\xE9", "/caf%E9", "/cafe"},
	{"HTML", "<!doctype html>\n<p style=\"color: red\">Disallow: /</p>", "", "/a"},
	{"rules within HTML", "<pre>\n" + all + "Disallow: /a\n</pre>", "/a", "/b"},
	{"UTF-16LE", inUTF16(binary.LittleEndian, "\uFEFF"+all+"Disallow: /é"), "/é", "/b"},
	{"UTF-16BE", inUTF16(binary.BigEndian, "\uFEFF"+all+"Disallow: /é"), "/é", "/b"},
	{"UTF-16 cut in a character", inUTF16(binary.LittleEndian, "\uFEFF"+all+"Disallow: /a\n") + "D", "/a", "/b"},
	{"BOM before invalid UTF-8", "\uFEFF" + all + "Disallow: /caf\xE9", "/caf%E9", "/cafe"},
}

func TestFiles(t *testing.T) {
	for _, c := range files {
		t.Run(c.name, func(t *testing.T) { check(t, parse(c.file), c.barred, c.allowed) })
	}
}

func TestNilRulesAskNothing(t *testing.T) {
	var r *robots.Rules
	check(t, r, "", "/a")
	if r.Delay() != 0 {
		t.Errorf("Delay() = %v", r.Delay())
	}
}

func TestURLsBuiltByHandMatchAsTheyAreSent(t *testing.T) {
	for _, u := range []url.URL{{Opaque: "/a"}, {Opaque: "//site.test/a"}, {Path: "a"}} {
		if parse(all + "Disallow: /a").Allows(&u) {
			t.Errorf("%#v is allowed", u)
		}
	}
}

func TestProductTokenIsFound(t *testing.T) {
	file := []byte("User-agent: Mozilla\nUser-agent: Safari\nDisallow: /b\nUser-agent: my_bot-2\nDisallow: /a")
	for _, userAgent := range []string{
		"my_bot-2",
		" MY_BOT-2/1.0 (compatible; other)",
		"my_bot-2 (me@example.com)",
		"Mozilla/5.0 (compatible; my_bot-2/1.0; +https://example.com/bot)",
		"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; Compatible;my_bot-2/1.0) Safari/537.36",
		"Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/130.0 my_bot-2/1.0",
	} {
		t.Run(userAgent, func(t *testing.T) { check(t, robots.Parse(file, userAgent), "/a", "/b") })
	}
}

func TestDelay(t *testing.T) {
	const s = time.Second
	for lines, want := range map[string]time.Duration{
		"Crawl-delay: 10":    10 * s,
		"Crawl-delay: .5":    s / 2,
		"Crawl-delay: 1,5":   3 * s / 2,
		"Crawl-delay: [5]":   5 * s,
		"Crawl-delay: 5 sec": 5 * s,
		"Crawl-delay: 500ms": s / 2,
		"Crawl-delay: -1":    0,
		"Crawl-delay: NaN":   0,
		"Crawl-delay:":       0,

		"Crawl-delay: " + strings.Repeat("9", 12):  math.MaxInt64,
		"Crawl-delay: " + strings.Repeat("9", 400): math.MaxInt64,

		"Request-rate: 1/5":             5 * s,
		"Request-rate: 10 / 1m":         6 * s,
		"Request-rate: 30/m":            2 * s,
		"Request-rate: 60/2H 0600-0845": 120 * s,
		"Request-rate: 86400/1d":        s,
		"Request-rate: 0/5":             0,
		"Request-rate: 1/0":             0,
		"Request-rate: 1/-5":            0,
		"Request-rate: 1/often":         0,
		"Request-rate: 5":               0,

		"Crawl-delay: 2\nRequest-rate: 1/3":                       3 * s,
		"Crawl-delay: 4\nRequest-rate: 1/3":                       4 * s,
		"Disallow: /a\nCrawl-delay: 2":                            2 * s,
		"User-agent: x\nCrawl-delay: 2":                           2 * s,
		"Crawl-delay: 2\nUser-agent: x\nCrawl-delay: 99":          2 * s,
		"Disallow: /a\nUser-agent: x\nCrawl-delay: 99":            0,
		"Crawl-delay: 99\nUser-agent: mybot\nDisallow: /a":        0,
		"Crawl-delay: 99\nUser-agent: mybot\nCrawl-delay: 1 # ok": s,
	} {
		if got := parse(all + lines).Delay(); got != want {
			t.Errorf("%.60q: delay %v, want %v", lines, got, want)
		}
	}
}

func TestExcessIsIgnoredWithTheLineThatItCuts(t *testing.T) {
	const last = "\nDisallow: /a\nDisallow: /b"
	full := all + strings.Repeat("#", robots.MaxSize-len(all)-len(last)) + last
	check(t, parse(full), "/a /b", "/c")
	check(t, parse(full+"ig\nDisallow: /c\n"), "/a", "/b /big /c")
}

func TestRulesOutliveTheirData(t *testing.T) {
	data := []byte(all + "Disallow: /a")
	r := robots.Parse(data, agent)
	clear(data)
	check(t, r, "/a", "/b")
}

// A matcher that backtracks would never end.
func TestManyWildcardsAreMatched(t *testing.T) {
	long := "/" + strings.Repeat("a", 100_000)
	check(t, parse(all+"Disallow: /"+strings.Repeat("*a", 50_000)+"*b$"), long+"b", long)
}

func TestAllowsDoesNotAllocate(t *testing.T) {
	r, u := parse(all+"Disallow: /*.gif$\nDisallow: /*?s="), parseURL(t, "http://site.test/a/b.html?page=2")
	if n := testing.AllocsPerRun(100, func() { r.Allows(u) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range files {
		f.Add(c.file, agent, "/a", "q=%2f")
	}
	f.Add(all+"Crawl-delay: 1.5\nRequest-rate: 3/1m", "Mozilla/5.0 (compatible; a)", "", "")
	f.Fuzz(func(t *testing.T, file, userAgent, path, query string) {
		r := robots.Parse([]byte(file), userAgent)
		if r.Delay() < 0 || !r.Allows(&url.URL{Path: "/robots.txt"}) {
			t.Fatalf("the delay, %v, is negative, or robots.txt is barred", r.Delay())
		}
		if strings.Contains(file, "\x00") || !strings.HasPrefix(strings.ToLower(file), "u") {
			return // perhaps UTF-16
		}
		u := &url.URL{Path: path, RawQuery: query}
		other := robots.Parse([]byte("\uFEFF"+strings.ReplaceAll(file, "\n", "\r\n")), userAgent)
		if other.Allows(u) != r.Allows(u) || other.Delay() != r.Delay() {
			t.Fatal("a BOM and CRLF change the meaning")
		}
	})
}

func FuzzMatchAgreesWithRegexp(f *testing.F) {
	f.Add([]byte{0, 3, 1}, []byte{0, 1, 2, 1}, true)
	f.Add([]byte{3, 3, 2}, []byte{0, 1}, false)
	spell := func(letters string, picks []byte) string {
		s := []byte{'/'}
		for _, p := range picks[:min(len(picks), 40)] {
			s = append(s, letters[int(p)%len(letters)])
		}
		return string(s)
	}
	f.Fuzz(func(t *testing.T, patternPicks, pathPicks []byte, anchored bool) {
		pattern, path := spell("ab/*", patternPicks), spell("ab/", pathPicks)
		if anchored {
			pattern += "$"
		}
		want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*")).MatchString(path)
		if got := !parse(all + "Disallow: " + pattern).Allows(&url.URL{Path: path}); got != want {
			t.Fatalf("%s matches %s: %v, want %v", pattern, path, got, want)
		}
	})
}

func BenchmarkAllows(b *testing.B) {
	for _, c := range []struct {
		name, rule, path string
		rules            int
	}{
		{"usual", "/section%d/*.pdf$", "/articles/2024/a-title?page=2", 50},
		{"worst", "*aaab%d", "/" + strings.Repeat("a", 2000), robots.MaxSize / 20},
	} {
		var file strings.Builder
		for i := range c.rules {
			fmt.Fprintf(&file, "Disallow:"+c.rule+"\n", i)
		}
		r, u := parse(all+file.String()), parseURL(b, c.path)
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				r.Allows(u)
			}
		})
	}
}
