package policyfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxFaults keeps the error readable when the file is not a policy at all.
const maxFaults = 100

// A place is where something stands in the file. Either part may be missing.
type place struct {
	line int
	key  string // such as hosts."example.com".retry.attempts
}

func (p place) child(line int, key string) place {
	if p.key != "" {
		key = p.key + "." + key
	}
	return place{line, key}
}

type fault struct {
	place
	problem string
}

// faults collects what is wrong with a file, so that all of it is reported at once.
type faults []fault

func (f *faults) add(at place, format string, args ...any) {
	if !f.full() {
		*f = append(*f, fault{at, fmt.Sprintf(format, args...)})
	}
}

func (f *faults) full() bool { return len(*f) >= maxFaults }

// err returns the faults in the order of their lines, or nil.
func (f *faults) err(file string) error {
	slices.SortStableFunc(*f, func(a, b fault) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, x := range *f {
		where := file
		switch {
		case x.line > 0 && file != "":
			where = fmt.Sprintf("%s:%d", file, x.line)
		case x.line > 0:
			where = fmt.Sprintf("line %d", x.line)
		}
		parts := slices.DeleteFunc([]string{"policyfile", where, x.key, x.problem}, func(s string) bool { return s == "" })
		errs = append(errs, errors.New(strings.Join(parts, ": ")))
	}
	if f.full() {
		errs = append(errs, fmt.Errorf("policyfile: stopped after %d errors", maxFaults))
	}
	return errors.Join(errs...)
}

// redact makes the user's text fit for an error, which is likely to be logged:
// short, and without the userinfo or the query of a pasted URL.
func redact(s string) string {
	if i := strings.LastIndex(s, "@"); i >= 0 {
		s = "..." + s[i:]
	}
	if i := strings.IndexAny(s, "?#"); i >= 0 {
		s = s[:i+1] + "..."
	}
	const most = 120
	if len(s) > most {
		s = strings.ToValidUTF8(s[:most], "") + "..."
	}
	return s
}
