package hostgate

import (
	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
)

// watchTurnaroundLocked starts to time the host's answers once calls have had to queue for it.
func (h *Host) watchTurnaroundLocked(answered *admit.Call) {
	if h.turnaround == nil && (len(answered.Waited) > 0 || h.gate.LoadLocked().Queued > 0) {
		h.turnaround = new(constraint.Turnaround)
		h.listLocked()
	}
}

// applyKneeLocked follows the AutoConcurrency setting.
func (h *Host) applyKneeLocked() {
	if !h.settings.AutoConcurrency {
		h.knee = nil
	} else if h.knee == nil {
		h.knee = new(constraint.Knee)
	}
}

// belowSetLocked returns a learned concurrency, or zero unless it is below the set one.
func (h *Host) belowSetLocked(concurrency int) int {
	if h.slots.Limit > 0 && int64(concurrency) >= h.slots.Limit {
		return 0
	}
	return concurrency
}
