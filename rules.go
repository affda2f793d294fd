package polite

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/pattern"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/transport"
)

// rules finds the policy for a URL. A look-up costs a few map reads for each
// label of the host, however many rules there are.
type rules struct {
	def      Policy // as the user gave it
	byKey    map[pattern.Pattern]*rule
	observe  transport.Observe
	fallback *plan    // where no rule matches
	plans    sync.Map // planKey to *plan, filled as combinations of rules are met
}

type rule struct {
	key    string
	policy Policy
}

// A plan is the outcome of one combination of rules.
type plan struct {
	policy Policy
	route  *transport.Route
}

// A planKey stands for all rules that match: the most specific one, and the
// most specific one with a port, imply the rest.
type planKey struct{ first, firstWithPort *rule }

func newRules(def Policy, hosts map[string]Policy, observe transport.Observe) (*rules, error) {
	r := &rules{def: def, byKey: make(map[pattern.Pattern]*rule, len(hosts)), observe: observe}
	errs := []error{setting.Join("polite: Default", setting.Check("", def))}
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		where := fmt.Sprintf("polite: rule %q", key)
		errs = append(errs, setting.Join(where, setting.Check("", hosts[key])))
		p, err := pattern.Parse(key)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %w", where, err))
		} else if twin := r.byKey[p]; twin != nil {
			errs = append(errs, fmt.Errorf("%s is another spelling of %q: merge the two", where, twin.key))
		} else {
			r.byKey[p] = &rule{key, hosts[key]}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	r.fallback = r.newPlan(def)
	return r, nil
}

func (r *rules) newPlan(p Policy) *plan {
	p = p.resolved()
	return &plan{p, Must(stack(p, r.observe))} // every field has been checked
}

// find returns the plan for a host in canonical form.
func (r *rules) find(host string) *plan {
	if len(r.byKey) == 0 {
		return r.fallback
	}
	name, port := hostname.Split(host)
	port = hostname.Port(port)
	var key planKey
	for p, rule := range r.matches(name, port) {
		if key.first == nil {
			key.first = rule
		}
		if p.Port != "" {
			key.firstWithPort = rule
			break
		}
	}
	if key.first == nil {
		return r.fallback
	}
	found, ok := r.plans.Load(key)
	if !ok {
		var merged Policy
		for _, rule := range r.matches(name, port) {
			merged = setting.Inherit(merged, rule.policy)
		}
		found, _ = r.plans.LoadOrStore(key, r.newPlan(setting.Inherit(merged, r.def)))
	}
	p, _ := found.(*plan)
	return p
}

// matches yields the rules for a host, the most specific first.
func (r *rules) matches(name, port string) iter.Seq2[pattern.Pattern, *rule] {
	return func(yield func(pattern.Pattern, *rule) bool) {
		p := pattern.Pattern{Name: name}
		for more := true; more; p.Wildcard = true {
			for _, p.Port = range [...]string{port, ""} {
				if rule := r.byKey[p]; rule != nil && !yield(p, rule) {
					return
				}
			}
			_, p.Name, more = strings.Cut(p.Name, ".")
		}
	}
}

// policies returns the default and each rule over it, resolved.
func (r *rules) policies() []Policy {
	all := []Policy{r.fallback.policy}
	for _, rule := range r.byKey {
		all = append(all, setting.Inherit(rule.policy, r.fallback.policy))
	}
	return all
}
