// Package address finds the addresses of hosts, and remembers them for a while.
package address

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/hosts"
)

const (
	life        = time.Minute
	failureLife = 10 * time.Second
	// patience is the most that a call spends on a look-up. One with a deadline spends a quarter of its time at most.
	patience     = 2 * time.Second
	maxAddresses = 8
)

// A Lookup returns the addresses of a host name.
type Lookup func(ctx context.Context, host string) ([]netip.Addr, error)

// A Cache holds the addresses of hosts. Call [Cache.Init] first.
type Cache struct{ table hosts.Table[entry] }

type entry struct {
	turn   chan struct{} // full during a look-up
	latest atomic.Pointer[record]
}

type record struct {
	addresses string
	expires   time.Time
}

// Init readies a cache for about so many hosts.
func (c *Cache) Init(limit int) {
	c.table.Limit, c.table.Init = limit, func(_ string, e *entry) { e.turn = make(chan struct{}, 1) }
}

// Of returns the addresses of a host without a port, in order and with spaces between them. If a look-up
// fails or takes too long it returns those last known, which may be none. A nil lookup is the default resolver.
func (c *Cache) Of(ctx context.Context, host string, lookup Lookup) string {
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return addr.Unmap().String()
	}
	held, now := c.table.Acquire(host), time.Now()
	defer c.table.Release(held, now)
	e := &held.Value
	known := e.latest.Load()
	if known != nil && (now.Before(known.expires) || len(e.turn) > 0) {
		return known.addresses
	}

	wait := patience
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, deadline.Sub(now)/4)
	}
	limited, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
		if e.latest.Load() == known {
			e.refresh(ctx, limited, host, lookup)
		}
	case <-limited.Done():
	}
	if r := e.latest.Load(); r != nil {
		return r.addresses
	}
	return ""
}

func (e *entry) refresh(call, limited context.Context, host string, lookup Lookup) {
	if lookup == nil {
		lookup = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	found, err := lookup(limited, host)
	var names []string
	for _, addr := range found {
		if addr.IsValid() {
			names = append(names, addr.Unmap().WithZone("").String())
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	switch known := e.latest.Load(); {
	case err == nil && len(names) > 0:
		e.latest.Store(&record{strings.Join(names[:min(len(names), maxAddresses)], " "), time.Now().Add(life)})
	case call.Err() != nil: // which says nothing of the name
	case known != nil:
		e.latest.Store(&record{known.addresses, time.Now().Add(failureLife)})
	default:
		e.latest.Store(&record{"", time.Now().Add(failureLife)})
	}
}
