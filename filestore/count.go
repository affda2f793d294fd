package filestore

import (
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

// maxPoll is the longest that a sender waits before it asks again, since room may be given back at any time.
const maxPoll = 500 * time.Millisecond

// A count is the record of one limit's count. See [fleet.Count].
type count struct {
	record
	Born       string  `json:"born"`
	AdmittedAt instant `json:"admitted,omitzero"`

	// These are a [constraint.Ledger], in a form that stays the same if that changes.
	Entries [][2]int64 `json:"entries,omitempty"` // stamps and costs
	Bucket  bucket     `json:"bucket,omitzero"`
	Expired bucket     `json:"expired,omitzero"`
}

type bucket struct {
	Lacks float64 `json:"lacks"`
	At    int64   `json:"at"`
}

func (n *count) ledger() *constraint.Ledger {
	l := &constraint.Ledger{Bucket: constraint.Bucket(n.Bucket), Expired: constraint.Bucket(n.Expired)}
	for _, e := range n.Entries {
		l.Entries, l.Total = append(l.Entries, constraint.Entry{Stamp: e[0], Cost: e[1]}), l.Total+e[1]
	}
	return l
}

func (n *count) setLedger(l *constraint.Ledger) {
	n.Entries, n.Bucket, n.Expired = n.Entries[:0], bucket(l.Bucket), bucket(l.Expired)
	for _, e := range l.Entries {
		n.Entries = append(n.Entries, [2]int64{e.Stamp, e.Cost})
	}
}

func (n *count) time() time.Time { return time.Unix(0, int64(n.Now)) }

func (n *count) exchange(c *fleet.Count, admit bool) (reply fleet.Reply) {
	if n.Born == "" {
		n.Born = newID()
	}
	u, l, t := n.visit(c.Sender, fleet.SenderLife), n.ledger(), &c.Terms
	admit = admit && c.Cost > 0
	switch {
	case c.Number > u.Number || c.Number == u.Number && u.Stamp == 0 && admit:
		u.Number, u.Stamp = c.Number, 0
		n.setLease(u, c.Held)
		if t.Window > 0 {
			n.correct(u, l, c)
		}
		if admit {
			reply = n.admit(u, l, c)
		}
		reply.Count.Stamp = u.Stamp
	case c.Number == u.Number:
		reply.Count.Stamp = u.Stamp
	}

	reply.Admitted, reply.Count.Born, reply.Count.Used = reply.Count.Stamp > 0, n.Born, min(n.leased(), constraint.MaxCost)
	if t.Window > 0 {
		reply.Count.Used = min(l.Used(n.time(), t), constraint.MaxCost)
		n.keep(n.after(l.Life(n.time(), t)) + idleLife)
		n.setLedger(l)
	}
	for _, other := range n.Users {
		if n.Now-other.Seen < fleet.ActiveLife {
			reply.Processes++
		}
	}
	return reply
}

// correct makes those of u's changes that have not been made yet.
func (n *count) correct(u *user, l *constraint.Ledger, c *fleet.Count) {
	now, t := n.time(), &c.Terms
	l.Add(now, t, 0) // drops what has expired, which can no longer be given back
	for i, change := range c.Changes {
		if c.Earlier+uint64(i) < u.Made {
			continue
		}
		if change.Take > 0 {
			l.Correct(now, t, change.Stamp, -change.Take)
		}
		if change.Add > 0 {
			l.Move(t, l.Add(now, t, change.Add), now.Add(min(change.After, t.Margin())), change.Add)
		}
	}
	u.Made = max(u.Made, c.Earlier+uint64(len(c.Changes)))
}

// admit gives u a stamp if there is room for its cost, and otherwise a place in the line if it would wait.
func (n *count) admit(u *user, l *constraint.Ledger, c *fleet.Count) (reply fleet.Reply) {
	now, t := n.time(), &c.Terms
	users, ahead := n.ahead(u)
	if t.Window > 0 {
		reply.Earliest = l.Due(now, t, c.Cost).Sub(now)
		reply.Retry = min(l.Due(now, t, ahead+c.Cost).Sub(now), reply.Earliest+2*grace, maxPoll) // those ahead may leave
	} else if n.leased()+ahead+c.Cost > t.Max {
		reply.Full, reply.Retry = true, n.slotPoll(n.AdmittedAt, users)
	}
	if reply.Retry > 0 && reply.Earliest <= c.Patience {
		n.wait(u, c.Cost, reply.Retry)
		return reply
	}
	u.Place = claim{}
	switch {
	case reply.Retry > 0:
	case t.Window > 0:
		n.AdmittedAt, u.Stamp = n.Now, l.Add(now, t, c.Cost)
	default:
		n.AdmittedAt, u.Stamp = n.Now, int64(n.Now)
		n.setLease(u, c.Held+c.Cost)
	}
	return reply
}
