package transport

import (
	"sync"
	"sync/atomic"
	"time"
)

// A host's balance of retries, and the time in which it regains one by itself.
const (
	budgetSize   = 100
	budgetRefill = 10 * time.Second
)

// A budget keeps retries from multiplying the load on a host that fails many requests.
type budget struct {
	inDebt atomic.Bool // spent > 0; spares a healthy host the lock

	mu    sync.Mutex
	spent float64 // as of at
	at    time.Time
}

// take pays for a retry, if the balance allows.
func (b *budget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.addLocked(0)
	if b.spent > budgetSize-1+1e-9 { // so that five times 0.2 makes 1
		return false
	}
	b.addLocked(-1)
	return true
}

// earn credits what a success is worth, and a retry that is paid back.
func (b *budget) earn(amount float64, refund bool) {
	if !b.inDebt.Load() {
		return
	}
	if amount = max(amount, 0); refund {
		amount++
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.addLocked(amount)
}

func (b *budget) full() bool {
	b.earn(0, false)
	return !b.inDebt.Load()
}

func (b *budget) addLocked(amount float64) {
	now := time.Now()
	b.spent = max(b.spent-float64(now.Sub(b.at))/float64(budgetRefill), 0)
	b.spent, b.at = max(b.spent-amount, 0), now
	b.inDebt.Store(b.spent > 0)
}
