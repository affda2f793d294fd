package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxURLBytes  = 16 << 10 // twice what most servers take
	maxLineBytes = 1 << 20
)

// A list is a file of URLs.
type list struct {
	name   string
	in     io.ReadCloser
	report *report
	err    error // why it is unusable, once it has been read
}

// openList opens the named file, or stdin if the name is "-".
func openList(ctx context.Context, name string, stdin io.Reader, rep *report) (*list, error) {
	if strings.Contains(name, "://") {
		return nil, errors.New("got a URL where a file of URLs belongs; try: echo URL | crawl -")
	}
	source := io.NopCloser(stdin)
	if name == "-" {
		name = "standard input"
	} else if file, err := os.Open(name); err != nil {
		return nil, err
	} else if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return &list{name: name, in: file, report: rep}, nil
	} else {
		source = file
	}
	// A pipe or a terminal may never end by itself, so it is cut off soon after ctx ends.
	in, out := io.Pipe()
	context.AfterFunc(ctx, func() { time.AfterFunc(200*time.Millisecond, func() { _ = out.Close() }) })
	go func() {
		_, err := io.Copy(out, source)
		out.CloseWithError(errors.Join(err, source.Close()))
	}()
	return &list{name: name, in: in, report: rep}, nil
}

// all yields each URL once, with the number of its line. A line that is no URL is reported, and the rest go on.
func (l *list) all(yield func(int, *http.Request) bool) {
	lines := bufio.NewScanner(transform.NewReader(l.in, encoding.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	lines.Split(scanLines)
	seen, warned, headed := map[[sha256.Size]byte]bool{}, false, false
	for n := 1; lines.Scan(); n++ {
		line := stripLine(lines.Text())
		switch req, err := parseLine(line, headed); {
		case line == "":
		case strings.Contains(line, "\x00"):
			l.err = errors.New("neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8 text")
			return
		case err != nil:
			headed = headed || len(seen) == 0 && errors.Is(err, errColumns) && !strings.Contains(line, "/")
			l.report.bad.Add(1)
			l.report.warn(l.name, n, err.Error())
		case seen[identity(req)]:
			l.report.repeated.Add(1)
		default:
			if !warned && line[0] != '"' && strings.ContainsAny(line, ",;|") {
				warned = true
				l.report.warn(l.name, n, "a , ; or | is taken as part of the URL, here and below; if it starts another column, remove that")
			}
			seen[identity(req)] = true
			if !yield(n, req) {
				return
			}
		}
	}
	if l.err = lines.Err(); errors.Is(l.err, bufio.ErrTooLong) {
		l.err = fmt.Errorf("a line is over %d MiB; write one URL a line", maxLineBytes>>20)
	} else if l.err == nil && len(seen) == 0 {
		l.err = errors.New("has no URLs; write one a line")
	}
}

// scanLines is [bufio.ScanLines] for which a lone CR ends a line too.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 && i+1 < len(data) && data[i] == '\r' && data[i+1] != '\n' {
		return i + 1, data[:i], nil
	}
	return bufio.ScanLines(data, atEOF)
}

// identity is the same for the spellings of a URL that differ only in the case of the host, or in the fragment.
func identity(req *http.Request) [sha256.Size]byte {
	u := *req.URL
	u.Host, u.Path, u.Fragment = strings.ToLower(u.Host), cmp.Or(u.Path, "/"), ""
	return sha256.Sum256([]byte(u.String()))
}

var (
	// A # in the middle of a word starts a URL's fragment, not a comment.
	comment = regexp.MustCompile(`(^|\s)#`)
	// A URL may have a separator. It is taken for the start of a column if it stands before the
	// path or at the end, or before a title, a quotation, a space or another URL.
	column = regexp.MustCompile(`^(\w+://)?[^/?#@]*[,;|][^/@]*(/|$)|[,;|]($|["\s]|\p{Lu}\p{Ll}|https?://)`)
	quoted = regexp.MustCompile(`^"([^"]*)"$`)
)

// stripLine removes the comment, and the spaces and invisible marks (such as
// a BOM) around what is left.
func stripLine(line string) string {
	blank := func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }
	line = strings.TrimLeftFunc(line, blank)
	if at := comment.FindStringIndex(line); at != nil {
		line = line[:at[0]]
	}
	return strings.TrimRightFunc(line, blank)
}

var errColumns = errors.New(`holds more than a URL, in columns split by , ; or |; keep only the URLs, and put one that has such a sign in "quotes"`)

// parseLine never quotes s in an error, nor passes on those of [url.Parse],
// which do: there is no telling where the password is in a broken URL.
// Under a header such as URL,Title, any separator starts a column.
func parseLine(s string, headed bool) (*http.Request, error) {
	switch {
	case len(s) > maxURLBytes:
		return nil, fmt.Errorf("over %d KiB; write one URL a line", maxURLBytes>>10)
	case strings.ContainsRune(s, utf8.RuneError):
		return nil, errors.New("not valid UTF-8; save the file as UTF-8")
	case quoted.MatchString(s):
		s = s[1 : len(s)-1]
	case column.MatchString(s), headed && strings.ContainsAny(s, ",;|"):
		return nil, errColumns
	}
	if strings.ContainsFunc(s, unicode.IsSpace) {
		return nil, errors.New("has a space or a tab, so it holds more than a URL; write one URL a line, with %20 for a space")
	}
	req, err := http.NewRequest(http.MethodGet, s, nil)
	switch {
	case err != nil:
		return nil, errors.New("not a valid URL; check its scheme, host, port and % escapes")
	case req.URL.Scheme != "http" && req.URL.Scheme != "https" || req.URL.Hostname() == "":
		return nil, errors.New("must start with http:// or https:// and a host")
	}
	return req, nil
}
