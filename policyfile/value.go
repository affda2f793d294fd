package policyfile

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/setting"
)

func isOff(s string) bool { return slices.Contains([]string{"off", "false", "no"}, strings.ToLower(s)) }
func isOn(s string) bool  { return slices.Contains([]string{"on", "true", "yes"}, strings.ToLower(s)) }

// setValue gives the field v the value of n. It goes by the text alone, so quotes change nothing.
func setValue(v reflect.Value, n *yaml.Node, mayBeOff bool) (err error) {
	s := strings.TrimSpace(n.Value)
	switch p := v.Addr().Interface().(type) {
	case *[]string:
		*p, err = parseHeaders(n)
		return err
	case *string:
		*p = s
		if n.Kind != yaml.ScalarNode || s == "" || isOff(s) || isOn(s) {
			return errors.New("needs a text, and cannot be empty, on or off: give one, or remove the key to inherit")
		}
		return checkValue(s)
	case *polite.Switch:
		if *p = polite.On; isOff(s) {
			*p = polite.Off
		} else if !isOn(s) {
			return errors.New("is a switch: write on or off, or remove the key to inherit")
		}
		return nil
	}
	switch {
	case n.Kind != yaml.ScalarNode:
		return errors.New("needs one value, not a list or a mapping")
	case isOff(s) && !mayBeOff:
		return errors.New("cannot be off: give a positive value, or remove the key to inherit")
	case isOff(s):
		v.Set(reflect.ValueOf(polite.Off).Convert(v.Type()))
		return nil
	}
	switch err := setQuantity(v, s); {
	case errors.Is(err, errNotPositive) && mayBeOff:
		return fmt.Errorf("%q could mean inherit or off: write off, or remove the key to inherit", redact(s))
	case errors.Is(err, errNotPositive):
		return fmt.Errorf("%q is not positive: give a positive value, or remove the key to inherit", redact(s))
	case err != nil:
		return fmt.Errorf("%q %w", redact(s), err)
	}
	return nil
}

func setQuantity(v reflect.Value, s string) (err error) {
	if len(s) > 64 {
		return errors.New("is over 64 bytes long: write one number, with its unit")
	}
	s = oneLine(s) // no-break spaces too
	switch p := v.Addr().Interface().(type) {
	case *int:
		*p, err = parseCount(s)
	case *int64:
		*p, err = parseSize(s)
	case *float64:
		*p, err = parseNumber(s)
	case *share:
		*p, err = parseShare(s)
	case *time.Duration:
		*p, err = parseDuration(s)
	case *polite.Rate:
		*p, err = parseRate(s)
	default:
		err = errors.New("cannot be read from a file: set it in code")
	}
	return err
}

// parseHeaders reads one name or a list. For none it returns a list that is not nil, which undoes an inherited one.
func parseHeaders(n *yaml.Node) ([]string, error) {
	names, items := []string{}, n.Content
	if n.Kind != yaml.SequenceNode {
		if s := strings.TrimSpace(n.Value); isOff(s) || strings.EqualFold(s, "none") {
			return names, nil
		}
		items = []*yaml.Node{n}
	}
	for _, item := range items {
		item = unalias(item)
		name := strings.TrimSpace(item.Value)
		if item.Kind != yaml.ScalarNode || item.Tag == "!!null" || isOn(name) || isOff(name) {
			return nil, errors.New("needs header names: write [Authorization], say, or off for none")
		}
		if strings.HasSuffix(name, ".") { // legal in HTTP, but no request would have it and tenants would share a state
			return nil, errors.New("has a header name that ends in a full stop: remove that")
		}
		names = append(names, name)
	}
	return names, checkValue(names)
}

// checkValue applies the root package's checks early, since it looks at combinations only when all fields pass.
func checkValue[T string | []string](v T) error {
	if e, ok := errors.AsType[*setting.FieldError](errors.Join(setting.Check("", v)...)); ok {
		return errors.New(e.Problem)
	}
	return nil
}
