package hostgate

import (
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

// memoLocked has a store that keeps quotas told what is left of this one.
func (s *storeClient) memoLocked(now time.Time) {
	if !fleet.KeepsQuotas(s.Store) {
		return
	}
	h := s.host
	text, until := h.quota.Memo(now, h.gate.LoadLocked())
	if b := h.part.budgetOrNil(); b != nil {
		text, until = b.Memo(now)
	}
	if text != "" {
		s.memo = fleet.Memo{Text: text, For: until.Sub(now)}
	}
}

// recallLocked starts from what another process last knew of the quota, if no answer has shown one here.
func (h *Host) recallLocked(now time.Time, memo string) {
	switch b := h.part.budgetOrNil(); {
	case memo == "" || h.settings.IgnoreQuota || h.quota != nil:
	case b != nil:
		b.Recall(now, memo)
	default:
		if q := h.newQuotaLocked(now); q.Recall(now, memo) {
			h.quota = q
			h.listLocked()
		}
	}
}

func (h *Host) newQuotaLocked(now time.Time) *constraint.Quota {
	return &constraint.Quota{Pause: h.pauseLocked(now), Strays: h.part.straysOrNil(), Processes: h.store.processes()}
}
