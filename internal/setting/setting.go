// Package setting holds what every settings struct has in common: zero
// inherits, Off disables, and the same values are nonsense in all of them.
package setting

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"
)

// Off lifts a limit or disables a feature.
const Off = -1

// OverrideKey is the context key of a call's Override.
type OverrideKey struct{}

// Inherit returns the struct v with each zero field, at any depth, taken from parent.
func Inherit[T any](v, parent T) T {
	inherit(reflect.ValueOf(&v).Elem(), reflect.ValueOf(parent))
	return v
}

func inherit(v, parent reflect.Value) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			inherit(v.Field(i), parent.Field(i))
		}
	case v.IsZero():
		v.Set(parent)
	}
}

// A FieldError reports a value that a field cannot have.
type FieldError struct {
	Field   string // such as Retry.BaseDelay
	Problem string // what is wrong and what to do about it
}

func (e *FieldError) Error() string { return e.Field + " " + e.Problem }

// A RuleError is a fault in a configuration, with its place.
type RuleError struct {
	Key     string // of the rule, unless Default is set
	Default bool
	Field   string // empty if the key itself is at fault
	Problem string
}

func (e *RuleError) Error() string {
	switch {
	case e.Default:
		return fmt.Sprintf("polite: Default: %s %s", e.Field, e.Problem)
	case e.Field == "":
		return fmt.Sprintf("polite: rule %q %s", e.Key, e.Problem)
	}
	return fmt.Sprintf("polite: rule %q: %s %s", e.Key, e.Field, e.Problem)
}

// HeaderNames returns names in canonical form, sorted and each once.
func HeaderNames(names []string) []string {
	canonical := make([]string, len(names))
	for i, name := range names {
		canonical[i] = http.CanonicalHeaderKey(name)
	}
	slices.Sort(canonical)
	return slices.Compact(canonical)
}

// Check returns a FieldError for each nonsensical value in v, named after
// prefix. A field tagged `off:"no"` may not be Off, and one tagged `share:"yes"` must be above 0 and at most 1.
// One tagged `any:"yes"` is not checked.
func Check[T any](prefix string, v T) []error {
	return check(reflect.ValueOf(v), prefix, "")
}

func check(v reflect.Value, name string, tag reflect.StructTag) (errs []error) {
	if v.Kind() != reflect.Struct {
		if p := problem(v, tag); p != "" {
			return []error{&FieldError{strings.TrimPrefix(name, "."), p}}
		}
		return nil
	}
	for i := range v.NumField() {
		if value := v.Field(i); !value.IsZero() && v.Type().Field(i).Tag.Get("any") != "yes" {
			field := v.Type().Field(i)
			errs = append(errs, check(value, name+"."+field.Name, field.Tag)...)
		}
	}
	return errs
}

func problem(v reflect.Value, tag reflect.StructTag) string {
	var n float64
	switch {
	case v.CanInt():
		n = float64(v.Int())
	case v.CanFloat():
		n = v.Float()
	case v.Type() == reflect.TypeFor[[]string](): // header names
		for _, name := range v.Seq2() {
			if !httpguts.ValidHeaderFieldName(name.String()) {
				return "has an entry that is no header name: list the names alone and one by one, such as Authorization"
			}
		}
	case v.Kind() == reflect.String && strings.ContainsFunc(v.String(), unicode.IsControl):
		return "has a line break or another control character: remove it"
	}
	mayBeOff, isShare := tag.Get("off") != "no", n > 0 && n <= 1
	switch {
	case n == 0:
		return ""
	case tag.Get("share") == "yes" && !isShare && n != Off:
		return fmt.Sprintf("is %v: give a share above 0 and at most 1, such as 0.5 for half, or Off", v)
	case math.IsNaN(n):
		return "is NaN: give a positive number (Per needs a positive count and a positive duration)"
	case v.Kind() == reflect.Int8 && n != 1 && n != Off: // a Switch
		return fmt.Sprintf("is %v: give On or Off, or 0 to inherit", v)
	case n == Off && mayBeOff:
		return ""
	case n == Off:
		return "cannot be Off: give a positive value, or 0 to inherit"
	case n < 0 && mayBeOff:
		return fmt.Sprintf("is %v: give a positive value, 0 to inherit, or Off", v)
	case n < 0:
		return fmt.Sprintf("is %v: give a positive value, or 0 to inherit", v)
	case v.Type() == reflect.TypeFor[time.Duration]() && n < float64(time.Microsecond):
		return fmt.Sprintf("is %v: give it a unit, as in %d * time.Second", v, v.Int())
	}
	return ""
}

// Join returns errs as one error with the given prefix on each, or nil if there are none.
func Join(prefix string, errs []error) error {
	named := make([]error, len(errs))
	for i, err := range errs {
		named[i] = fmt.Errorf("%s: %w", prefix, err)
	}
	return errors.Join(named...)
}
