package politeotel

import (
	"strings"
	"sync"
	"unicode/utf8"
)

// unnamed stands for all values of an attribute beyond its bound.
const unnamed = "_OTHER"

// names bounds the values of an attribute. Like [hosts], it never forgets one.
type names struct {
	limit int

	mu    sync.Mutex
	named map[string]bool
}

func newNames(limit int) *names { return &names{limit: limit, named: map[string]bool{}} }

// admit reports whether name may stand for itself.
func (n *names) admit(name string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.named[name] && len(n.named) < n.limit && len(name) <= maxHostLen && utf8.ValidString(name) {
		n.named[strings.Clone(name)] = true
	}
	return n.named[name]
}

// bound returns name, or unnamed.
func (n *names) bound(name string) string {
	if n.admit(name) {
		return name
	}
	return unnamed
}
