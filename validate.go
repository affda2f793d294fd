package polite

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite/internal/pattern"
	"github.com/polite/polite/internal/setting"
)

// errorf returns an error in the rule, or in Default if x is nil.
func (x *rule) errorf(field, format string, args ...any) *setting.RuleError {
	e := &setting.RuleError{Default: x == nil, Field: field, Problem: fmt.Sprintf(format, args...)}
	if x != nil {
		e.Key = x.key
	}
	return e
}

func checkFields(x *rule, p Policy) (errs []error) {
	for _, err := range append(setting.Check("", p), checkLimits(p.Limits)...) {
		if e, ok := errors.AsType[*setting.FieldError](err); ok {
			errs = append(errs, x.errorf(e.Field, "%s", e.Problem))
		}
	}
	return errs
}

// stateSettings are the parts of a policy that belong to a state rather than to a call.
type stateSettings struct {
	Rate                  Rate
	Burst                 int
	Jitter, MaxPause      time.Duration
	Concurrency, MaxQueue int
	Retry                 struct{ Budget float64 }
	Breaker               Breaker
	Adaptive, Quota       Switch
	InferScope            Switch
	AutoConcurrency       Switch
	Blocked               Blocked
	SplitBy               string
}

func (p Policy) stateSettings() stateSettings {
	s := stateSettings{
		Rate: p.Rate, Burst: p.Burst, Jitter: p.Jitter, MaxPause: p.MaxPause, Concurrency: p.Concurrency, MaxQueue: p.MaxQueue,
		Breaker: p.Breaker, Adaptive: p.Adaptive, AutoConcurrency: p.AutoConcurrency, Quota: p.Quota, InferScope: p.InferScope, Blocked: p.Blocked,
	}
	s.Retry.Budget, s.Breaker.Wait = p.Retry.Budget, 0
	if p.SplitBy != nil {
		s.SplitBy = fmt.Sprint(setting.HeaderNames(p.SplitBy))
	}
	return s
}

// A use is one combination of rules that leads to a state.
type use struct {
	matches  []*rule
	settings stateSettings
}

// checkCombinations finds what is wrong only once rules are merged.
func (r *rules) checkCombinations() (errs []error) {
	reported := map[setting.RuleError]bool{}
	report := func(e *setting.RuleError) {
		if !reported[*e] {
			reported[*e] = true
			errs = append(errs, e)
		}
	}
	type state struct {
		group string
		host  pattern.Pattern
	}
	first := map[state]use{}
	for target := range r.targets() {
		matches := r.matches(target)
		p := r.merge(matches).resolved()
		if p.Robots == On && strings.TrimSpace(p.UserAgent) == "" {
			culprit := setter(matches, "Robots")
			report(culprit.errorf("Robots", `is On without a UserAgent: set one, such as "mybot/1.0 (+https://example.com/bot)"`))
		}
		if len(p.SplitBy) == 0 {
			p.SplitBy = nil
		}
		at := state{group: p.Group}
		if at.group == "" {
			at.host = target
			at.host.Path = ""
		}
		this := use{matches, p.stateSettings()}
		if other, ok := first[at]; !ok {
			first[at] = this
		} else if this.settings != other.settings {
			report(conflict(this, other, p.Group))
		}
	}
	return errs
}

// targets yields a pattern for each combination of rules that a request can meet.
func (r *rules) targets() iter.Seq[pattern.Pattern] {
	return func(yield func(pattern.Pattern) bool) {
		ports := map[pattern.Pattern][]string{} // of each wildcard name
		for host := range r.sites {
			if port := host.Port; host.Wildcard && port != "" {
				host.Port = ""
				ports[host] = append(ports[host], port)
			}
		}
		hosts := map[pattern.Pattern]bool{{}: true} // the zero pattern matches no rule
		for host := range r.sites {
			hosts[host] = true
			// A wildcard with a port also applies to the names beneath it that have rules of their own.
			for rest, more := host.Name, host.Port == ""; more; {
				_, rest, more = strings.Cut(rest, ".")
				for _, port := range ports[pattern.Pattern{Name: rest, Wildcard: true}] {
					hosts[pattern.Pattern{Name: host.Name, Wildcard: host.Wildcard, Port: port}] = true
				}
			}
		}
		significant := map[*site][]string{}
		for _, s := range r.sites {
			for path, x := range s.byPath {
				if p := x.policy; path != "" && (p.Group != "" || p.Robots != 0 || p.UserAgent != "" || p.stateSettings() != stateSettings{}) {
					significant[s] = append(significant[s], path)
				}
			}
		}
		for _, target := range slices.SortedFunc(maps.Keys(hosts), pattern.Compare) {
			paths := []string{""}
			for s := range r.sitesOf(target) {
				paths = append(paths, significant[s]...)
			}
			slices.Sort(paths)
			for _, target.Path = range slices.Compact(paths) {
				if !yield(target) {
					return
				}
			}
		}
	}
}

// conflict describes two uses of one state that disagree on its settings.
func conflict(a, b use, group string) *setting.RuleError {
	field := firstDifference(reflect.ValueOf(a.settings), reflect.ValueOf(b.settings))
	culprit := setter(a.matches, field)
	if culprit == nil || slices.Contains(b.matches, culprit) {
		a, b = b, a
		culprit = setter(a.matches, field)
	}
	if culprit == nil && len(a.matches) > 0 {
		culprit = a.matches[0]
	}
	other := "Default"
	if i := slices.IndexFunc(b.matches, func(x *rule) bool { return x != culprit }); i >= 0 {
		other = fmt.Sprintf("rule %q", b.matches[i].key)
	}
	if group != "" {
		return culprit.errorf(field, "differs from that of %s in the same Group %q: make them agree, or name a Group for each", other, group)
	}
	return culprit.errorf(field, "differs from that of %s, whose state it shares: name a Group to give it a state of its own", other)
}

// firstDifference returns the name of the first field in which two unequal structs differ.
func firstDifference(a, b reflect.Value) string {
	for i := range a.NumField() {
		switch name, x, y := a.Type().Field(i).Name, a.Field(i), b.Field(i); {
		case x.Equal(y):
		case x.Kind() == reflect.Struct:
			return name + "." + firstDifference(x, y)
		default:
			return name
		}
	}
	return ""
}

// setter returns the most specific of the rules that sets the named field, or nil.
func setter(matches []*rule, field string) *rule {
	for _, x := range matches {
		v := reflect.ValueOf(x.policy)
		for name := range strings.SplitSeq(field, ".") {
			v = v.FieldByName(name)
		}
		if !v.IsZero() {
			return x
		}
	}
	return nil
}
