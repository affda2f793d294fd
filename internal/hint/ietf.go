package hint

import (
	"cmp"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/polite/polite/internal/httpdate"
)

// structured reads the IETF RateLimit field: a list since revision 08, and a
// dictionary in revision 07. A syntax error voids the field, and a malformed
// number its quota.
func (r *reading) structured(field, policyField []string) {
	if tooLong(field) {
		return
	}
	if list, err := httpsfv.UnmarshalList(field); err == nil {
		r.list(list, readPolicies(policyField))
	} else if dict, err := httpsfv.UnmarshalDictionary(field); err == nil {
		r.dictionary(dict)
	}
}

// list reads members of the form "day";r=50;t=30.
func (r *reading) list(list httpsfv.List, policies map[string]policy) {
	for _, member := range list {
		name, params, ok := named(member)
		if !ok {
			continue
		}
		remaining, _ := natural(params.Get("r"))
		reset, ok := natural(params.Get("t"))
		if remaining != unknown && ok {
			p := policies[name]
			r.offer(Named{Quota: Quota{Remaining: remaining, Limit: p.limit, Reset: seconds(reset)}, Bucket: name, Unit: p.unit})
		}
	}
}

// dictionary reads limit=100, remaining=50, reset=5.
func (r *reading) dictionary(dict *httpsfv.Dictionary) {
	get := func(key string) (int64, bool) {
		member, present := dict.Get(key)
		item, _ := member.(httpsfv.Item)
		return natural(item.Value, present)
	}
	limit, limitOK := get("limit")
	remaining, remainingOK := get("remaining")
	reset, resetOK := get("reset")
	if limitOK && remainingOK && resetOK {
		r.offer(Named{Quota: Quota{Remaining: remaining, Limit: limit, Reset: seconds(reset)}})
	}
}

// The zero policy is that of a quota with none: requests, of unknown limit.
type policy struct {
	limit int64
	unit  string // empty for requests
}

// readPolicies reads members of the form "day";q=100;qu="requests", by name.
func readPolicies(field []string) map[string]policy {
	if len(field) == 0 || tooLong(field) {
		return nil
	}
	list, err := httpsfv.UnmarshalList(field)
	if err != nil {
		return nil
	}
	policies := make(map[string]policy, len(list))
	for _, member := range list {
		if name, params, ok := named(member); ok {
			limit, _ := natural(params.Get("q"))
			p := policy{limit: limit}
			if unit, given := params.Get("qu"); given {
				if unitName, _ := text(unit); unitName != "requests" && unitName != "request" {
					p.unit = cmp.Or(unitName, "unknown")
				}
			}
			policies[name] = p
		}
	}
	return policies
}

func named(member httpsfv.Member) (name string, params *httpsfv.Params, ok bool) {
	item, _ := member.(httpsfv.Item)
	name, ok = text(item.Value)
	return name, item.Params, ok
}

// text reads a string, or a bare token as some of the draft's examples have.
func text(value any) (string, bool) {
	if token, ok := value.(httpsfv.Token); ok {
		return string(token), true
	}
	s, ok := value.(string)
	return s, ok
}

// natural reads an optional integer of 0 or more. An absent one is unknown
// but valid.
func natural(value any, present bool) (n int64, valid bool) {
	if n, ok := value.(int64); ok && n >= 0 {
		return n, true
	}
	return unknown, !present
}

func seconds(n int64) time.Duration {
	if n == unknown {
		return unknown
	}
	return time.Duration(min(n, int64(httpdate.MaxWait/time.Second))) * time.Second
}

func tooLong(lines []string) bool {
	size := -len(", ")
	for _, line := range lines {
		if size += len(", ") + len(line); size > maxFieldLen {
			return true
		}
	}
	return false
}
