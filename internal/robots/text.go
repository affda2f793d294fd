package robots

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is how many bytes of a file count. Give Parse one more, so that it can tell
// a file that ends there from one that was cut.
const MaxSize = 512 << 10

// text returns the whole lines in the first MaxSize bytes of data, without a byte order mark.
func text(data []byte) string {
	// This cannot fail: the decoder replaces what it cannot read.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data[:min(len(data), MaxSize)])
	s := string(decoded)
	if len(data) > MaxSize {
		s = s[:strings.LastIndexAny(s, "\r\n")+1]
	}
	// One byte at a time, since files also begin with a part of the mark.
	for _, b := range []string{"\xEF", "\xBB", "\xBF"} {
		var ok bool
		if s, ok = strings.CutPrefix(s, b); !ok {
			break
		}
	}
	return s
}
