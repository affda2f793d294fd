// Package pattern parses the keys of host rules.
package pattern

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/polite/polite/internal/hostname"
)

// A Pattern is a rule's key in canonical form, so that two spellings are equal.
type Pattern struct {
	Name     string // without "*."
	Wildcard bool   // it matches the names under Name, and not Name
	Port     string // empty: any
	Path     string // a prefix of the decoded path; empty: any
}

// Parse reads example.com, example.com:8443 or *.example.com, each with or
// without a path prefix. Its error says how to mend the key.
func Parse(key string) (Pattern, error) {
	var p Pattern
	host, path, _ := strings.Cut(key, "/")
	switch {
	case host == "" || host == "*":
		return p, errors.New("names no host: settings for all hosts go in Default")
	case strings.HasSuffix(host, ":") && strings.HasPrefix(path, "/"):
		return p, errors.New("has a scheme: write the host alone, as in example.com; a rule covers http and https")
	case strings.ContainsAny(key, "?#") || strings.Contains(host, "@"):
		return p, errors.New("has a query, a fragment or a user: write a host and perhaps a path prefix, as in example.com/search/")
	case strings.Contains(path, "*"):
		return p, errors.New("has a * in its path: a path is a prefix already, so leave it out, or write %2A for the character")
	}
	rest, wildcard := strings.CutPrefix(host, "*.")
	name, port := hostname.Split(rest)
	p = Pattern{Name: hostname.Name(name), Wildcard: wildcard}
	if port != "" {
		p.Port = hostname.Port(port)
	}
	if err := checkName(p); err != nil {
		return p, err
	}
	if n, err := strconv.ParseUint(port, 10, 16); name != rest && (err != nil || n == 0) {
		return p, errors.New("has a bad port: give a number from 1 to 65535, or none for any port")
	}
	if path != "" {
		var err error
		if p.Path, err = url.PathUnescape("/" + path); err != nil || strings.TrimSpace(path) != path {
			return p, errors.New("has a bad path: write a per cent sign as %25, and a space at its end as %20")
		}
	}
	return p, nil
}

// Compare orders patterns by name, with a wildcard first, and then by port and path.
func Compare(a, b Pattern) int {
	if a.Name == b.Name && a.Wildcard != b.Wildcard {
		if a.Wildcard {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Path, b.Path))
}

func checkName(p Pattern) error {
	if inner, ok := strings.CutPrefix(p.Name, "["); ok {
		inner, closed := strings.CutSuffix(inner, "]")
		if _, err := netip.ParseAddr(inner); err != nil || !closed || p.Wildcard {
			return errors.New("is not an IPv6 address: write one as in [::1] or [::1]:8080")
		}
		return nil
	}
	switch {
	case strings.Contains(p.Name, "*"):
		return errors.New(`has a misplaced *: the only wildcard is a leading "*.", as in *.example.com`)
	case strings.Contains(p.Name, ":"):
		return errors.New("has a stray colon: a port is a number, and an IPv6 address goes in brackets, as in [::1]:8080")
	}
	for label := range strings.SplitSeq(p.Name, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return errors.New("is not a host name: write one as in example.com or *.example.com, without spaces")
		}
	}
	return nil
}

// String returns the one spelling of p, which is empty for the zero Pattern.
func (p Pattern) String() string {
	text := p.Name
	if p.Wildcard {
		text = "*." + text
	}
	if p.Port != "" {
		text += ":" + p.Port
	}
	return text + p.Path
}
