package politedebug

import (
	"cmp"
	"math"
	"slices"

	"github.com/polite/polite"
)

// A limitRow is the count of one limit in one scope.
type limitRow struct {
	Limit   string  `json:"limit"` // its name, or else Terms
	Terms   string  `json:"terms"`
	Scope   string  `json:"scope"`
	Owner   string  `json:"owner,omitzero"`
	Group   bool    `json:"group,omitzero"`
	Tenant  string  `json:"tenant,omitzero"`
	Rule    string  `json:"rule,omitzero"`
	Max     int64   `json:"max"`
	Window  float64 `json:"window_seconds,omitzero"`
	Burst   int64   `json:"burst,omitzero"`
	Unit    string  `json:"unit,omitzero"`
	Size    int64   `json:"size"`
	Used    int64   `json:"used"`
	Queued  int     `json:"queued"`
	Waited  float64 `json:"waited_seconds"`
	Refused int64   `json:"refused"`
}

func sizeOf(l polite.Limit) int64 { return cmp.Or(l.Burst, l.Max) }

func fullness(s *polite.LimitStats) float64 { return float64(s.Used) / float64(sizeOf(s.Limit)) }

// addLimits gives r the counts whose owner, limit or rule matches, the fullest first.
func (r *report) addLimits(all []polite.LimitStats, matches func(string) bool) {
	var kept []*polite.LimitStats
	for i := range all {
		// A limit of the whole client has no owner, and may hold up any host.
		if s := &all[i]; s.Owner == "" && s.Rule == "" || matches(s.Owner) || matches(s.Rule) || matches(s.Limit.String()) {
			kept = append(kept, s)
		}
	}
	slices.SortStableFunc(kept, func(a, b *polite.LimitStats) int {
		return cmp.Or(cmp.Compare(fullness(b), fullness(a)), cmp.Compare(b.Queued, a.Queued))
	})
	r.Limits = []limitRow{}
	for _, s := range kept[:min(len(kept), r.Limit)] {
		r.Limits = append(r.Limits, newLimitRow(s))
	}
	r.LimitsOmitted = len(kept) - len(r.Limits)
}

func newLimitRow(s *polite.LimitStats) limitRow {
	l, unnamed := s.Limit, s.Limit
	unnamed.Name = ""
	return limitRow{
		Limit: l.String(), Terms: unnamed.String(), Scope: l.Scope.String(),
		Owner: s.Owner, Group: s.Group, Tenant: s.Tenant, Rule: s.Rule,
		Max: l.Max, Window: l.Window.Seconds(), Burst: l.Burst, Unit: l.Unit, Size: sizeOf(l),
		Used: s.Used, Queued: s.Queued, Waited: s.Waited.Seconds(), Refused: s.Refused,
	}
}

// Percent is how full the count is. A corrected cost or a lowered Max can leave more used than there is room for.
func (l limitRow) Percent() float64 {
	return min(math.Floor(float64(l.Used)/float64(l.Size)*1000)/10, 100)
}
