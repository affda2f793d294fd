package robots

import (
	"bytes"
	"strings"
)

const (
	hexDigits = "0123456789ABCDEF"

	// RFC 3986's reserved characters, but for "*" and "$": a pattern can name those only by
	// their escapes, so they are compared as escapes.
	reserved = ":/?#[]@!&'()+,;="
)

// appendCanonical appends s in the one spelling in which patterns and URLs are compared:
// unreserved characters bare, reserved ones as they came, all others escaped in upper case.
func appendCanonical(dst []byte, s string) []byte {
	for i := 0; i < len(s); i++ {
		c, escaped := unescape(s[i:])
		if escaped {
			i += 2
		}
		if isUnreserved(c) || !escaped && strings.IndexByte(reserved, c) >= 0 {
			dst = append(dst, c)
		} else {
			dst = append(dst, '%', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return dst
}

// appendFolded appends canonical with ":" and "/" bare in its query,
// where the RFC takes them to equal their escapes.
func appendFolded(dst, canonical []byte) []byte {
	query := bytes.IndexByte(canonical, '?')
	if query < 0 {
		return append(dst, canonical...)
	}
	dst = append(dst, canonical[:query]...)
	for rest := canonical[query:]; len(rest) > 0; {
		switch string(rest[:min(3, len(rest))]) {
		case "%3A":
			dst, rest = append(dst, ':'), rest[3:]
		case "%2F":
			dst, rest = append(dst, '/'), rest[3:]
		default:
			dst, rest = append(dst, rest[0]), rest[1:]
		}
	}
	return dst
}

// appendUnfolded appends canonical with ":" and "/" escaped in its query.
func appendUnfolded(dst, canonical []byte) []byte {
	inQuery := false
	for _, c := range canonical {
		inQuery = inQuery || c == '?'
		if inQuery && (c == ':' || c == '/') {
			dst = append(dst, '%', hexDigits[c>>4], hexDigits[c&15])
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

// unescape returns the first octet that s stands for.
func unescape(s string) (c byte, escaped bool) {
	if len(s) >= 3 && s[0] == '%' {
		if hi, lo := hexValue(s[1]), hexValue(s[2]); hi >= 0 && lo >= 0 {
			return byte(hi<<4 | lo), true
		}
	}
	return s[0], false
}

func hexValue(c byte) int {
	if 'a' <= c && c <= 'f' {
		c -= 'a' - 'A'
	}
	return strings.IndexByte(hexDigits, c)
}

func isUnreserved(c byte) bool {
	return isAlphanumeric(c) || c == '-' || c == '.' || c == '_' || c == '~'
}

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
