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
	QuotaLeft                  int64   // -1 if unknown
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
