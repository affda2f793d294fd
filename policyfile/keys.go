package policyfile

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/pattern"
)

// A keySet holds the keys that a mapping may have.
type keySet struct {
	names  []string          // in snake_case
	folded map[string]string // to the name
}

func newKeySet(names ...string) keySet {
	s := keySet{names, map[string]string{}}
	for _, name := range names {
		s.folded[fold(name)] = name
	}
	return s
}

// A section is a struct of settings as the file shows it.
type section struct {
	keySet
	fields map[string]member
}

// A member is the field behind a key.
type member struct {
	reflect.StructField
	inner *section // if the field is a struct
}

var (
	topKeys       = newKeySet("default", "hosts", "max_hosts", "$schema")
	policySection = sectionOf(reflect.TypeFor[polite.Policy](), "preset")
	wordStart     = regexp.MustCompile(`\B[A-Z]`)
)

func sectionOf(t reflect.Type, names ...string) *section {
	fields := map[string]member{}
	for field := range t.Fields() {
		if field.Type.Kind() == reflect.Func {
			continue
		}
		s, name := member{StructField: field}, snakeCase(field.Name)
		if field.Type.Kind() == reflect.Struct {
			s.inner = sectionOf(field.Type)
		}
		fields[name], names = s, append(names, name)
	}
	return &section{newKeySet(names...), fields}
}

func snakeCase(field string) string { return strings.ToLower(wordStart.ReplaceAllString(field, "_$0")) }

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes the spellings of a key equal.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

// name returns the snake_case form of key, or an error that suggests one.
func (s keySet) name(key string) (string, error) {
	key = fold(key)
	if name, ok := s.folded[key]; ok {
		return name, nil
	}
	key = redact(key)
	if home := homeOf(key); home != "" {
		return "", fmt.Errorf("unknown key here: it belongs %s; check the indentation", home)
	}
	nearest := slices.MinFunc(s.names, func(a, b string) int { return distance(key, fold(a)) - distance(key, fold(b)) })
	switch {
	case distance(key, fold(nearest)) <= max(2, len(key)/3):
		return "", fmt.Errorf("unknown key: did you mean %s?", nearest)
	case strings.Contains(key, "."):
		return "", fmt.Errorf("unknown key: a host goes directly under hosts, and the keys here are %s", s.list())
	}
	return "", fmt.Errorf("unknown key: the nearest is %s, and the keys here are %s", nearest, s.list())
}

func (s keySet) list() string { return strings.Join(s.names, ", ") }

// homeOf says where a folded key would be right, if anywhere.
func homeOf(key string) string {
	if topKeys.folded[key] != "" {
		return "at the top level"
	}
	if policySection.folded[key] != "" {
		return "directly under default or a host"
	}
	for _, name := range policySection.names {
		if inner := policySection.fields[name].inner; inner != nil && inner.folded[key] != "" {
			return "under " + name
		}
	}
	if limitKeys.folded[key] != "" {
		return "in an entry of limits"
	}
	return ""
}

// distance counts the bytes to add, drop or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

var webScheme = regexp.MustCompile(`^(?i)https?://`)

// hostKey returns the one spelling of a rule's key.
func hostKey(key string) (string, error) {
	p, err := pattern.Parse(webScheme.ReplaceAllString(strings.TrimSpace(key), ""))
	if err != nil {
		return "", errors.New(fileWords.Replace(err.Error()))
	}
	key = p.Name
	if p.Wildcard {
		key = "*." + key
	}
	if p.Port != "" {
		key += ":" + p.Port
	}
	path := url.URL{Path: p.Path}
	return key + strings.ReplaceAll(path.EscapedPath(), "*", "%2A"), nil
}
