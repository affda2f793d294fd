package polite

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/pattern"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/transport"
)

// rules finds the policy for a request. A look-up costs a few map reads for
// each label of the host and each length of path prefix, however many rules there are.
type rules struct {
	def      Policy // as the user gave it
	all      []*rule
	sites    map[pattern.Pattern]*site // by pattern without a path
	hooks    hooks
	fallback *plan    // where no rule matches
	plans    sync.Map // planKey to *plan, filled as combinations of rules are met
}

type rule struct {
	key     string
	pattern pattern.Pattern
	policy  Policy
}

// A site holds the rules for one host pattern.
type site struct {
	hasPort bool
	byPath  map[string]*rule // "" for the whole host
	lengths []int            // of those paths, ascending
}

// A plan is the outcome of one combination of rules.
type plan struct {
	policy Policy
	route  *transport.Route
}

// A planKey stands for all rules that match. The most specific site, the most
// specific one with a port, and the rule with the longest path imply the rest.
type planKey struct {
	first, firstWithPort *site
	longest              *rule
}

func newRules(def Policy, hosts map[string]Policy, h hooks) (*rules, error) {
	r := &rules{def: def.clone(), sites: map[pattern.Pattern]*site{}, hooks: h}
	errs := checkFields(nil, def)
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		rule := &rule{key: key, policy: hosts[key].clone()}
		errs = append(errs, checkFields(rule, rule.policy)...)
		if err := r.add(rule); err != nil {
			errs = append(errs, rule.errorf("", "%v", err))
		}
	}
	if len(errs) == 0 {
		errs = r.checkCombinations()
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	r.fallback = r.newPlan(nil)
	return r, nil
}

func (r *rules) add(x *rule) (err error) {
	if x.pattern, err = pattern.Parse(x.key); err != nil {
		return err
	}
	host, path := x.pattern, x.pattern.Path
	host.Path = ""
	s := r.sites[host]
	if s == nil {
		s = &site{hasPort: host.Port != "", byPath: map[string]*rule{}}
		r.sites[host] = s
	}
	if twin := s.byPath[path]; twin != nil {
		return fmt.Errorf("is another spelling of %q: merge the two", twin.key)
	}
	s.byPath[path] = x
	if i, found := slices.BinarySearch(s.lengths, len(path)); !found {
		s.lengths = slices.Insert(s.lengths, i, len(path))
	}
	r.all = append(r.all, x)
	return nil
}

func (r *rules) newPlan(matches []*rule) *plan {
	p, limits := r.merge(matches), r.limitsOf(matches)
	p.Limits = nil
	for _, l := range limits {
		p.Limits = append(p.Limits, l.Limit)
	}
	return &plan{p.resolved(), Must(stack(p, limits, r.hooks))} // every field has been checked
}

// route is the routing of a [transport.Router].
func (r *rules) route(host string, req *http.Request) *transport.Route {
	return r.find(host, req.URL.Path).route
}

// find returns the plan for a host in canonical form and a path.
func (r *rules) find(host, path string) *plan {
	if len(r.sites) == 0 {
		return r.fallback
	}
	target := targetOf(host, path)
	var key planKey
	for s := range r.sitesOf(target) {
		key.first = cmp.Or(key.first, s)
		if s.hasPort {
			key.firstWithPort = cmp.Or(key.firstWithPort, s)
		}
		for rule := range s.matches(path) {
			if key.longest == nil || len(rule.pattern.Path) > len(key.longest.pattern.Path) {
				key.longest = rule
			}
			break
		}
	}
	if key.longest == nil {
		return r.fallback
	}
	found, ok := r.plans.Load(key)
	if !ok {
		found, _ = r.plans.LoadOrStore(key, r.newPlan(r.matches(target)))
	}
	p, _ := found.(*plan)
	return p
}

func targetOf(host, path string) pattern.Pattern {
	name, port := hostname.Split(host)
	return pattern.Pattern{Name: name, Port: hostname.Port(port), Path: path}
}

// sitesOf yields the sites that cover all hosts of target, the most specific first.
func (r *rules) sitesOf(target pattern.Pattern) iter.Seq[*site] {
	return func(yield func(*site) bool) {
		p := pattern.Pattern{Name: target.Name, Wildcard: target.Wildcard}
		for more := true; more; p.Wildcard = true {
			if p.Port = target.Port; p.Port != "" {
				if s := r.sites[p]; s != nil && !yield(s) {
					return
				}
			}
			p.Port = ""
			if s := r.sites[p]; s != nil && !yield(s) {
				return
			}
			_, p.Name, more = strings.Cut(p.Name, ".")
		}
	}
}

// matches yields the site's rules for a path, the longest first.
func (s *site) matches(path string) iter.Seq[*rule] {
	return func(yield func(*rule) bool) {
		for _, n := range slices.Backward(s.lengths) {
			if n <= len(path) {
				if rule := s.byPath[path[:n]]; rule != nil && !yield(rule) {
					return
				}
			}
		}
	}
}

// matches returns the rules that cover all of target, the most specific first.
func (r *rules) matches(target pattern.Pattern) (found []*rule) {
	for s := range r.sitesOf(target) {
		found = slices.AppendSeq(found, s.matches(target.Path))
	}
	slices.SortStableFunc(found, func(a, b *rule) int { return cmp.Compare(len(b.pattern.Path), len(a.pattern.Path)) })
	return found
}

// merge applies rules, the most specific first, over the default.
func (r *rules) merge(matches []*rule) (p Policy) {
	for _, rule := range matches {
		p = setting.Inherit(p, rule.policy)
	}
	return setting.Inherit(p, r.def)
}

// groupsOf returns the groups that requests to a host may fall in.
func (r *rules) groupsOf(host string) []string {
	groups := []string{r.find(host, "").policy.Group}
	for s := range r.sitesOf(targetOf(host, "")) {
		for path := range s.byPath {
			groups = append(groups, r.find(host, path).policy.Group)
		}
	}
	slices.Sort(groups)
	return slices.DeleteFunc(slices.Compact(groups), func(g string) bool { return g == "" })
}

// sameScopes reports whether r and other send every request to the same state.
func (r *rules) sameScopes(other *rules) bool {
	return maps.Equal(r.scopes(), other.scopes()) && !r.hasKey() && !other.hasKey() // functions cannot be compared
}

func (r *rules) hasKey() bool {
	return r.def.Key != nil || slices.ContainsFunc(r.all, func(x *rule) bool { return x.policy.Key != nil })
}

func (r *rules) scopes() map[pattern.Pattern]string {
	scopes := map[pattern.Pattern]string{}
	for _, rule := range append([]*rule{{policy: r.def}}, r.all...) {
		if p := rule.policy; p.Group != "" || p.SplitBy != nil {
			scopes[rule.pattern] = fmt.Sprintf("%q %#v", p.Group, p.SplitBy)
		}
	}
	return scopes
}

// policies returns the default and each rule over it, resolved.
func (r *rules) policies() []Policy {
	all := []Policy{r.fallback.policy}
	for _, rule := range r.all {
		all = append(all, setting.Inherit(rule.policy, r.fallback.policy))
	}
	return all
}
