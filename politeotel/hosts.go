package politeotel

import (
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/polite/polite/internal/hostname"
)

// maxHostLen is that of the longest name in DNS, with a port.
const maxHostLen = 253 + len(":65535")

var otherHost = []attribute.KeyValue{semconv.ServerAddress(unnamed)}

// hosts bounds the server attributes. It never forgets a host: a store keeps
// each series it has seen, so giving a place to another would lift the bound.
type hosts struct {
	limit int

	mu    sync.RWMutex
	named map[string][]attribute.KeyValue
}

func newHosts(limit int) *hosts {
	return &hosts{limit: limit, named: make(map[string][]attribute.KeyValue)}
}

// attributes returns a shared slice that stands for host, and whether it stands for no other.
func (h *hosts) attributes(host string) (attrs []attribute.KeyValue, named bool) {
	h.mu.RLock()
	attrs, named = h.named[host]
	full := len(h.named) >= h.limit
	h.mu.RUnlock()
	if named {
		return attrs, true
	}
	// One string that is not UTF-8 makes an exporter drop its whole batch.
	if full || host == "" || len(host) > maxHostLen || !utf8.ValidString(host) {
		return otherHost, false
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.named[host] == nil {
		if len(h.named) >= h.limit {
			return otherHost, false
		}
		host = strings.Clone(host) // or it would keep the whole URL alive
		h.named[host] = serverAttributes(host)
	}
	return h.named[host], true
}

// serverAttributes has no port for 80 and 443, which an event does not tell apart.
func serverAttributes(host string) []attribute.KeyValue {
	name, port := hostname.Split(host)
	attrs := []attribute.KeyValue{semconv.ServerAddress(strings.Trim(name, "[]"))}
	if n, err := strconv.ParseUint(port, 10, 16); err == nil {
		attrs = append(attrs, semconv.ServerPort(int(n)))
	}
	return attrs
}
