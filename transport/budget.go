package transport

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/constraint"
)

// A host's balance of retries, and the time in which it regains one by itself.
const (
	budgetSize   = 100
	budgetRefill = 10 * time.Second
)

// A budget keeps retries from multiplying the load on a host that fails many requests.
// It is a balance that refills with time and with successes, kept as the time when it will be full.
type budget struct {
	inDebt atomic.Bool // fullAt is set; spares a healthy host the lock

	mu     sync.Mutex
	fullAt time.Time
}

// take pays for a retry, if the balance allows.
func (b *budget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if b.fullAt.Sub(now) > (budgetSize-1)*budgetRefill+time.Microsecond { // so that three times a third makes 1
		return false
	}
	b.fullAt = constraint.Later(b.fullAt, now).Add(budgetRefill)
	b.inDebt.Store(true)
	return true
}

// earn credits what a success is worth, and a retry that is paid back.
func (b *budget) earn(amount float64, refund bool) {
	if !b.inDebt.Load() {
		return
	}
	amount = min(max(amount, 0), budgetSize)
	if refund {
		amount++
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fullAt = b.fullAt.Add(-time.Duration(amount * float64(budgetRefill)))
	b.inDebt.Store(time.Now().Before(b.fullAt))
}

func (b *budget) full() bool {
	b.earn(0, false)
	return !b.inDebt.Load()
}
