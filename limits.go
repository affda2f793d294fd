package polite

import (
	"slices"

	"github.com/polite/polite/transport"
)

// A ruleLimit is a limit, and the rule that gives it.
type ruleLimit struct {
	Limit
	rule, path string // empty for Default
}

// replaces reports whether l takes the place of an inherited limit. One without
// a name that is for a longer path applies on top of it instead, unless it is Off.
func (l ruleLimit) replaces(inherited ruleLimit) bool {
	if l.Name != "" || inherited.Name != "" {
		return l.Name == inherited.Name
	}
	alike := l.Window == inherited.Window && l.Unit == inherited.Unit && l.Scope == inherited.Scope
	return alike && (l.path == inherited.path || l.Max == Off)
}

// limitsOf returns the limits that apply under the given rules, which come the most specific first.
func (r *rules) limitsOf(matches []*rule) (all []ruleLimit) {
	for _, x := range slices.Backward(append(slices.Clone(matches), &rule{policy: r.def})) {
		for _, limit := range x.policy.Limits {
			l := ruleLimit{limit, x.pattern.String(), x.pattern.Path}
			if all = slices.DeleteFunc(all, l.replaces); l.Max != Off {
				all = append(all, l)
			}
		}
	}
	return all
}

// checkLimits returns the faults in one rule's limits.
func checkLimits(limits []Limit) []error {
	if len(limits) == 0 {
		return nil
	}
	_, err := transport.NewRoute(transport.Limits{Limits: limits})
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	return nil
}
