package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	maxListBytes = 64 << 20 // the list is held in memory
	maxURLBytes  = 16 << 10 // twice what most servers take
)

// A target is one URL of the list.
type target struct {
	line int
	url  *url.URL
}

// readList reads the URLs in the named file, or in stdin if the name is "-".
// A line that is no URL gets an error in bad, and the rest go on.
func readList(name string, stdin io.Reader) (targets []target, bad []error, err error) {
	if strings.Contains(name, "://") {
		return nil, nil, errors.New("got a URL where a file of URLs belongs; try: echo URL | crawl -")
	}
	in := stdin
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return nil, nil, err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	text, err := readText(in)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", name, err)
	}

	n := 0
	for line := range strings.Lines(text) {
		n++
		if line = stripLine(line); line == "" {
			continue
		}
		if u, err := parseURL(line); err != nil {
			bad = append(bad, fmt.Errorf("%s, line %d: %w", name, n, err))
		} else {
			targets = append(targets, target{n, u})
		}
	}
	if len(targets) == 0 {
		return nil, bad, fmt.Errorf("%s has no URLs; write one a line", name)
	}
	return targets, bad, nil
}

// readText returns all of r as UTF-8 with "\n" line ends.
func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxListBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxListBytes {
		return "", fmt.Errorf("over %d MiB; split it", maxListBytes>>20)
	}
	var text string
	switch even := len(data)%2 == 0; {
	case even && bytes.HasPrefix(data, []byte{0xFF, 0xFE}): // as Windows PowerShell writes
		text = decodeUTF16(data, binary.LittleEndian)
	case even && bytes.HasPrefix(data, []byte{0xFE, 0xFF}):
		text = decodeUTF16(data, binary.BigEndian)
	default:
		text = string(data)
	}
	if strings.Contains(text, "\x00") {
		return "", errors.New("neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8 text")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

// A # in the middle of a word starts a URL's fragment, not a comment.
var comment = regexp.MustCompile(`(^|\s)#`)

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

// parseURL never quotes s in an error, nor passes on those of [url.Parse],
// which do: there is no telling where the password is in a broken URL.
func parseURL(s string) (*url.URL, error) {
	switch {
	case len(s) > maxURLBytes:
		return nil, fmt.Errorf("over %d KiB; write one URL a line", maxURLBytes>>10)
	case strings.ContainsRune(s, utf8.RuneError):
		return nil, errors.New("not valid UTF-8; save the file as UTF-8")
	case strings.ContainsFunc(s, unicode.IsSpace):
		return nil, errors.New("has a space; write one URL a line, with %20 for a space")
	}
	u, err := url.Parse(s)
	switch {
	case err != nil:
		return nil, errors.New("not a valid URL; check its scheme, host, port and % escapes")
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("must start with http:// or https:// and a host")
	}
	return u, nil
}
