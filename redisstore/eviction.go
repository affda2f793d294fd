package redisstore

import (
	"errors"
	"sync"
	"time"

	"github.com/polite/polite/internal/fleet"
)

const (
	// lossesForOutage is how many losses in a row are more than a restart or a FLUSHALL.
	lossesForOutage = 3
	// calmTime is how long Redis must keep what it is given to end a row of losses.
	calmTime = 10 * time.Second
	// maxReceipts bounds the memory. With more states than this, a sample of them is watched.
	maxReceipts = 4096
)

var errEvicting = errors.New("keys keep vanishing before they expire: give Redis more memory, and set its maxmemory-policy to noeviction")

// An evictionDetector notices a Redis that answers, but keeps losing keys.
// Every process would find a full bucket there, and take the whole rate.
//
// One FLUSHALL loses many states, which are missed one by one. So a loss
// counts only if what was lost had been written after the previous one.
type evictionDetector struct {
	mu       sync.Mutex
	receipts map[fleet.Key]receipt
	losses   int       // ever counted
	inARow   int       // of those, the latest that came without calmTime between them
	lostAt   time.Time // when the latest was counted
}

// A receipt says what an exchange left in Redis, for the next one to look for.
type receipt struct {
	born          string // the id that the state's hash got when it was made
	clock, expiry int64  // on Redis's clock: the exchange, and the earliest that the hash expires

	losses int       // counted before the exchange
	at     time.Time // the exchange, on this process's clock
}

// before returns the state's last receipt, which is zero if there is none, and the start of its next.
func (d *evictionDetector) before(key fleet.Key) (last, next receipt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.receipts[key], receipt{losses: d.losses, at: time.Now()}
}

// after keeps next, and notes whether what last stood for has vanished.
// It returns errEvicting for as long as Redis is not to be trusted.
func (d *evictionDetector) after(key fleet.Key, last, next receipt, vanished bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if vanished && last.losses == d.losses {
		// By the time of writing, since a state that is seldom used is missed long after it was lost.
		if last.at.Sub(d.lostAt) >= calmTime {
			d.inARow = 0
		}
		d.losses++
		d.inARow++
		d.lostAt, next.losses = time.Now(), d.losses
	}
	d.keepLocked(key, next)
	if d.inARow >= lossesForOutage && time.Since(d.lostAt) < calmTime {
		return errEvicting
	}
	return nil
}

func (d *evictionDetector) keepLocked(key fleet.Key, r receipt) {
	if d.receipts == nil {
		d.receipts = map[fleet.Key]receipt{}
	}
	delete(d.receipts, key)
	if len(d.receipts) >= maxReceipts {
		for other := range d.receipts { // a random one
			delete(d.receipts, other)
			break
		}
	}
	d.receipts[key] = r
}

// lostLately reports whether Redis may have forgotten some of the processes.
func (d *evictionDetector) lostLately() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Since(d.lostAt) < calmTime
}
