// Package robots reads robots.txt files (RFC 9309) as leniently as real ones need,
// and says which URLs one crawler may fetch, and how often. A [Cache] fetches and keeps them.
package robots

import (
	"bytes"
	"net/url"
	"strings"
	"time"
)

// Rules is what one file asks of one crawler. It never changes, so goroutines may share it.
// A nil *Rules asks nothing.
type Rules struct {
	rules []rule // in order of precedence
	delay time.Duration
}

// Allows reports whether the crawler may fetch u. Only the path and the query count.
// A path with "." or ".." segments must pass both as it is sent and as a server would resolve it.
func (r *Rules) Allows(u *url.URL) bool {
	if r == nil || len(r.rules) == 0 {
		return true
	}
	var buf [512]byte
	sent := appendCanonical(buf[:0], path(u))
	if string(sent) == "/robots.txt" && u.RawQuery == "" {
		return true
	}
	if bytes.Contains(sent, []byte("/.")) {
		resolved := new(url.URL).ResolveReference(&url.URL{Path: string(sent)})
		if !r.allows([]byte(resolved.Path), u) {
			return false
		}
	}
	return r.allows(sent, u)
}

// allows judges a canonical path with the query of u. Each rule costs at most two passes over them.
func (r *Rules) allows(target []byte, u *url.URL) bool {
	if u.RawQuery != "" || u.ForceQuery {
		target = appendCanonical(append(target, '?'), u.RawQuery)
	}
	var foldedBuf, unfoldedBuf [512]byte
	folded := appendFolded(foldedBuf[:0], target)
	var unfolded []byte // few files need it
	for _, rule := range r.rules {
		subject := target
		if rule.hasQuery {
			subject = folded
		}
		if rule.matches(subject) {
			return rule.allow
		}
		if rule.hasEscapes && u.RawQuery != "" {
			if unfolded == nil {
				unfolded = appendUnfolded(unfoldedBuf[:0], target)
			}
			if rule.matches(unfolded) {
				return rule.allow
			}
		}
	}
	return true
}

// Delay returns the least gap between requests that Crawl-delay and Request-rate ask for, or zero.
func (r *Rules) Delay() time.Duration {
	if r == nil {
		return 0
	}
	return r.delay
}

// path returns the path that a request for u carries.
func path(u *url.URL) string {
	p := u.EscapedPath()
	if u.Opaque != "" {
		p = u.Opaque
		if rest, ok := strings.CutPrefix(p, "//"); ok {
			_, p, _ = strings.Cut(rest, "/")
		}
	}
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	return p
}

// A rule is one Allow or Disallow line.
type rule struct {
	pattern  []byte // canonical and folded; "*" is the wildcard
	anchored bool   // the line ended in "$"
	hasQuery bool   // without a "?" there is no telling which part of the pattern to fold
	allow    bool

	hasEscapes bool // of ":" or "/", left unfolded; a wildcard may carry them into the query
}

func newRule(value string, allow bool) rule {
	value, anchored := strings.CutSuffix(value, "$")
	var pattern []byte
	for literal := range strings.SplitSeq(value, "*") {
		pattern = append(appendCanonical(pattern, literal), '*')
	}
	pattern = appendFolded(nil, pattern[:len(pattern)-1])
	hasQuery := strings.Contains(value, "?")
	hasEscapes := !hasQuery && (bytes.Contains(pattern, []byte("%3A")) || bytes.Contains(pattern, []byte("%2F")))
	return rule{pattern, anchored, hasQuery, allow, hasEscapes}
}

// precedence is higher for the longer rule and, between equals, for Allow.
func (r rule) precedence() int {
	n := 2 * len(r.pattern)
	if r.anchored {
		n += 2
	}
	if r.allow {
		n++
	}
	return n
}

// matches takes the first place where each literal between wildcards fits.
// That leaves the most room for the rest, so it never has to go back.
func (r rule) matches(target []byte) bool {
	star := []byte{'*'}
	literal, pattern, wild := bytes.Cut(r.pattern, star)
	target, ok := bytes.CutPrefix(target, literal)
	for ok && wild {
		literal, pattern, wild = bytes.Cut(pattern, star)
		if !wild && r.anchored {
			return bytes.HasSuffix(target, literal)
		}
		_, target, ok = bytes.Cut(target, literal)
	}
	return ok && (!r.anchored || len(target) == 0)
}
