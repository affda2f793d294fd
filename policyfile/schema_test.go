package policyfile_test

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/polite/polite"
	"github.com/polite/polite/policyfile"
)

func validate(t *testing.T, schema *jsonschema.Schema, text []byte) error {
	t.Helper()
	var doc any
	if err := yaml.Unmarshal(text, &doc); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(doc)
}

func TestSchemaTakesTheStoredFiles(t *testing.T) {
	schema := jsonschema.NewCompiler().MustCompile("schema.json")
	for _, path := range append([]string{limitsFile}, fullFiles...) {
		if err := validate(t, schema, polite.Must(os.ReadFile(path))); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// A field added to Policy fails here until the schema has it and the parser can read its type.
func TestSchemaAndParserAgreeOnEveryField(t *testing.T) {
	schema := jsonschema.NewCompiler().MustCompile("schema.json")
	values := []string{
		"3", `"3"`, "0.5", "0", `"0"`, "-1", "off", "false", "on", "true", "5s", "500 ms", "1d", "0s", "120/min", "0/s", "2 per second",
		`"1,500/min"`, "crawler", "anthropic", "aws", "discord", "github", "google", "openai", "shopify", "slack", "[X-Key]", "[]", "{}", `""`, "null", "{unknown: 1}",
		"1", `"0.5"`, `"1.5"`, "50%", "12.5 %", "0.5%", "100%", "100.5%", "101%", "0%",
	}
	// probe tries each value in the slot of a file, and returns the configs that came of them.
	probe := func(file string) (taken []polite.Config) {
		for _, value := range values {
			text := fmt.Appendf(nil, file, value)
			cfg, err := policyfile.Parse(text)
			if err == nil {
				taken = append(taken, cfg)
			}
			// The parser reads a bare number as text where it needs text; an editor may frown on that.
			lenient := err == nil && strings.Trim(value, "-.0123456789") == "" && schemaOnlyWantsQuotes(t, schema, file, value)
			if schemaErr := validate(t, schema, text); (err == nil) != (schemaErr == nil) && !lenient {
				t.Errorf("%s\nparser: %v\nschema: %v", text, err, schemaErr)
			}
		}
		return taken
	}
	var walk func(typ reflect.Type, s *jsonschema.Schema, file string, index []int)
	walk = func(typ reflect.Type, s *jsonschema.Schema, file string, index []int) {
		keys := maps.Clone(s.Properties)
		delete(keys, "preset")
		for field := range typ.Fields() {
			if field.Type.Kind() == reflect.Func {
				continue
			}
			names := slices.Collect(maps.Keys(keys))
			i := slices.IndexFunc(names, func(key string) bool { return strings.EqualFold(strings.ReplaceAll(key, "_", ""), field.Name) })
			if i < 0 {
				t.Errorf("the schema lacks %v.%s", typ, field.Name)
				continue
			}
			slot, at := fmt.Sprintf(file, "{"+names[i]+": %s}"), slices.Concat(index, field.Index)
			taken := probe(slot)
			if field.Type.Kind() == reflect.Struct {
				walk(field.Type, keys[names[i]], slot, at)
			} else if !slices.ContainsFunc(taken, func(c polite.Config) bool { return !reflect.ValueOf(c.Hosts["a.com"]).FieldByIndex(at).IsZero() }) {
				t.Errorf("no value in %s sets %v.%s", slot, typ, field.Name)
			}
			delete(keys, names[i])
		}
		for key := range keys {
			t.Errorf("the schema has %s, which %v lacks", key, typ)
		}
	}
	const rule = "{default: {user_agent: bot}, hosts: {a.com: %s}}"
	walk(reflect.TypeFor[polite.Policy](), schema.Properties["default"].Ref, rule, nil)
	for _, file := range []string{fmt.Sprintf(rule, "{preset: %s}"), rule, "max_hosts: %s", "default: %s"} {
		probe(file)
	}
	for _, limit := range []string{"%s", "{max: %s}", "{max: 5, name: %s}", "{max: 5, window: %s}", "{max: 5, window: 1s, burst: %s}", "{max: 5, unit: %s}", "{max: 5, scope: %s}"} {
		probe("default: {limits: [" + limit + "]}")
	}
}

func TestSchemaAndParserAgreeOnSizes(t *testing.T) {
	schema := jsonschema.NewCompiler().MustCompile("schema.json")
	for size, good := range map[string]bool{"32MiB": true, "1.5 GB": true, "100 bytes": true, "0kB": false, "32M": false, "1.5B": false} {
		text := []byte("default: {max_body: " + size + "}")
		if _, err := policyfile.Parse(text); (err == nil) != good || (validate(t, schema, text) == nil) != good {
			t.Errorf("%s\nparser: %v\nschema: %v", text, err, validate(t, schema, text))
		}
	}
}

func schemaOnlyWantsQuotes(t *testing.T, schema *jsonschema.Schema, file, value string) bool {
	t.Helper()
	return validate(t, schema, fmt.Appendf(nil, file, "word")) == nil && validate(t, schema, fmt.Appendf(nil, file, `"`+value+`"`)) == nil
}
