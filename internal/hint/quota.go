package hint

import (
	"cmp"
	"math/bits"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite/internal/httpdate"
)

const unknown = -1

// Quota is what a response says about one of the server's quotas.
type Quota struct {
	// Remaining is how much is left, or -1 if unknown.
	Remaining int64
	// Limit is the size of that same quota; zero or less means unknown.
	Limit int64
	// Reset is the time until there is more, or -1 if unknown. An instant is
	// measured from the response's Date. It saturates at [httpdate.MaxWait].
	Reset time.Duration
	// Refills says that Reset is when a continuously refilled bucket is full
	// again, not the end of a window, so there is room sooner.
	Refills bool
	// Requests says that the quota counts requests, not tokens, bytes or
	// requests in flight.
	Requests bool
}

var noQuota = Quota{Remaining: unknown, Reset: unknown}

// A Named is a quota, and what the server says that it counts.
type Named struct {
	Quota
	Bucket  string // empty if the server names none
	Unit    string // empty for requests
	Rounded bool   // a Remaining of zero need not mean that it is spent
}

// Quotas are all that one response shows.
type Quotas []Named

// ReadQuotas returns the quotas that give a remainder or a reset, or none if the response came from
// a cache. path is the request's. It calls now at most once, and only if there is a reset to read.
// The result uses room, which may be nil, as far as that goes.
func ReadQuotas(room Quotas, h http.Header, path string, now func() time.Time) Quotas {
	r := reading{header: h, path: path, found: room[:0]}
	r.all(now)
	if len(r.found) == 0 || r.cached() {
		return nil
	}
	slices.SortFunc(r.found, func(a, b Named) int {
		return cmp.Or(strings.Compare(a.Bucket, b.Bucket), strings.Compare(a.Unit, b.Unit), compare(a.Quota, b.Quota))
	})
	return r.found
}

// Binding returns the quota that binds where all are kept as one: the
// exhausted one that resets last, or else the request quota with least left.
func (qs Quotas) Binding() (best Quota, ok bool) {
	best = noQuota
	for _, q := range qs {
		// Tokens or bytes that are left do not tell how many requests they allow.
		if !q.Rounded && (q.Requests || q.Remaining == 0) && (!ok || compare(q.Quota, best) < 0) {
			best, ok = q.Quota, true
		}
	}
	return best, ok
}

// RefusalReset returns the time until the last reset of the quotas that may have
// caused a refusal: those that are spent, or have no count. It is zero if there is none.
func (qs Quotas) RefusalReset() (reset time.Duration) {
	for _, q := range qs {
		if q.Remaining <= 0 && !q.Rounded {
			reset = max(reset, q.Reset)
		}
	}
	return reset
}

// reading is the search for one response's quotas. It does not hold
// the now function, which would then escape to the heap with the headers.
type reading struct {
	header http.Header
	path   string
	sent   time.Time // by the server's clock; valid once dated
	dated  bool
	found  Quotas
}

// all offers every quota that the headers name.
func (r *reading) all(now func() time.Time) {
	var present dialectSet
	for name := range r.header {
		if isEndpoint(name) { // first, since mayTrigger can take it for another name
			r.endpoint(name, now)
		} else if mayTrigger(name) {
			present |= triggers[name]
		}
	}
	for ; present != 0; present &= present - 1 {
		r.dialect(&dialects[bits.TrailingZeros32(uint32(present))], now)
	}
}

func (r *reading) cached() bool { return count(r.value("Age")) > 0 }

// offer keeps q, unless it says nothing.
func (r *reading) offer(q Named) {
	if q.Remaining != unknown || q.Reset != unknown {
		q.Requests = q.Unit == ""
		r.found = append(r.found, q)
	}
}

// compare puts the tighter quota first. It looks at every field, so that the
// order in which a map yields the headers cannot change the choice.
func compare(a, b Quota) int {
	return cmp.Or(
		cmp.Compare(uint64(a.Remaining), uint64(b.Remaining)), // unsigned puts unknown last
		cmp.Compare(b.Reset, a.Reset),
		cmp.Compare(b.Limit, a.Limit),
		trueFirst(a.Requests, b.Requests),
		trueFirst(b.Refills, a.Refills),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// value returns the first line of a header, or "" if it is absent or too long.
func (r *reading) value(name string) string {
	if lines := r.header[name]; len(lines) > 0 && len(lines[0]) <= maxFieldLen {
		return lines[0]
	}
	return ""
}

// reset reads a delay or an instant as the time left.
func (r *reading) reset(s string, now func() time.Time) time.Duration {
	if s == "" || len(s) > maxScalarLen {
		return unknown
	}
	if !r.dated {
		r.sent, r.dated = serverTime(r.header, now()), true
	}
	if d, ok := httpdate.Wait(s, r.sent); ok {
		return d
	}
	return unknown
}

const (
	// Longer values are unreadable, which bounds the work a server can cause.
	maxFieldLen  = 4096
	maxScalarLen = 64

	// MaxCount is the largest Structured Field integer. Counts saturate there,
	// which leaves room to add to them.
	MaxCount = 999_999_999_999_999
)

// count reads the unsigned number that starts a value, rounded down: "76",
// "76.0", "76;w=60" and "76, 100;w=60" are all 76.
func count(s string) int64 {
	if i := strings.IndexAny(s, ",;"); i >= 0 {
		s = s[:i]
	}
	whole, fraction, _ := strings.Cut(strings.TrimSpace(s), ".")
	if whole == "" || len(s) > maxScalarLen || !digits(whole) || !digits(fraction) {
		return unknown
	}
	var n int64
	for _, c := range []byte(whole) {
		n = min(n*10+int64(c-'0'), MaxCount)
	}
	return n
}

func digits(s string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool { return c < '0' || c > '9' })
}
