package main

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func encodeUTF16(s string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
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
		targets, bad, err := readList("-", strings.NewReader(text))
		var got []string
		for _, target := range targets {
			got = append(got, fmt.Sprint(target.line, " ", target.url))
		}
		if !slices.Equal(got, want) || bad != nil || err != nil {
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
		"http://a.test/secret\xe9":      "not valid UTF-8",
		strings.Repeat("secret", 1<<15): "over 16 KiB",
	} {
		targets, bad, err := readList("-", strings.NewReader("\n"+line+"\nhttp://b.test/\n"))
		if err != nil || len(targets) != 1 || targets[0].line != 3 || len(bad) != 1 {
			t.Fatalf("%.40q: got %v, %v, %v, want one bad line and then one URL", line, targets, bad, err)
		}
		if got := bad[0].Error(); !strings.Contains(got, "line 2: "+want) || strings.Contains(got, "secret") {
			t.Errorf("%.40q: got %.100q, want %q and no secret", line, got, want)
		}
	}
}

func TestUnusableListIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"save it as UTF-8": encodeUTF16("http://a.test/\n", binary.LittleEndian),
		"has no URLs":      "# nothing yet\n",
		"over 64 MiB":      strings.Repeat("\n", maxListBytes+1),
	} {
		if _, _, err := readList("-", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
