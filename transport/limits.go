package transport

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/polite/polite/internal/constraint"
)

// Limits is the layer that holds attempts to several limits at once. An attempt is charged to all of them or
// to none. It shares the queue of its neighbouring [Breaker], [Concurrency], [RateLimit] and Limits layers.
//
// Every attempt that may have left counts, retries included. One that was throttled gets its [Cost] back.
// A limit that has no room for a call within MaxWait refuses it at once, with [ErrRateLimited].
type Limits struct {
	Limits []Limit
	// Rule names where the limits come from, as in "api.example.com/search/", and is optional. Routes
	// share the count of a limit if their rules have the same path or, for [PerClient], are the same.
	Rule string
	// Cost estimates what a request will cost. It runs once for each call, unless [WithCost] replaces it.
	Cost func(*http.Request) Cost
	// Lookup finds a host's addresses, for [PerIP] only. Nil is the default resolver.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
}

func (l Limits) over(next step, b *builder) step {
	b.errs = append(b.errs, checkLimits(l.Limits)...)
	var q *queue
	for _, limit := range l.Limits {
		if limit.Max <= 0 {
			continue
		}
		if q == nil {
			q = b.queueOver(next, 0)
			next = q
		}
		q.counted = q.counted.with(newRuleLimit(limit, l.Rule, q.index))
	}
	return next
}

// A ruleLimit is a limit, and the rule that it comes from.
type ruleLimit struct {
	Limit
	terms  constraint.Terms
	source string // the rule
	rule   string // as much of it as tells counts apart: its path or, for PerClient, all of it
	queue  int
}

func newRuleLimit(l Limit, rule string, queue int) *ruleLimit {
	source := rule
	if l.Scope != PerClient {
		_, path, found := strings.Cut(rule, "/")
		if rule = ""; found {
			rule = "/" + path
		}
	}
	return &ruleLimit{l, constraint.Terms{Max: l.Max, Window: l.Window, Burst: l.Burst, ByCost: l.Unit != ""}, source, rule, queue}
}

// describe words the limit for an error.
func (l *ruleLimit) describe() string {
	if l.source == "" {
		return fmt.Sprintf("the limit %q", l.Limit)
	}
	return fmt.Sprintf("the limit %q of rule %q", l.Limit, l.source)
}

// id returns the name of the limit's count for an owner, such as a state's key or a domain. It leaves out the
// numbers, so that an update keeps the count. It has the Window unless a Name stands for that, which
// it cannot where the hosts of several rules may meet. Ids sort in the order of locking, the narrowest scope first.
func (l *ruleLimit) id(owner string) string {
	window := ""
	if l.Name == "" || l.Scope == PerDomain || l.Scope == PerIP || strings.HasPrefix(owner, groupMark) {
		window = l.Window.String()
	}
	breadth := "1" // a path is narrower than its host
	if strings.Contains(l.rule, "/") {
		breadth = "0"
	}
	return strings.Join([]string{string(rune('0'+l.Scope)) + breadth + queueSuffix(l.queue), l.Name, l.Unit, window, l.rule, owner}, "\x00")
}

// A limitSet is the limits of one queue of a route.
type limitSet struct {
	limits   []*ruleLimit
	byCost   bool // some limit has a Unit
	byHost   bool // some count depends on the host, and not only on its state
	byIP     bool
	inFlight bool // some limit has no Window
}

// with returns s, or a new set if it is nil, with l in place of any limit that has the same count.
func (s *limitSet) with(l *ruleLimit) *limitSet {
	s = cmp.Or(s, new(limitSet))
	s.limits = append(slices.DeleteFunc(s.limits, func(other *ruleLimit) bool { return other.id("") == l.id("") }), l)
	s.byCost = s.byCost || l.Unit != ""
	s.byHost = s.byHost || l.Scope == PerDomain || l.Scope == PerIP
	s.byIP = s.byIP || l.Scope == PerIP
	s.inFlight = s.inFlight || l.Window == 0
	return s
}

// free returns a text that differs with the limits under which a call costs nothing.
func (s *limitSet) free(cost Cost) string {
	indexes := make([]byte, 0, 16)
	for i, l := range s.limits {
		if l.Unit != "" && cost[l.Unit] == 0 {
			indexes = binary.AppendUvarint(indexes, uint64(i))
		}
	}
	return string(indexes)
}

// all returns the limits. s may be nil.
func (s *limitSet) all() []*ruleLimit {
	if s == nil {
		return nil
	}
	return s.limits
}
