package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/polite/polite"
)

func encodeUTF16(s string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// readAll returns the line and URL of each target, the messages, and why the list is unusable.
func readAll(t *testing.T, text string) (targets []string, messages string, err error) {
	t.Helper()
	var stderr strings.Builder
	rep := newReport(io.Discard, &stderr, io.Discard)
	l := polite.Must(openList(t.Context(), "-", strings.NewReader(text), rep))
	defer rep.end()
	defer func() { _ = l.in.Close() }()
	for line, req := range l.all {
		targets = append(targets, fmt.Sprint(line, " ", req.URL))
	}
	return targets, stderr.String(), l.err
}

func TestListReadsTheSameHoweverItWasSaved(t *testing.T) {
	const list = "# pages\nhttp://a.test/x#top\n\n  HTTPS://b.test/é  # a note\n"
	want := []string{"2 http://a.test/x#top", "4 https://b.test/%C3%A9"}
	for name, text := range map[string]string{
		"plain":         list,
		"no last break": strings.TrimSpace(list),
		"BOM and CRLF":  "\ufeff" + strings.ReplaceAll(list, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(list, "\n", "\r"),
		"UTF-16LE":      encodeUTF16("\ufeff"+list, binary.LittleEndian),
		"UTF-16BE":      encodeUTF16("\ufeff"+list, binary.BigEndian),
	} {
		got, bad, err := readAll(t, text)
		if !slices.Equal(got, want) || bad != "" || err != nil {
			t.Errorf("%s: got %q, %v, %v, want %q", name, got, bad, err, want)
		}
	}
}

func TestBadLineIsNamedButNotQuoted(t *testing.T) {
	for line, want := range map[string]string{
		"a.test/secret":                 "must start with http",
		"ftp://me:secret@a.test/":       "must start with http",
		"http:///secret":                "must start with http",
		"http://me:secret/x@a.test/":    "not a valid URL",
		"http://a.test/ secret":         "has a space",
		"http://a.test/\tsecret":        "has a space or a tab, so it holds more than a URL",
		"URL,Title":                     "holds more than a URL",
		"url;title":                     "holds more than a URL",
		"http://a.test,secret":          "holds more than a URL",
		"http://a.test/secret,Title":    "holds more than a URL",
		"http://a.test/secret,A title":  "has a space or a tab, so it holds more than a URL",
		"http://a.test/secret;;":        "holds more than a URL",
		`"http://a.test/","secret"`:     "holds more than a URL",
		"7,http://a.test/secret":        "holds more than a URL",
		"http://a.test/secret\xe9":      "not valid UTF-8",
		strings.Repeat("secret", 1<<15): "over 16 KiB",
	} {
		targets, bad, err := readAll(t, "\n"+line+"\nhttp://b.test/\n")
		if err != nil || !slices.Equal(targets, []string{"3 http://b.test/"}) || strings.Count(bad, "\n") != 1 {
			t.Fatalf("%.40q: got %v, %v, %v, want one bad line and then one URL", line, targets, bad, err)
		}
		if got := bad; !strings.Contains(got, "line 2: "+want) || strings.Contains(got, "secret") {
			t.Errorf("%.40q: got %.100q, want %q and no secret", line, got, want)
		}
	}
}

func TestUnusableListIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"save it as UTF-8": encodeUTF16("http://a.test/\n", binary.LittleEndian),
		"has no URLs":      "# nothing yet\n",
		"over 1 MiB":       strings.Repeat("x", maxLineBytes+1),
	} {
		if _, _, err := readAll(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSeparatorThatMayBelongToTheURLIsKeptWithOneWarning(t *testing.T) {
	got, messages, err := readAll(t, "\"http://a.test/Paris,Texas\"\nhttp://a.test/?ids=1,2\nhttp://me:a,b@a.test/x;v=1\n")
	want := []string{"1 http://a.test/Paris,Texas", "2 http://a.test/?ids=1,2", "3 http://me:a,b@a.test/x;v=1"}
	if !slices.Equal(got, want) || err != nil || strings.Count(messages, "\n") != 1 || !strings.Contains(messages, "line 2: a , ; or | is taken as part") {
		t.Errorf("got %q, %q, %v, want %q", got, messages, err, want)
	}
}

func TestSeparatorUnderAHeaderStartsAColumn(t *testing.T) {
	got, messages, err := readAll(t, "# export\nURL,Title\nhttp://a.test/a,home\nhttp://a.test/b,2024\nhttp://a.test/c\n\"http://a.test/?ids=1,2\"\n")
	want := []string{"5 http://a.test/c", "6 http://a.test/?ids=1,2"}
	if !slices.Equal(got, want) || err != nil || strings.Count(messages, "holds more than a URL") != 3 {
		t.Errorf("got %q, %q, %v, want %q", got, messages, err, want)
	}
}
