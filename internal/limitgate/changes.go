package limitgate

import (
	"slices"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

// A change is a [fleet.Change] with a time on this process's clock.
type change struct {
	stamp, take, add int64
	from             time.Time
	sentAt           time.Time // when it first went to the store
}

// A changeLog keeps changes until the store has confirmed them. They are numbered, so each is made once.
type changeLog struct {
	pending   []change
	confirmed uint64
	latest    time.Time // when one was added
}

func (l *changeLog) add(now time.Time, c change) { l.pending, l.latest = append(l.pending, c), now }

// addLedger adds all that a ledger counts, in which each cost stands so many times.
func (l *changeLog) addLedger(now time.Time, t *constraint.Terms, ledger *constraint.Ledger, scale int) {
	add := func(cost int64, from time.Time) {
		if cost > 0 {
			l.add(now, change{add: (cost-1)/int64(scale) + 1, from: from})
		}
	}
	switch {
	case t.Burst > 0:
		add(ledger.Used(now, t), now)
	case t.Window > 0:
		for _, e := range ledger.Entries {
			if from := time.Unix(0, e.Stamp); now.Sub(from) < t.Window {
				add(e.Cost, from)
			}
		}
	}
}

// send returns the pending changes for a request, and how many came before them.
func (l *changeLog) send(now time.Time) (changes []fleet.Change, earlier uint64) {
	for i := range l.pending {
		c := &l.pending[i]
		c.sentAt = constraint.Earlier(c.sentAt, now)
		if now.Sub(c.sentAt) > fleet.SenderLife/2 { // the store may have given it back, and forgotten that
			c.take = 0
		}
		out := fleet.Change{Stamp: c.stamp, Take: c.take, Add: c.add}
		if c.add > 0 {
			out.After = c.from.Sub(now)
		}
		changes = append(changes, out)
	}
	return changes, l.confirmed
}

// confirm drops the first n changes, which the store has made.
func (l *changeLog) confirm(n int) {
	l.confirmed += uint64(n)
	l.pending = slices.Clone(l.pending[n:])
}
