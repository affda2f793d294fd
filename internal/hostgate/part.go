package hostgate

import (
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
)

// A Part is the gate of one credential or bucket of a host, which attempts pass as well as the host's.
// It has the constraints that come from answers: a quota, a pause and learned limits.
type Part struct {
	host Host
	own  part
}

// part is what only the Host of a [Part] has. A nil one belongs to a whole host.
type part struct {
	budget      *constraint.Budget // nil unless the part counts something other than requests
	strays      constraint.Strays
	pausedUntil atomic.Int64 // in Unix nanoseconds
}

func (p *part) budgetOrNil() *constraint.Budget {
	if p == nil {
		return nil
	}
	return p.budget
}

func (p *part) straysOrNil() *constraint.Strays {
	if p == nil {
		return nil
	}
	return &p.strays
}

// Check implements [constraint.Constraint].
func (*part) Check(time.Time, *constraint.Demand) constraint.Hold { return constraint.Hold{} }

// Charge implements [constraint.Constraint].
func (*part) Charge(time.Time, *constraint.Attempt) {}

// Report implements [constraint.Constraint]. It notes the end of the pause, to be read without the lock.
func (p *part) Report(_ time.Time, a *constraint.Attempt, o *constraint.Outcome) {
	if !o.Resume.IsZero() {
		p.pausedUntil.Store(o.Resume.UnixNano())
	}
	if a != nil && a.Strayed() {
		p.strays.Answered()
	}
}

// NewPart returns a part of a host that has the given load. Its attempts in flight are taken
// for strays until the given time. A budget counts something other than requests. sharing may be nil.
func NewPart(s *Settings, budget bool, sharing *Sharing, load constraint.Load, straysUntil time.Time) *Part {
	p := &Part{own: part{strays: constraint.Strays{Count: load.Unanswered, Until: straysUntil}}}
	if budget {
		p.own.budget = &constraint.Budget{Strays: &p.own.strays}
	}
	p.host.part = &p.own
	p.host.Init(nil, sharing)
	p.host.gate.LoadLocked().Started = load.Started // the strays keep their numbers
	p.Configure(s)
	return p
}

// Configure gives the part what concerns it of its host's settings.
func (p *Part) Configure(s *Settings) {
	p.host.Configure(&Settings{MaxPause: s.MaxPause, Adaptive: s.Adaptive && p.own.budget == nil, IgnoreQuota: s.IgnoreQuota})
}

// Gate returns the gate, for a queue.
func (p *Part) Gate() *admit.Gate { return &p.host.gate }

// Answered is like [Host.Answered], for the record of an attempt at this part.
func (p *Part) Answered(a *constraint.Attempt, o *constraint.Outcome, at time.Time) constraint.News {
	h := &p.host
	defer h.store.flush()
	now := h.gate.LockAt(at)
	defer h.gate.Unlock()
	if a.Strayed() {
		a.Number = min(a.Number, h.gate.LoadLocked().Started)
	}
	return h.answeredLocked(now, a, o)
}

// PausedUntil returns when the latest pause ends or ended. It takes no lock.
func (p *Part) PausedUntil() time.Time { return time.Unix(0, p.own.pausedUntil.Load()) }

// WasPaused reports whether the part has ever had a pause. It takes no lock.
func (p *Part) WasPaused() bool { return p.own.pausedUntil.Load() != 0 }

// Status returns the part's present state.
func (p *Part) Status() Status { return p.host.Status() }

// Resume ends the pause, and forgets the quota.
func (p *Part) Resume() { p.host.Resume() }

// Load returns the host's counts.
func (h *Host) Load() constraint.Load {
	h.gate.LockAt(time.Time{})
	defer h.gate.Unlock()
	return *h.gate.LoadLocked()
}

// ForgetLimits drops the quota's count and the learned limits, which parts keep from now on.
func (h *Host) ForgetLimits() {
	now := h.gate.Lock()
	defer h.gate.Unlock()
	if h.quota != nil {
		h.quota.Forget()
	}
	h.learned = nil
	h.applyLocked(now)
}

// ShareParts tells other processes what this one has found out about the host's parts.
func (h *Host) ShareParts(note string) {
	defer h.store.flush()
	h.gate.Lock()
	defer h.gate.Unlock()
	if h.store != nil && note != h.store.notes.known.Parts {
		h.store.notes.unsent.Parts, h.store.notes.known.Parts = note, note
	}
}

// Sharing returns where the host's limits are shared, or nil.
func (h *Host) Sharing() *Sharing {
	if h.store == nil {
		return nil
	}
	return &h.store.Sharing
}
