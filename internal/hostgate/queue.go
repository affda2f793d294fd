package hostgate

import "github.com/polite/polite/internal/admit"

// NewQueue returns a further queue at the host's gate, for calls that have another breaker.
func (h *Host) NewQueue() *admit.Queue {
	q := new(admit.Queue)
	q.Init(&h.gate)
	return q
}
