package politedebug

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/hostname"
)

// A report is what both the page and the JSON are made from.
type report struct {
	Time     time.Time `json:"time"`
	Filter   string    `json:"filter"`
	Limit    int       `json:"limit"`
	Known    int       `json:"known"`    // hosts, whatever the filter
	Troubled int       `json:"troubled"` // of those known
	Matched  int       `json:"matched"`
	Omitted  int       `json:"omitted"` // matched, but past the limit
	Total    counts    `json:"total"`
	Hosts    []row     `json:"hosts"`

	Limits        []limitRow `json:"limits"`
	LimitsOmitted int        `json:"limits_omitted"`
}

type row struct {
	Host   string   `json:"host"`
	Group  bool     `json:"group,omitzero"`
	Tenant string   `json:"tenant,omitzero"`
	State  string   `json:"state"`
	Words  []string `json:"description"`
	counts
	Rate               polite.Rate `json:"rate,omitzero"`
	ConfiguredRate     polite.Rate `json:"configured_rate,omitzero"`
	LearnedRate        polite.Rate `json:"learned_rate,omitzero"`
	LearnedConcurrency int         `json:"learned_concurrency,omitzero"`
	PausedUntil        time.Time   `json:"paused_until,omitzero"`
	PauseCause         string      `json:"pause_cause,omitzero"`
	Breaker            string      `json:"breaker,omitzero"`
	ProbeAt            time.Time   `json:"probe_at,omitzero"`
	QuotaLeft          *int64      `json:"quota_left,omitzero"`
	QuotaReset         time.Time   `json:"quota_reset,omitzero"`
}

type counts struct {
	Calls         int64              `json:"calls"`
	Succeeded     int64              `json:"succeeded"`
	Failed        int64              `json:"failed"`
	Refused       int64              `json:"refused"`
	Attempts      int64              `json:"attempts"`
	Retries       int64              `json:"retries"`
	Throttled     int64              `json:"throttled"`
	InFlight      int                `json:"in_flight"`
	Queued        int                `json:"queued"`
	Success       *float64           `json:"success_rate"` // nil if no call has ended
	RecentSuccess *float64           `json:"recent_success_rate"`
	Waited        map[string]float64 `json:"waited_seconds"`
	Recent        []sample           `json:"recent"`
}

type sample struct {
	Accepted  uint32 `json:"accepted"`
	Refused   uint32 `json:"refused"`
	Succeeded uint32 `json:"succeeded"`
	Failed    uint32 `json:"failed"`
}

// A rank holds only what sorting needs, so that rows are built for the few hosts shown.
type rank struct {
	condition condition
	busy      int
	calls     int64
	index     int // in Stats.Hosts, which is in order of name
}

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.condition, b.condition), cmp.Compare(b.busy, a.busy), cmp.Compare(b.calls, a.calls), cmp.Compare(a.index, b.index))
}

func newReport(stats polite.Stats, q query, now time.Time) report {
	r := report{Time: now.UTC(), Filter: q.filter, Limit: q.limit, Known: len(stats.Hosts), Total: newCounts(&stats.Total), Hosts: []row{}}
	filter := strings.ToLower(q.filter)
	asHost := cmp.Or(hostname.Canonical(filter), filter) // bücher is listed as xn--bcher-kva
	matches := func(name string) bool {
		return strings.Contains(strings.ToLower(name), filter) || strings.Contains(name, asHost)
	}
	r.addLimits(stats.Limits, matches)
	ranks := make([]rank, 0, len(stats.Hosts))
	for i := range stats.Hosts {
		h := &stats.Hosts[i]
		c := worst(h, now)
		if c != healthy {
			r.Troubled++
		}
		if matches(h.Host) {
			ranks = append(ranks, rank{c, h.InFlight + h.Queued, h.Calls, i})
		}
	}
	slices.SortFunc(ranks, rank.compare)
	for _, k := range ranks[:min(len(ranks), q.limit)] {
		r.Hosts = append(r.Hosts, newRow(&stats.Hosts[k.index], now))
	}
	r.Matched, r.Omitted = len(ranks), len(ranks)-len(r.Hosts)
	return r
}

func newRow(h *polite.HostStats, now time.Time) row {
	r := row{
		Host: h.Host, Group: h.Group, Tenant: h.Tenant,
		State: conditionNames[worst(h, now)], Words: describe(h, now), counts: newCounts(h),
		Rate: max(h.Rate, 0), ConfiguredRate: max(h.ConfiguredRate, 0), LearnedRate: h.LearnedRate, LearnedConcurrency: h.LearnedConcurrency,
		PausedUntil: h.PausedUntil.UTC(), PauseCause: h.PauseCause,
		Breaker: h.Breaker, ProbeAt: h.ProbeAt.UTC(), QuotaReset: h.QuotaReset.UTC(),
	}
	if h.QuotaLeft >= 0 {
		r.QuotaLeft = new(h.QuotaLeft)
	}
	return r
}

func newCounts(h *polite.HostStats) counts {
	w := h.Waited
	c := counts{
		Calls: h.Calls, Succeeded: h.Succeeded, Failed: h.Failed, Refused: h.Refused,
		Attempts: h.Attempts, Retries: h.Retries, Throttled: h.Throttled, InFlight: h.InFlight, Queued: h.Queued,
		Waited: map[string]float64{
			"rate": w.Rate.Seconds(), "concurrency": w.Concurrency.Seconds(), "pause": w.Pause.Seconds(), "blocked": w.Blocked.Seconds(),
			"breaker": w.Breaker.Seconds(), "quota": w.Quota.Seconds(), "robots": w.Robots.Seconds(), "backoff": w.Backoff.Seconds(),
			"store": w.Store.Seconds(), "limit": w.Limit.Seconds(),
		},
	}
	if h.Succeeded+h.Failed > 0 {
		c.Success = new(h.SuccessRate())
	}
	for _, s := range h.Recent {
		c.Recent = append(c.Recent, sample(s))
		if c.RecentSuccess == nil && s.Succeeded+s.Failed > 0 {
			c.RecentSuccess = new(h.RecentSuccessRate())
		}
	}
	return c
}
