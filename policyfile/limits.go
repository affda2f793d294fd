package policyfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/unicode/norm"

	"github.com/polite/polite"
)

// maxRemovals bounds the entries that all of a file's "limits: off" stand for.
const maxRemovals = 100_000

var limitKeys = sectionOf(reflect.TypeFor[polite.Limit]()).keySet

// limits reads one limit or a list. For off it returns an empty list that is not nil, which [decoder.removeInherited] fills.
func (d *decoder) limits(rule string, e entry) []polite.Limit {
	items := []*yaml.Node{e.value}
	switch {
	case isOff(oneLine(e.value.Value)) || strings.EqualFold(oneLine(e.value.Value), "none"):
		return []polite.Limit{}
	case e.value.Kind != yaml.SequenceNode:
	case len(e.value.Content) == 0:
		d.add(e.at, "an empty list could mean inherit or off: write off, or remove the key to inherit")
		return nil
	default:
		items = e.value.Content
	}
	var limits []polite.Limit
	for i := 0; len(items) > 0 && !d.full(); i++ {
		at := place{items[0].Line, fmt.Sprintf("%s[%d]", e.at.key, i)}
		d.places[ruleField{rule, fmt.Sprintf("Limits[%d]", i)}] = at
		text, n := items[0].Value, 1
		for ; n < len(items) && cutAtComma(items[n-1], items[n]) && n < 8; n++ {
			text += "," + items[n].Value
		}
		if n > 1 {
			d.add(at, "%q has a comma, at which YAML splits it into separate limits: write the number without one, as in 30000, 30_000 or 30k", redact(text))
		} else {
			limits = append(limits, d.limit(unalias(items[0]), at))
		}
		items = items[n:]
	}
	return limits
}

func (d *decoder) limit(n *yaml.Node, at place) polite.Limit {
	if n.Kind == yaml.MappingNode {
		return d.longLimit(n, at)
	}
	var l shortLimit
	d.read(entry{at: at, value: n}, func(s string) (err error) {
		switch l, err = parseLimit(s); {
		case err != nil || l.Window != 0 || l.inFlight:
			return err
		case l.Max == polite.Off:
			return errors.New("does not say which limit: write as in off/min or {name: daily, max: off}, or limits: off for all")
		}
		return errNoWindow
	})
	return l.Limit
}

// longLimit reads a limit from a mapping. Its max may be in the short form, to which the other keys add.
func (d *decoder) longLimit(n *yaml.Node, at place) polite.Limit {
	before := len(d.faults)
	entries := d.entries(n, at, limitKeys.name)
	var l shortLimit
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.name == "max" }); i >= 0 {
		d.read(entries[i], func(s string) (err error) {
			if l, err = parseLimit(s); isOff(s) {
				l.Max, err = polite.Off, nil
			}
			return err
		})
	} else if len(d.faults) == before {
		d.add(at, "has no max: give how much may be used, as in {max: 500, window: 1min}, or max: off to remove an inherited limit")
	}
	inMax := map[string]bool{"window": l.Window != 0 || l.inFlight, "unit": l.hasUnit, "scope": l.hasScope}
	for _, e := range entries {
		switch {
		case inMax[e.name]:
			d.add(e.at, "is given in max already: remove one of the two")
		case e.name == "name":
			d.set(reflect.ValueOf(&l.Name).Elem(), e, false)
		case e.name != "max":
			d.read(e, func(s string) error { return l.set(e.name, s) })
		}
	}
	return l.Limit
}

func (l *shortLimit) set(key, s string) (err error) {
	switch key {
	case "window":
		l.Window, err = parseWindow(s)
	case "unit":
		l.Unit, err = parseUnit(s)
	case "scope":
		l.Scope, err = parseScope(s)
	case "burst":
		if l.Burst, err = parseAmount(s); l.Burst == polite.Off || isOff(s) || s == "0" {
			l.Burst, err = 0, errors.New("is no size for a bucket: give one, or remove the key for a plain window")
		}
	}
	return err
}

// read hands the text of an entry to parse, and reports its error.
func (d *decoder) read(e entry, parse func(string) error) {
	s := oneLine(norm.NFKC.String(e.value.Value)) // a unit in full-width letters would match no Cost
	switch {
	case e.value.Kind != yaml.ScalarNode:
		d.add(e.at, "needs one value, not a list or a mapping")
	case s == "" || e.value.Tag == "!!null":
		d.add(e.at, "has no value: give one, or remove it")
	case len(s) > 128:
		d.add(e.at, "%q is over 128 bytes long: write one limit, as in 500/min", redact(s))
	default:
		if err := parse(s); err != nil {
			d.add(e.at, "%q %v", redact(s), err)
		}
	}
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

// removal returns the limit that removes l where it is inherited. Limits that replace each other have the same one.
func removal(l polite.Limit) polite.Limit {
	if l.Name != "" {
		return polite.Limit{Name: l.Name, Max: polite.Off}
	}
	return polite.Limit{Max: polite.Off, Window: l.Window, Unit: l.Unit, Scope: l.Scope}
}

// withPreset returns a rule's own limits, followed by those of its preset that they do not replace.
func withPreset(own, preset []polite.Limit) []polite.Limit {
	if isAllOff(own) {
		return own
	}
	for _, l := range preset {
		if !slices.ContainsFunc(own, func(o polite.Limit) bool { return removal(o) == removal(l) }) {
			own = append(own, l)
		}
	}
	return own
}

func isAllOff(limits []polite.Limit) bool { return limits != nil && len(limits) == 0 }

// removeInherited writes out each rule's "limits: off", for which a Policy has no word, as the removal
// of every limit that the file or the preset knows. Removing one that is not inherited does nothing.
func (d *decoder) removeInherited(cfg polite.Config) {
	var off []string
	known := slices.Concat(cfg.Default.Limits, polite.Crawler("").Limits)
	for _, rule := range slices.Sorted(maps.Keys(cfg.Hosts)) {
		if known = append(known, cfg.Hosts[rule].Limits...); isAllOff(cfg.Hosts[rule].Limits) {
			off = append(off, rule)
		}
	}
	var removals []polite.Limit
	seen := map[polite.Limit]bool{}
	for _, l := range known {
		if r := removal(l); !seen[r] {
			seen[r], removals = true, append(removals, r)
		}
	}
	if len(off)*len(removals) > maxRemovals {
		d.add(d.places[ruleField{off[0], "Limits"}], "is off in too many rules for a file with so many limits: remove each by itself, as in {name: daily, max: off}")
		return
	}
	for _, rule := range off {
		p := cfg.Hosts[rule]
		p.Limits = slices.Clone(removals)
		cfg.Hosts[rule] = p
	}
}

var limitWords = strings.NewReplacer("Limits[", "limits[", "Name", "name", "Max", "max", "Window", "window", "Burst", "burst", "Unit", "unit", "Scope", "scope")

// limitProblem puts in the file's terms what the root package says of a limit, which begins with its quoted name in brackets.
func limitProblem(problem string) string {
	quoted, _ := strconv.QuotedPrefix(strings.TrimPrefix(problem, "("))
	name, _ := strconv.Unquote(quoted)
	return strconv.Quote(redact(cmp.Or(name, "the limit"))) + limitWords.Replace(strings.TrimPrefix(problem, "("+quoted+")"))
}
