package robots

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"
)

// MaxSize is how many bytes of a file count. Give Parse one more, so that it can tell
// a file that ends there from one that was cut.
const MaxSize = 512 << 10

// text returns the whole lines in the first MaxSize bytes of data, without a byte order mark.
func text(data []byte) string {
	s := decode(data[:min(len(data), MaxSize)])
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

// decode knows UTF-16 by its byte order mark, or by the zero half of a first character in ASCII.
func decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case len(data) < 4:
		return string(data)
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0 && data[3] == 0:
		order = binary.LittleEndian
	case data[0] == 0xFE && data[1] == 0xFF, data[1] != 0 && data[0] == 0 && data[2] == 0:
		order = binary.BigEndian
	default:
		return string(data)
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}
