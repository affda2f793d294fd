package robots

import "strings"

// productToken returns the name by which a file addresses the sender of a User-Agent.
// That is its first word, unless it begins like a browser's. Then it is the word after
// "compatible;" or, failing that, the first product that browsers do not send.
func productToken(userAgent string) string {
	first := leadingToken(userAgent)
	if !strings.EqualFold(first, "Mozilla") {
		return first
	}
	userAgent = strings.ToLower(userAgent)
	if _, rest, ok := strings.Cut(userAgent, "compatible;"); ok && leadingToken(rest) != "" {
		return leadingToken(rest)
	}
	for part := range strings.SplitSeq(userAgent, ")") {
		products, _, _ := strings.Cut(part, "(")
		for product := range strings.FieldsSeq(products) {
			switch name := leadingToken(product); name {
			case "", "mozilla", "applewebkit", "gecko", "chrome", "firefox", "safari", "mobile", "version":
			default:
				return name
			}
		}
	}
	return first
}

// leadingToken returns "mybot" of "mybot/1.0". It admits digits, which the RFC does not,
// because crawlers have them in their names and sites tell those crawlers apart.
func leadingToken(s string) string {
	s = strings.TrimSpace(s)
	n := 0
	for n < len(s) && (isAlphanumeric(s[n]) || s[n] == '-' || s[n] == '_') {
		n++
	}
	return s[:n]
}
