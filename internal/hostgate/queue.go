package hostgate

import "github.com/polite/polite/internal/admit"

// InitQueue readies a further queue at the host's gate, for calls that have another breaker or must pass further gates.
func (h *Host) InitQueue(q *admit.Queue, further ...*admit.Gate) {
	q.Init(append([]*admit.Gate{&h.gate}, further...)...)
}
