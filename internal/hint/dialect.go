package hint

import (
	"strings"
	"time"
)

// syntax is how a dialect writes its values.
type syntax int

const (
	separate   syntax = iota // a header for each number
	structured               // the IETF field and its policy
	usedOfSize               // "32/40"
)

// A dialect names the headers of one quota, in canonical form. Of several
// names for a limit or a reset, the first readable one decides.
type dialect struct {
	syntax    syntax
	remaining string
	limit     []string
	reset     []string
	namedBy   string // the header that names the bucket
	bucket    string // its name, where that is fixed
	unit      string
	refills   bool // see [Quota.Refills]
	rounded   bool // see [Named.Rounded]
}

var dialects = [...]dialect{
	// IETF from revision 07, Cloudflare. Atlassian's Beta-RateLimit is left out: it is not enforced.
	{syntax: structured, remaining: "Ratelimit", limit: []string{"Ratelimit-Policy"}},

	{ // IETF up to revision 06, GitLab, Docker Hub pulls, Zendesk.
		remaining: "Ratelimit-Remaining",
		limit:     []string{"Ratelimit-Limit"},
		reset:     []string{"Ratelimit-Reset", "Ratelimit-Resettime"},
		namedBy:   "Ratelimit-Name",
	},
	{ // GitHub, Discord, Reddit, Atlassian, Mastodon, Docker Hub API, api.data.gov.
		remaining: "X-Ratelimit-Remaining",
		limit:     []string{"X-Ratelimit-Limit"},
		reset:     []string{"X-Ratelimit-Reset-After", "X-Ratelimit-Reset"},
		namedBy:   "X-Ratelimit-Resource",
	},
	{ // X, Okta, Zendesk.
		remaining: "X-Rate-Limit-Remaining",
		limit:     []string{"X-Rate-Limit-Limit", "X-Rate-Limit"},
		reset:     []string{"X-Rate-Limit-Reset"},
	},

	openAI("Requests", "", ""),
	openAI("Tokens", "", "tokens"),
	openAI("Project-Tokens", "project", "tokens"),

	anthropic("Requests", ""),
	anthropic("Tokens", "tokens"),
	anthropic("Input-Tokens", "input-tokens"),
	anthropic("Output-Tokens", "output-tokens"),

	{syntax: usedOfSize, remaining: "X-Shopify-Shop-Api-Call-Limit", refills: true},

	{remaining: "X-Hubspot-Ratelimit-Remaining", limit: []string{"X-Hubspot-Ratelimit-Max"}},
	{remaining: "X-Hubspot-Ratelimit-Secondly-Remaining", limit: []string{"X-Hubspot-Ratelimit-Secondly"}},
	{remaining: "X-Hubspot-Ratelimit-Daily-Remaining", limit: []string{"X-Hubspot-Ratelimit-Daily"}},
}

// isEndpoint finds the one dialect with no fixed name: Zendesk appends that of
// the endpoint. It runs on every header, and the first byte spares most of them a call.
func isEndpoint(name string) bool {
	return name != "" && name[0] == 'Z' && strings.HasPrefix(name, zendeskPrefix) && name != zendeskJobs
}

const zendeskPrefix = "Zendesk-Ratelimit-"

// zendeskJobs looks like an endpoint's quota but counts background jobs. At zero, only new jobs fail.
const zendeskJobs = "Zendesk-Ratelimit-Inflight-Jobs"

func openAI(name, bucket, unit string) dialect {
	return dialect{
		remaining: "X-Ratelimit-Remaining-" + name,
		limit:     []string{"X-Ratelimit-Limit-" + name},
		reset:     []string{"X-Ratelimit-Reset-" + name},
		bucket:    bucket, unit: unit, refills: true,
	}
}

func anthropic(name, unit string) dialect {
	prefix := "Anthropic-Ratelimit-" + name
	return dialect{
		remaining: prefix + "-Remaining",
		limit:     []string{prefix + "-Limit"},
		reset:     []string{prefix + "-Reset"},
		unit:      unit, refills: true, rounded: unit != "",
	}
}

// A dialectSet has bit i set for dialects[i].
type dialectSet uint32

const _ dialectSet = 1 << (len(dialects) - 1) // every dialect has a bit

// triggers maps each header that makes a dialect worth reading to that
// dialect. triggerLengths has, by [ends], a bit for each such name's length.
var triggers, triggerLengths = indexDialects()

func indexDialects() (byName map[string]dialectSet, lengths [256]uint64) {
	byName = map[string]dialectSet{}
	for i, d := range dialects {
		for _, name := range append([]string{d.remaining}, d.reset...) {
			byName[name] |= 1 << i
			lengths[ends(name)] |= 1 << (len(name) % 64)
		}
	}
	return byName, lengths
}

// mayTrigger rules out nearly every other header without hashing its name.
func mayTrigger(name string) bool {
	return name != "" && triggerLengths[ends(name)]&(1<<(uint(len(name))%64)) != 0
}

// ends mixes the first and last letters of a name.
func ends(name string) byte { return name[0]<<3 ^ name[len(name)-1] }

func (r *reading) dialect(d *dialect, now func() time.Time) {
	q := Named{Quota{Remaining: unknown, Limit: unknown, Reset: unknown, Refills: d.refills}, r.bucket(d), d.unit, d.rounded}
	switch d.syntax {
	case structured:
		r.structured(r.header[d.remaining], r.header[d.limit[0]])
		return
	case usedOfSize:
		used, size, _ := strings.Cut(r.value(d.remaining), "/")
		if n, limit := count(used), count(size); n != unknown && limit > 0 {
			q.Remaining, q.Limit = max(limit-n, 0), limit
		}
	case separate:
		q.Remaining = count(r.value(d.remaining))
		for i := 0; i < len(d.limit) && q.Limit == unknown; i++ {
			q.Limit = count(r.value(d.limit[i]))
		}
		for i := 0; i < len(d.reset) && q.Reset == unknown; i++ {
			q.Reset = r.reset(r.value(d.reset[i]), now)
		}
	}
	r.offer(q)
}

// bucket returns the name of a dialect's bucket. Discord leaves out of its names the
// channel, guild or webhook that each is counted for, which is in the path.
func (r *reading) bucket(d *dialect) string {
	if d.namedBy == "" {
		return d.bucket
	}
	route := r.value("X-Ratelimit-Bucket")
	if route == "" {
		return r.value(d.namedBy)
	}
	previous := ""
	for segment := range strings.SplitSeq(r.path, "/") {
		if previous == "channels" || previous == "guilds" || previous == "webhooks" {
			if digits(segment) {
				return route + ":" + segment
			}
			break
		}
		previous = segment
	}
	return route
}

// endpoint reads a header of the form "total=100; remaining=99; resets=41".
func (r *reading) endpoint(name string, now func() time.Time) {
	q := Named{Quota: Quota{Remaining: unknown, Limit: unknown, Reset: unknown}, Bucket: strings.ToLower(strings.TrimPrefix(name, zendeskPrefix))}
	for pair := range strings.SplitSeq(r.value(name), ";") {
		switch key, value, _ := strings.Cut(strings.TrimSpace(pair), "="); key {
		case "total":
			q.Limit = count(value)
		case "remaining":
			q.Remaining = count(value)
		case "resets":
			q.Reset = r.reset(value, now)
		}
	}
	r.offer(q)
}
