package transport

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// LimitStats describes the count of one [Limit] in one scope. It may gain fields.
type LimitStats struct {
	Limit Limit

	// Owner is whose count it is: a host, group, domain or address. It is empty for PerClient.
	Owner  string
	Group  bool   // Owner names a group
	Tenant string // as in HostStats
	// Rule is the path of the limit's rule or, for PerClient, the whole rule. It is empty for a limit on everything.
	Rule string

	Used    int64         // by this process: within the window, missing from the bucket, or in flight
	Queued  int           // calls that must pass it, and are waiting for it or for something else
	Waited  time.Duration // for this limit, by all calls together
	Refused int64         // calls that it refused
}

// limitStats describes the counts that have a limit, the narrowest scope first.
func (r *Router) limitStats() (all []LimitStats) {
	for _, n := range r.table.counts.Snapshot(nil) {
		u := n.usage.Load()
		if u == nil {
			continue
		}
		key, s := splitKey(u.owner), n.gate.Status()
		all = append(all, LimitStats{
			Limit: u.limit.Limit, Owner: key.Name, Group: key.Group, Tenant: r.label(key.Tenant), Rule: u.limit.rule,
			Used: s.Used, Queued: s.Queued, Waited: s.Waited, Refused: s.Refused,
		})
	}
	slices.SortFunc(all, func(a, b LimitStats) int {
		return cmp.Or(
			cmp.Compare(a.Limit.Scope, b.Limit.Scope), strings.Compare(a.Owner, b.Owner), strings.Compare(a.Tenant, b.Tenant),
			strings.Compare(a.Rule, b.Rule), cmp.Compare(a.Limit.Window, b.Limit.Window), strings.Compare(a.Limit.Unit, b.Limit.Unit),
			strings.Compare(a.Limit.Name, b.Limit.Name),
		)
	})
	return all
}
