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
	errs = append(errs, checkRobots("Default", def))
	for p, rule := range r.byKey {
		errs = append(errs, checkRobots(fmt.Sprintf("rule %q", rule.key), r.merged(p)))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	r.fallback = r.newPlan(def)
	return r, nil
}

func checkRobots(where string, p Policy) error {
	if p.Robots == On && strings.TrimSpace(p.UserAgent) == "" {
		return fmt.Errorf(`polite: %s: Robots is On without a UserAgent: set one, such as "mybot/1.0 (+https://example.com/bot)"`, where)
	}
	return nil
}

// merged returns the policy that the user gave for all that p matches.
func (r *rules) merged(p pattern.Pattern) (merged Policy) {
	for _, rule := range r.matches(p) {
		merged = setting.Inherit(merged, rule.policy)
	}
	return setting.Inherit(merged, r.def)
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
	target := pattern.Pattern{Name: name, Port: hostname.Port(port)}
	var key planKey
	for p, rule := range r.matches(target) {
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
		found, _ = r.plans.LoadOrStore(key, r.newPlan(r.merged(target)))
	}
	p, _ := found.(*plan)
	return p
}

// matches yields the rules that cover all of target, the most specific first.
func (r *rules) matches(target pattern.Pattern) iter.Seq2[pattern.Pattern, *rule] {
	return func(yield func(pattern.Pattern, *rule) bool) {
		p := target
		for more := true; more; p.Wildcard = true {
			for _, p.Port = range [...]string{target.Port, ""} {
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
