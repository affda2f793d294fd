// Package place names a part of a host, such as one path or one folder, in a
// fixed size and without keeping the path.
package place

import "strings"

// A Place is a path with all that lies beneath it, as a hash of each segment.
// The last hash covers the rest of a deeper path. The zero value is the whole host.
type Place [8]uint16

// Of returns the place of a path. That of "" is the whole host, and that of "/" is one page.
func Of(path string) (p Place) {
	if path == "" {
		return p
	}
	rest, more := strings.TrimPrefix(path, "/"), true
	for i := 0; more && i < len(p); i++ {
		segment := rest
		if i < len(p)-1 {
			segment, rest, more = strings.Cut(rest, "/")
		}
		p[i] = hash(segment)
	}
	return p
}

// hash is FNV-1a, folded so that it is never zero.
func hash(s string) uint16 {
	h := uint32(2166136261)
	for i := range len(s) {
		h = (h ^ uint32(s[i])) * 16777619
	}
	return max(uint16(h>>16^h), 1)
}

// Whole reports whether p is the whole host.
func (p Place) Whole() bool { return p[0] == 0 }

// Join returns the narrowest place that covers both p and other.
func (p Place) Join(other Place) (both Place) {
	for i := 0; i < len(p) && p[i] == other[i]; i++ {
		both[i] = p[i]
	}
	return both
}

// Covers reports whether other is p or lies beneath it.
func (p Place) Covers(other Place) bool { return p.Join(other) == p }
