package policyfile

import (
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/polite/polite"
	"github.com/polite/polite/vendors"
)

var presets = map[string]func() polite.Policy{
	"crawler":   func() polite.Policy { return polite.Crawler("") },
	"anthropic": vendors.Anthropic,
	"aws":       vendors.AWS,
	"discord":   vendors.Discord,
	"github":    vendors.GitHub,
	"google":    vendors.Google,
	"openai":    vendors.OpenAI,
	"shopify":   vendors.Shopify,
	"slack":     vendors.Slack,
}

// presetNamed returns the preset that a value names, or an error that suggests one.
func presetNamed(value *yaml.Node) (*polite.Policy, error) {
	name := fold(strings.TrimSpace(value.Value))
	if preset, ok := presets[name]; ok {
		return new(fileHooks(preset()).marked()), nil
	}
	names := slices.Sorted(maps.Keys(presets))
	if value.Kind != yaml.ScalarNode {
		return nil, fmt.Errorf("needs one name: the presets are %s", strings.Join(names, ", "))
	}
	name = redact(name)
	if nearest := slices.MinFunc(names, func(a, b string) int { return distance(name, a) - distance(name, b) }); distance(name, nearest) <= len(nearest)/3 {
		return nil, fmt.Errorf("unknown preset: did you mean %s?", nearest)
	}
	return nil, fmt.Errorf("unknown preset: the presets are %s", strings.Join(names, ", "))
}

// fileHooks passes on the hooks of a preset that a file has named. A reload replaces those and
// keeps the ones given in code, and the methods below are what it tells them apart by.
type fileHooks polite.Policy

func (h fileHooks) inspect(resp *http.Response, s *polite.Signal) { h.Inspect(resp, s) }
func (h fileHooks) key(req *http.Request) string                  { return h.Key(req) }
func (h fileHooks) cost(req *http.Request) polite.Cost            { return h.Cost(req) }

// marked returns the preset with each hook that it has passed through h.
func (h fileHooks) marked() polite.Policy {
	p := polite.Policy(h)
	if p.Inspect != nil {
		p.Inspect = h.inspect
	}
	if p.Key != nil {
		p.Key = h.key
	}
	if p.Cost != nil {
		p.Cost = h.cost
	}
	return p
}

// hooksFromCode returns a policy with only those hooks of p that no file has given.
func hooksFromCode(p polite.Policy) polite.Policy {
	var file fileHooks
	return polite.Policy{
		Retry: polite.Retry{Check: p.Retry.Check, Backoff: p.Retry.Backoff}, Throttled: p.Throttled,
		Inspect: unlessMethod(p.Inspect, file.inspect), Key: unlessMethod(p.Key, file.key), Cost: unlessMethod(p.Cost, file.cost),
	}
}

// unlessMethod returns hook, or nil if it is the given method of any receiver: all such values share their code.
func unlessMethod[F any](hook, method F) (kept F) {
	if reflect.ValueOf(hook).Pointer() != reflect.ValueOf(method).Pointer() {
		kept = hook
	}
	return kept
}
