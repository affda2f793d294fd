package transport

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/robots"
	"github.com/polite/polite/internal/setting"
)

// Scope is the layer that tells a [Router] which requests share a state, where
// that is not simply those to one host. It does nothing in a [Chain].
type Scope struct {
	// Group makes all requests with this name share one state, apart from all others.
	Group string
	// SplitBy names headers. Each combination of their values, of which only a hash is kept, has a state of its own.
	SplitBy []string
	// Key names the tenant of a request, along with SplitBy, and is likewise kept only as a hash.
	// An empty name is no tenant. It may be asked more than once about a request.
	Key func(*http.Request) string
}

func (Scope) over(next step, _ *builder) step { return next }

// A state's key is its host, or groupMark and its group, and then, if it is
// split, tenantMark and the hash. Neither mark can be part of a host or a group.
const (
	groupMark  = "\x01"
	tenantMark = "\x02"
)

// A scope is a Scope made ready to give keys.
type scope struct {
	groupKey string // empty without a group
	splitBy  []string
	tenant   func(*http.Request) string
}

func newScope(l Scope) scope {
	s := scope{splitBy: setting.HeaderNames(l.SplitBy), tenant: l.Key}
	if l.Group != "" {
		s.groupKey = groupMark + l.Group
	}
	return s
}

// name returns the key of the host or its group, without a tenant.
func (s *scope) name(host string) string {
	if s.groupKey != "" {
		return s.groupKey
	}
	return host
}

func (s *scope) hasTenants() bool { return len(s.splitBy) > 0 || s.tenant != nil }

// key returns the key of the state for req.
func (s *scope) key(host string, req *http.Request) string {
	if !s.hasTenants() {
		return s.name(host)
	}
	values := make([]byte, 0, 256)
	found := false
	for _, name := range s.splitBy {
		for _, v := range req.Header[name] {
			values, found = append(binary.AppendUvarint(values, uint64(len(v))+1), v...), true
		}
		values = append(values, 0)
	}
	if s.tenant != nil && !isOwnRequest(req) {
		if name := s.tenant(req); name != "" {
			values, found = append(values, name...), true
		}
	}
	if !found {
		return s.name(host)
	}
	sum := sha256.Sum256(values)
	return s.name(host) + tenantMark + string(hex.AppendEncode(make([]byte, 0, 32), sum[:16]))
}

// isOwnRequest reports whether req is a fetch of robots.txt or a sample. These have nothing by which a Key could tell a tenant.
func isOwnRequest(req *http.Request) bool {
	_, isSample := req.Context().(sampleContext)
	return isSample || robots.IsFetch(req.Context())
}

// scopeOf returns a state's key without its tenant.
func scopeOf(key string) string {
	scope, _, _ := strings.Cut(key, tenantMark)
	return scope
}

// nameOf returns the host or group in a state's key.
func nameOf(key string) string { return strings.TrimPrefix(scopeOf(key), groupMark) }

// splitKey takes a state's key apart.
func splitKey(key string) fleet.Key {
	_, tenant, _ := strings.Cut(key, tenantMark)
	return fleet.Key{Scope: fleet.Scope{Name: nameOf(key), Group: strings.HasPrefix(key, groupMark)}, Tenant: tenant}
}
