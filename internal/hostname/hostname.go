// Package hostname gives all spellings of a host one form.
package hostname

import (
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Canonical returns the one form of a URL's host: lower case, punycode, no
// trailing dot, and no port if it is 80 or 443. It does not allocate for a
// host that has that form already.
func Canonical(hostport string) string {
	name, port := Split(hostport)
	newName, newPort := Name(name), Port(port)
	switch {
	case newPort == WebPort:
		return newName
	case newName == name && newPort == port:
		return hostport
	}
	return newName + ":" + newPort
}

// Split separates name and port. An IPv6 address keeps its brackets.
func Split(hostport string) (name, port string) {
	for i := len(hostport) - 1; i >= 0; i-- {
		if c := hostport[i]; c == ':' {
			return hostport[:i], hostport[i+1:]
		} else if c < '0' || c > '9' {
			break
		}
	}
	return hostport, ""
}

// WebPort stands for port 80, port 443 and none, which are one host.
const WebPort = "443"

// Port returns the one form of a port.
func Port(port string) string {
	for len(port) > 1 && port[0] == '0' {
		port = port[1:]
	}
	if port == "" || port == "80" {
		return WebPort
	}
	return port
}

// Name returns the one form of a host name or address without a port.
func Name(name string) string {
	if inner, ok := strings.CutPrefix(name, "["); ok {
		if addr, err := netip.ParseAddr(strings.TrimSuffix(inner, "]")); err == nil {
			if addr.Is4In6() {
				return addr.Unmap().String()
			}
			var buf [64]byte
			if short := append(addr.AppendTo(append(buf[:0], '[')), ']'); string(short) != name {
				return string(short)
			}
			return name
		}
	}
	for i := range len(name) {
		if c := name[i]; c >= utf8.RuneSelf || 'A' <= c && c <= 'Z' {
			name = fold(name)
			break
		}
	}
	return strings.TrimSuffix(name, ".")
}

// fold maps a name as net/http does before it dials, and to lower case.
func fold(name string) string {
	if ascii, err := idna.Lookup.ToASCII(name); err == nil {
		return ascii
	}
	return strings.ToLower(name)
}
