package hostgate

import (
	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
)

// latencyLimits are the constraints that go by how long a host takes to answer. A nil one has none.
type latencyLimits struct {
	knee       *constraint.Knee // nil without AutoConcurrency
	turnaround constraint.Turnaround
}

// appendTo adds the constraints to a list, which they must end.
func (l *latencyLimits) appendTo(list []constraint.Constraint) []constraint.Constraint {
	if l == nil {
		return list
	}
	if l.knee != nil {
		list = append(list, l.knee)
	}
	return append(list, &l.turnaround)
}

// concurrency returns the limit that AutoConcurrency has found, or zero.
func (l *latencyLimits) concurrency() int {
	if l == nil || l.knee == nil {
		return 0
	}
	return l.knee.Limit()
}

// watchLatencyLocked starts to time the host's answers once calls have to queue for it.
func (h *Host) watchLatencyLocked(answered *admit.Call) {
	queued := h.gate.LoadLocked().Queued > 0 || len(answered.Waited) > 0 && !answered.Deadline.IsZero()
	if queued && h.latency == nil {
		h.latency = new(latencyLimits)
		h.listLocked()
	}
}

// applyKneeLocked follows the AutoConcurrency setting.
func (h *Host) applyKneeLocked() {
	switch on := h.settings.AutoConcurrency; {
	case on && (h.latency == nil || h.latency.knee == nil):
		h.latency = &latencyLimits{knee: new(constraint.Knee)}
	case !on && h.latency != nil:
		h.latency.knee = nil
	}
}

// belowSetLocked returns a learned concurrency, or zero unless it is below the set one.
func (h *Host) belowSetLocked(concurrency int) int {
	if h.slots.Limit > 0 && int64(concurrency) >= h.slots.Limit {
		return 0
	}
	return concurrency
}
