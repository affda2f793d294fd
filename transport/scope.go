package transport

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/http"

	"github.com/polite/polite/internal/setting"
)

// Scope is the layer that tells a [Router] which requests share a state, where
// that is not simply those to one host. It does nothing in a [Chain].
type Scope struct {
	// Group makes all requests with this name share one state, apart from all others.
	Group string
	// SplitBy names headers. Each combination of their values, of which only a hash is kept, has a state of its own.
	SplitBy []string
}

func (l Scope) over(next step, r *Route) step {
	r.scope = Scope{l.Group, setting.HeaderNames(l.SplitBy)}
	r.groupKey = groupMark + l.Group
	return next
}

// A state's key is its host, or groupMark and its group, and then, if it is
// split, tenantMark and the hash. Neither mark can be part of a host or a group.
const (
	groupMark  = "\x01"
	tenantMark = "\x02"
)

// key returns the key of the state for req.
func (r *Route) key(host string, req *http.Request) string {
	key := host
	if r.scope.Group != "" {
		key = r.groupKey
	}
	if len(r.scope.SplitBy) == 0 {
		return key
	}
	values := make([]byte, 0, 256)
	found := false
	for _, name := range r.scope.SplitBy {
		for _, v := range req.Header[name] {
			values, found = append(binary.AppendUvarint(values, uint64(len(v))+1), v...), true
		}
		values = append(values, 0)
	}
	if !found {
		return key
	}
	sum := sha256.Sum256(values)
	return key + tenantMark + string(hex.AppendEncode(make([]byte, 0, 32), sum[:16]))
}
