package hostgate

import (
	"time"

	"github.com/polite/polite/internal/constraint"
)

// Inherit takes on the pause of a host whose calls now come here. If that one
// had spent tokens since this one last did, this one goes on without any, and keeps its gap.
func (h *Host) Inherit(pause constraint.PauseState, debt Debt) {
	now := h.gate.Lock()
	defer h.gate.Unlock()
	if !debt.Until().IsZero() && !h.gate.LoadLocked().LastStart.After(debt.LastStart) {
		for _, b := range h.bucketsLocked(new([3]*constraint.Rate)) {
			b.Drain(now)
		}
		h.holdLocked(now, debt.GapEnd)
	}
	if h.settings.IgnoreQuota && pause.Cause == constraint.ByQuota {
		pause.Until, pause.Cause = pause.ThrottleEnd, constraint.ByPause
	}
	mine := h.pause.State(now)
	if pause.Until.After(constraint.Later(mine.Until, now)) || pause.Cause == constraint.ByBan && mine.Cause != constraint.ByBan {
		h.extendPauseLocked(now, pause.Until.Sub(now), pause.Cause)
	}
}

// Owe gives a new host the debt of one that was forgotten.
func (h *Host) Owe(debt Debt) {
	now := h.gate.Lock()
	defer h.gate.Unlock()
	next := debt.FullAt
	if h.rate != nil && !next.IsZero() {
		next = h.rate.Owe(now, debt.FullAt)
	}
	h.holdLocked(now, constraint.Later(next, debt.GapEnd))
}

// holdLocked keeps the next attempt back until t.
func (h *Host) holdLocked(now, t time.Time) {
	if t.After(now) {
		h.spacingLocked().HoldUntil(t)
	}
}
