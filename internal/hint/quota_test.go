package hint

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite/internal/httpdate"
)

func clock() time.Time { return now }

// block builds a header of lines separated by " | ".
func block(lines string) http.Header { return header(strings.Split(lines, " | ")...) }

func window(remaining, limit int64, reset time.Duration) Quota {
	return Quota{Remaining: remaining, Limit: limit, Reset: reset, Requests: true}
}

func bucket(remaining, limit int64, reset time.Duration) Quota {
	return Quota{Remaining: remaining, Limit: limit, Reset: reset, Requests: true, Refills: true}
}

const sec = time.Second

var quotaCases = []struct {
	name, lines string
	want        Quota
}{
	{"revision 03", `RateLimit-Limit: 10, 50;w=60 | RateLimit-Remaining: 4 | RateLimit-Reset: 1`, window(4, 10, sec)},
	{"revision 06", `RateLimit-Limit: 100 | RateLimit-Policy: 100;w=60 | RateLimit-Remaining: 4 | RateLimit-Reset: 9`, window(4, 100, 9*sec)},
	{"revision 07", `RateLimit: limit=100, remaining=50, reset=5`, window(50, 100, 5*sec)},
	{"revision 07 without remaining", `RateLimit: limit=100, reset=5`, window(-1, 100, 5*sec)},
	{"revision 07 malformed", `RateLimit: limit=100, remaining=(1 2), reset=5`, noQuota},
	{"policies join by name across lines", `RateLimit: "a";r=9;t=1 | RateLimit: b;r=2;t=7 | RateLimit-Policy: "b";q=20;qu="requests", "a";q=10`, window(2, 20, 7*sec)},
	{"broken policy", `RateLimit: "a";r=9;t=1 | RateLimit-Policy: "a;q=10`, window(9, 0, sec)},
	{"exhausted bytes", `RateLimit: "a";r=0;t=3, "b";r=1 | RateLimit-Policy: "a";q=10;qu="content-bytes"`, Quota{Limit: 10, Reset: 3 * sec}},
	{"concurrency is no request quota", `RateLimit: "a";r=2 | RateLimit-Policy: "a";q=10;qu="concurrent-requests"`, noQuota},
	{"last reset of the exhausted", `RateLimit: a;r=0;t=3, b;r=0;t=8, c;r=0, d;r=1;t=99`, window(0, 0, 8*sec)},
	{"malformed members", `RateLimit: a;r=0;t=-3, (b);r=0, c;t=4, d;r=0.5, e;r=6`, window(6, 0, -1)},
	{"t saturates", `RateLimit: a;r=0;t=999999999999999`, window(0, 0, httpdate.MaxWait)},
	{"Atlassian's beta only informs", `Beta-RateLimit: "app";r=0;t=600 | Beta-RateLimit-Policy: "app";q=65;w=3600`, noQuota},
	{"Zendesk's jobs are not requests", `ratelimit-remaining: 650 | zendesk-ratelimit-inflight-jobs: total=30; remaining=0; resets=60`, window(650, -1, -1)},
	{"GitLab", `RateLimit-Limit: 60 | RateLimit-Remaining: 3 | RateLimit-Reset: 1773144030`, window(3, 60, 30*sec)},
	{"GitLab date", `RateLimit-Remaining: 0 | RateLimit-ResetTime: Tue, 10 Mar 2026 12:00:30 GMT`, window(0, -1, 30*sec)},
	{"Mastodon", `X-RateLimit-Limit: 300 | X-RateLimit-Remaining: 7 | X-RateLimit-Reset: 2026-03-10T12:00:01.500000Z`, window(7, 300, 3*sec/2)},
	{"unreadable Reset-After", `X-RateLimit-Reset-After: soon | X-RateLimit-Reset: 1773144002000`, window(-1, -1, 2*sec)},
	{"X", `x-rate-limit-limit: 15 | x-rate-limit-remaining: 14 | x-rate-limit-reset: 1773144900`, window(14, 15, 900*sec)},
	{"OpenAI", `x-ratelimit-limit-requests: 60 | x-ratelimit-remaining-requests: 59 | x-ratelimit-reset-requests: 1s | x-ratelimit-remaining-tokens: 1`, bucket(59, 60, sec)},
	{"OpenAI project", `x-ratelimit-limit-project-tokens: 900 | x-ratelimit-remaining-project-tokens: 0 | x-ratelimit-reset-project-tokens: 1m`, Quota{Limit: 900, Reset: 60 * sec, Refills: true}},
	{"Anthropic", `anthropic-ratelimit-requests-limit: 50 | anthropic-ratelimit-requests-remaining: 0 | anthropic-ratelimit-requests-reset: 2026-03-10T12:01:00Z`, bucket(0, 50, 60*sec)},
	{"Shopify overdrawn", `X-Shopify-Shop-Api-Call-Limit: 41/40`, bucket(0, 40, -1)},
	{"Shopify without size", `X-Shopify-Shop-Api-Call-Limit: 41`, noQuota},
	{"HubSpot", `X-HubSpot-RateLimit-Max: 100 | X-HubSpot-RateLimit-Remaining: 5`, window(5, 100, -1)},
	{"HubSpot daily", `X-HubSpot-RateLimit-Remaining: 5 | X-HubSpot-RateLimit-Daily: 900 | X-HubSpot-RateLimit-Daily-Remaining: 2`, window(2, 900, -1)},
	{"HubSpot secondly", `X-HubSpot-RateLimit-Secondly: 10 | X-HubSpot-RateLimit-Secondly-Remaining: 9`, window(9, 10, -1)},
	{"Zendesk account", `X-Rate-Limit: 700 | X-Rate-Limit-Remaining: 650`, window(650, 700, -1)},
	{"Zendesk endpoint", `ratelimit-remaining: 650 | zendesk-ratelimit-tickets-index: total=100; remaining=99; resets=41`, window(99, 100, 41*sec)},
	{"Zendesk endpoint that the quick filter takes for Shopify's", `zendesk-ratelimit-bulk-upload: total=5; remaining=1`, window(1, 5, -1)},
	{"Zendesk endpoints tie", `zendesk-ratelimit-a: total=5; remaining=1 | zendesk-ratelimit-b: total=9; remaining=1`, window(1, 9, -1)},
	{"known remainder beats unknown", `RateLimit-Reset: 5 | X-RateLimit-Remaining: 8`, window(8, -1, -1)},
	{"limit alone", `X-RateLimit-Limit: 60`, noQuota},
	{"fresh from a cache", `Age: 0 | X-RateLimit-Remaining: 8`, window(8, -1, -1)},
	{"ancient", `Age: 99999999999999999999999 | X-RateLimit-Remaining: 8`, noQuota},
	{"count saturates", `X-RateLimit-Remaining: 18446744073709551616`, window(MaxCount, -1, -1)},
	{"exponent", `X-RateLimit-Remaining: 1.0e3`, noQuota},
	{"long count", `X-RateLimit-Remaining: ` + strings.Repeat("0", maxScalarLen+1), noQuota},
	{"long reset", `X-RateLimit-Reset: ` + strings.Repeat("1s", maxScalarLen), noQuota},
	{"long field", `RateLimit: a;r=0` + strings.Repeat(", a;r=0", maxFieldLen/7), noQuota},
	{"long endpoint", `Zendesk-RateLimit-A: remaining=1` + strings.Repeat(";", maxFieldLen), noQuota},
}

func TestReadQuota(t *testing.T) {
	for _, c := range quotaCases {
		t.Run(c.name, func(t *testing.T) {
			if got, ok := binding(block(c.lines), clock); got != c.want || ok != (c.want != noQuota) {
				t.Errorf("got %+v, %t, want %+v", got, ok, c.want)
			}
		})
	}
}

func TestDialectNamesAreCanonical(t *testing.T) {
	for _, d := range dialects {
		for _, name := range slices.Concat([]string{d.remaining}, d.limit, d.reset) {
			if want := http.CanonicalHeaderKey(name); name != want {
				t.Errorf("%s is never found: write %s", name, want)
			}
		}
	}
}

const (
	typical = `Date: Tue, 10 Mar 2026 12:00:00 GMT | Content-Type: text/html | Content-Length: 5 | Server: nginx | Etag: "a" | ` +
		`Cache-Control: no-cache | Vary: Accept | X-Request-Id: 1 | X-Content-Type-Options: nosniff | Referrer-Policy: origin`
	gitHub = typical + ` | x-ratelimit-limit: 5000 | x-ratelimit-remaining: 4987 | x-ratelimit-reset: 1773146400 | ` +
		`x-ratelimit-used: 13 | x-ratelimit-resource: core`
)

func TestCommonResponsesCostNoAllocation(t *testing.T) {
	for lines, wantReads := range map[string]int{typical: 0, gitHub: 1} {
		h, reads, room := block(lines), 0, make(Quotas, 1)
		allocs := testing.AllocsPerRun(100, func() {
			reads = 0
			ReadQuotas(room, h, "", func() time.Time { reads++; return now })
		})
		if allocs != 0 || reads != wantReads {
			t.Errorf("%s: %g allocations and %d clock reads, want 0 and %d", lines, allocs, reads, wantReads)
		}
	}
}

func BenchmarkReadQuota(b *testing.B) {
	for name, lines := range map[string]string{
		"none":   typical,
		"GitHub": gitHub,
		"IETF":   typical + ` | RateLimit: "day";r=50;t=30 | RateLimit-Policy: "day";q=100;w=86400`,
		"huge":   typical + ` | RateLimit: ` + strings.Repeat("a,", 1<<19) + ` | X-RateLimit-Reset: ` + strings.Repeat("9", 1<<20),
	} {
		b.Run(name, func(b *testing.B) {
			h := block(lines)
			b.ReportAllocs()
			for b.Loop() {
				binding(h, clock)
			}
		})
	}
}

func FuzzReadQuota(f *testing.F) {
	for _, c := range quotaCases {
		if len(c.lines) < 500 {
			f.Add(c.lines, "")
		}
	}
	f.Add(gitHub, `"a";r=1;t=2;pk=:YQ==:`)
	names := slices.AppendSeq([]string{"Ratelimit-Policy", "Zendesk-Ratelimit-A"}, maps.Keys(triggers))
	f.Fuzz(func(t *testing.T, lines, value string) {
		h := block(lines)
		for _, name := range names {
			if h[name] == nil {
				h.Set(name, value)
			}
		}
		q, ok := binding(h, clock)
		inRange := unknown <= q.Remaining && q.Remaining <= MaxCount && q.Limit <= MaxCount &&
			unknown <= q.Reset && q.Reset <= httpdate.MaxWait
		if !inRange || ok != (q.Remaining != unknown || q.Reset != unknown) || ok && !q.Requests && q.Remaining != 0 {
			t.Errorf("%q: got %+v, %t", h, q, ok)
		}
		if again, _ := binding(h, clock); again != q {
			t.Errorf("%q: got %+v, then %+v", h, q, again)
		}
	})
}

// BenchmarkHeaderPass is the floor for BenchmarkReadQuota/none.
func BenchmarkHeaderPass(b *testing.B) {
	h, n := block(typical), 0
	for b.Loop() {
		for name := range h {
			n += len(name)
		}
	}
}

func binding(h http.Header, now func() time.Time) (Quota, bool) {
	return ReadQuotas(nil, h, "", now).Binding()
}
