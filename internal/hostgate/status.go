package hostgate

import (
	"time"

	"github.com/polite/polite/internal/constraint"
)

// Status is a Host's state at one moment. A rate of zero is none.
type Status struct {
	InFlight, Queued int
	Pause            constraint.PauseState

	Rate, SetRate, LearnedRate float64 // the first is the one in force
	LearnedConcurrency         int
	QuotaLeft                  int64 // -1 if unknown
	QuotaLimit                 int64 // zero if unknown
	QuotaReset                 time.Time

	Learned bool          // it holds a learned rate, a quota or a ban
	Spacing time.Duration // see [Host.Space]
	Debt    Debt
}

// Debt is how a host's recent attempts hold back its next ones.
type Debt struct {
	FullAt    time.Time // when its buckets will be full; zero if they are
	GapEnd    time.Time // when the gap after its latest attempt ends; zero if it has
	LastStart time.Time
}

// Until returns from when a new host would behave the same, or zero if it would by now.
func (d Debt) Until() time.Time { return constraint.Later(d.FullAt, d.GapEnd) }

// Status returns the host's present state.
func (h *Host) Status() Status {
	now := h.gate.Lock()
	defer h.gate.Unlock()
	load := h.gate.LoadLocked()
	s := Status{
		InFlight: int(load.InFlight), Queued: int(load.Queued), Pause: h.pause.State(now),
		Rate: h.ceilingLocked(now), SetRate: h.settings.Rate, LearnedRate: h.learnedRateLocked(now),
		Spacing: h.spacing.Gap(), Debt: Debt{LastStart: load.LastStart},
	}
	s.LearnedConcurrency = h.belowSetLocked(constraint.Lower(h.learned.Concurrency(now), h.latency.concurrency()))
	s.QuotaLeft, s.QuotaReset = h.quota.Left(now)
	s.QuotaLimit = h.quota.Limit()
	if b := h.part.budgetOrNil(); b != nil {
		s.QuotaLeft, s.QuotaLimit, s.QuotaReset = b.Left(now)
	}
	s.Learned = s.QuotaLeft >= 0 || h.learned.Active(now) || h.ban.Rate(now) > 0
	for _, b := range h.bucketsLocked(new([3]*constraint.Rate)) {
		s.Debt.FullAt = constraint.Later(s.Debt.FullAt, b.FullAt(now))
	}
	if h.spacing != nil && now.Before(h.spacing.End()) {
		s.Debt.GapEnd = h.spacing.End()
	}
	return s
}

// ceilingLocked returns the rate in force, leaving out the search for a first estimate.
func (h *Host) ceilingLocked(now time.Time) float64 {
	rate := constraint.Lower(h.settings.Rate, constraint.LimitOrZero(1/h.spacing.Gap().Seconds()))
	return constraint.Lower(rate, constraint.Lower(h.ban.Rate(now), h.learned.Rate(now)))
}

// learnedRateLocked returns the learned rate, or zero if there is none below the set one.
func (h *Host) learnedRateLocked(now time.Time) float64 {
	if r := h.learned.Rate(now); constraint.Lower(h.settings.Rate, r) != h.settings.Rate {
		return r
	}
	return 0
}
