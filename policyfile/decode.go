package policyfile

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/setting"
)

// A decoder turns a tree into a Config, and remembers where each setting stood.
type decoder struct {
	faults
	places  map[ruleField]place
	damaged []string // rules that lost a setting to a fault
}

// A ruleField names a setting as a [setting.RuleError] does. The default's rule is "".
type ruleField struct{ rule, field string }

func (d *decoder) config(root *yaml.Node) (cfg polite.Config) {
	if root.Kind != yaml.MappingNode {
		d.add(place{line: root.Line}, "the file needs the key default or hosts at its top level")
		return cfg
	}
	for _, e := range d.entries(root, place{}, topKeys.name) {
		switch e.name {
		case "default":
			cfg.Default = d.policy("", e)
		case "hosts":
			cfg.Hosts = map[string]polite.Policy{}
			for _, rule := range d.entries(e.value, e.at, hostKey) {
				cfg.Hosts[rule.name] = d.policy(rule.name, rule)
			}
		case "max_hosts":
			d.set(reflect.ValueOf(&cfg.MaxHosts).Elem(), e, true)
		}
	}
	d.removeInherited(cfg)
	return cfg
}

func (d *decoder) policy(rule string, e entry) (p polite.Policy) {
	before := len(d.faults)
	d.places[ruleField{rule, ""}] = e.at
	if d.section(policySection, reflect.ValueOf(&p).Elem(), e, ruleField{rule, ""}) {
		preset := polite.Crawler("")
		p.Limits = withPreset(p.Limits, preset.Limits)
		p = setting.Inherit(p, preset)
	}
	if len(d.faults) > before {
		d.damaged = append(d.damaged, rule)
	}
	return p
}

// section fills the struct v from a mapping, and reports whether that names the crawler preset.
func (d *decoder) section(s *section, v reflect.Value, parent entry, prefix ruleField) (crawler bool) {
	if parent.value.Kind != yaml.MappingNode {
		d.add(parent.at, "needs keys with values, as in {key: value}: the keys here are %s", s.list())
		return false
	}
	for _, e := range d.entries(parent.value, parent.at, s.name) {
		field, ok := s.fields[e.name]
		switch {
		case !ok: // the one key without a field
			d.places[ruleField{prefix.rule, "preset"}] = e.at
			if crawler = strings.EqualFold(strings.TrimSpace(e.value.Value), "crawler"); !crawler {
				d.add(e.at, "unknown preset: the only one is crawler")
			}
		case field.Name == "Limits":
			d.places[ruleField{prefix.rule, field.Name}] = e.at
			v.FieldByIndex(field.Index).Set(reflect.ValueOf(d.limits(prefix.rule, e)))
		case field.inner != nil:
			d.section(field.inner, v.FieldByIndex(field.Index), e, ruleField{prefix.rule, prefix.field + field.Name + "."})
		default:
			d.places[ruleField{prefix.rule, prefix.field + field.Name}] = e.at
			target := v.FieldByIndex(field.Index)
			if b, ok := v.Addr().Interface().(*polite.Breaker); ok && field.Name == "Ratio" {
				target = reflect.ValueOf((*share)(&b.Ratio)).Elem()
			}
			d.set(target, e, field.Tag.Get("off") != "no")
		}
	}
	return crawler
}

// set gives v the entry's value, or leaves it zero and reports why.
func (d *decoder) set(v reflect.Value, e entry, mayBeOff bool) {
	if err := setValue(v, e.value, mayBeOff); err != nil {
		v.SetZero()
		d.add(e.at, "%v", err)
	}
}

// fileWords puts the root package's messages in the file's terms.
var fileWords = strings.NewReplacer(" UserAgent", " user_agent", " Default", " default", " Group", " group", "is On ", "is on ")

// checkWhole reports what shows only once the rules are put together.
func (d *decoder) checkWhole(cfg polite.Config) {
	_, err := polite.NewTransport(&http.Transport{}, cfg) // it never sends
	d.addRuleErrors(err)
}

func (d *decoder) addRuleErrors(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			d.addRuleErrors(err)
		}
		return
	}
	e, ok := errors.AsType[*setting.RuleError](err)
	if !ok {
		if err != nil {
			d.add(place{}, "%v", err)
		}
		return
	}
	if slices.Contains(d.damaged, e.Key) || e.Field == "Robots" && slices.Contains(d.damaged, "") {
		return // it may only follow from a fault that is reported already
	}
	problem := fileWords.Replace(e.Problem)
	at, ok := d.places[ruleField{e.Key, e.Field}]
	if strings.HasPrefix(e.Field, "Limits[") {
		if !ok {
			return // it is the removal of a limit, which has the same fault
		}
		problem = limitProblem(e.Problem)
	}
	if !ok { // the preset or another rule set the field
		at = cmp.Or(d.places[ruleField{e.Key, "preset"}], d.places[ruleField{e.Key, ""}])
		problem = strings.TrimSpace(snakeCase(e.Field) + " " + problem)
	}
	d.add(at, "%s", problem)
}
