package policyfile

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// An entry is a key of a mapping, in its one spelling, and its value.
type entry struct {
	name  string
	at    place
	value *yaml.Node // never an alias or null
}

// entries returns what the mapping n holds, with merge keys (<<) applied.
// spell gives each key its one spelling, or refuses it.
func (f *faults) entries(n *yaml.Node, at place, spell func(string) (string, error)) (all []entry) {
	if n.Kind != yaml.MappingNode {
		f.add(at, "needs keys with values: write them as key: value, indented and without dashes")
		return nil
	}
	lines := map[string]int{}
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content) && !f.full(); i += 2 {
		key, value, line := unalias(n.Content[i]), unalias(n.Content[i+1]), n.Content[i].Line
		if key.Kind != yaml.ScalarNode {
			f.add(place{line, at.key}, `a key is a list or a mapping: quote it, as in "[::1]"`)
			continue
		}
		if i > 0 && value.Tag == "!!null" && cutAtComma(n.Content[i-1], key) {
			f.add(at.child(line, label(n.Content[i-2].Value)), "%q %v", n.Content[i-1].Value+","+key.Value, errComma)
			continue
		}
		name := key.Value
		if name != "<<" {
			var err error
			if name, err = spell(name); err != nil {
				f.add(at.child(line, label(redact(key.Value))), "%v", err)
				continue
			}
		}
		here := at.child(line, label(name))
		if first, ok := lines[name]; ok {
			f.add(here, "is already on line %d, perhaps in another spelling: merge the two", first)
			continue
		}
		lines[name] = line
		switch {
		case value.Tag == "!!null":
			f.add(here, "has no value: give one, or remove the key")
		case name != "<<":
			all = append(all, entry{name, here, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	// As YAML has it, the mapping's own keys win, and then the earlier merge.
	for _, m := range merged {
		for _, e := range f.entries(unalias(m), place{lines["<<"], at.key}, spell) {
			if _, ok := lines[e.name]; !ok {
				lines[e.name] = e.at.line
				all = append(all, e)
			}
		}
	}
	return all
}

// cutAtComma reports whether key is the rest of the number before it, as YAML reads {rate: 1,500/min}.
func cutAtComma(before, key *yaml.Node) bool {
	return key.Line == before.Line && key.Column == before.Column+len(before.Value)+1 &&
		strings.Trim(before.Value, "0123456789") == "" && strings.IndexAny(key.Value, "0123456789") == 0
}

func unalias(n *yaml.Node) *yaml.Node {
	if n.Alias != nil {
		return n.Alias
	}
	return n
}

// label returns key as a step of a dotted path, in quotes unless it is one plain word.
func label(key string) string {
	if key != "" && strings.Trim(strings.ToLower(key), "abcdefghijklmnopqrstuvwxyz0123456789_-") == "" {
		return key
	}
	return strconv.Quote(key)
}
