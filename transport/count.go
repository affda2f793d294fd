package transport

import (
	"context"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/hosts"
	"github.com/polite/polite/internal/limitgate"
)

// A count is what one tenant, host, domain, address or client has used of one limit.
// It outlives the states of its hosts, and is never forgotten while anything is counted.
type count struct {
	gate  limitgate.Gate
	id    string
	usage atomic.Pointer[usage] // nil if an update has removed its limit
}

// A usage is how a count was last used.
type usage struct {
	limit  *ruleLimit
	owner  string
	sample sample
	epoch  uint64
}

func (t *table) addCount(id string, n *count) {
	n.id = id
	var store fleet.Store
	if t.store != nil {
		store = t.store
	}
	n.gate.Init(store, id)
}

func (n *count) worth(time.Time) hosts.Worth {
	if n.gate.Status().Used > 0 {
		return hosts.Pinned
	}
	return hosts.Nothing
}

// use notes the limit that the count now serves, unless a later epoch has given it one.
func (n *count) use(u *usage) {
	if old := n.usage.Load(); old == nil || old.epoch <= u.epoch {
		n.usage.Store(u)
		n.gate.SetTerms(&u.limit.terms)
	}
}

// reroute has the count describe itself by its limit in epoch e, if it still has one.
func (n *count) reroute(e *epoch) {
	old := n.usage.Load()
	if old == nil {
		return
	}
	if route := e.routing.route(old.sample.host, old.sample.request()); route != nil {
		for _, q := range route.queues {
			for _, l := range q.counted.all() {
				if l.id(old.owner) == n.id {
					n.use(&usage{l, old.owner, old.sample, e.number})
					return
				}
			}
		}
	}
	if old.epoch < e.number {
		n.usage.CompareAndSwap(old, nil)
	}
}

// owners returns whose counts a request adds to, given its state's key, its host and that host's addresses.
func (s LimitScope) owners(key, host, addresses string) []string {
	switch {
	case s == PerTenant:
		return []string{key}
	case s == PerHost:
		return []string{scopeOf(key)}
	case s == PerDomain:
		return []string{domainOf(host)}
	case s == PerClient:
		return []string{""}
	case addresses == "": // the look-up has failed, so the host is counted by itself
		return []string{host}
	}
	return strings.Fields(addresses)
}

// domainOf returns the registrable domain of a host. An address, or a name such as localhost, stands for itself with its port.
func domainOf(host string) string {
	name, _ := hostname.Split(host)
	if _, err := netip.ParseAddr(strings.Trim(name, "[]")); err == nil {
		return host
	}
	if domain, err := publicsuffix.EffectiveTLDPlusOne(name); err == nil {
		return domain
	}
	return host
}

// addressesOf returns the addresses of a call's host, as [address.Cache] words them.
func addressesOf(ctx context.Context, c *call) string {
	name, _ := hostname.Split(c.host)
	return c.router.table.addresses.Of(ctx, name, c.current.lookup)
}
