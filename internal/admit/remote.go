package admit

import (
	"slices"

	"github.com/polite/polite/internal/constraint"
)

// A Remote is the part of a gate that a store shares with other processes. A
// store blocks, so it is no constraint but a second step: it is asked only once
// nothing local holds the head of a queue. So its load follows the admitted rate,
// and not the number of calls that wait.
//
// Its methods are called with no gate locked.
type Remote interface {
	// Acquire asks for one attempt. If that is denied, the Remote sees to it that
	// a constraint holds the gate until it is worth asking again. An error refuses the call.
	Acquire(c *Claim) (granted bool, err error)
	// Return gives back a grant that was not used.
	Return(c *Claim)
	// Release follows each slot that the gate frees.
	Release(cost int64)
	// Poll is a chance to ask the store for news, at each arrival and each wake of a call.
	Poll()
}

// A Claim is what one attempt asks of one gate's store.
type Claim struct {
	Cost     int64
	Terms    *constraint.Terms
	Patience constraint.Patience
	Receipt  int64 // Acquire may set it, for Return or the attempt's record
}

// askStores gets the head admitted by the stores, if it can. It has a goroutine
// of its own, so that the head stays free to give up.
func (q *Queue) askStores(costs []int64, terms []*constraint.Terms, patience constraint.Patience) {
	asked, claims := &Call{Costs: costs, Terms: terms}, make([]Claim, len(q.gates))
	for i := range claims {
		claims[i] = Claim{Cost: asked.cost(i), Terms: asked.terms(i), Patience: patience}
	}
	lacking, err := acquire(q.gates, claims)

	now := q.lock()
	q.asking = false
	used := false
	if q.waiting != nil {
		head := q.waiting.head // not the one that asked, if that has left or a retry has come
		head.wake()
		f := q.forecastLocked(now, head.call, &head.call.Patience, 0)
		used = lacking == 0 && f.clear() && slices.Equal(head.call.Costs, costs)
		switch {
		case used:
			c := q.admitLocked(now, &f)
			for i := range claims {
				c.Attempt(i).Receipt = claims[i].Receipt
			}
		case err != nil:
			q.removeLocked(now, head, &Refusal{Cause: constraint.ByStore, RetryAt: now.Add(unknownWait), Err: err})
		}
	}
	q.unlock()
	for i := lacking; !used && i < len(claims); i++ {
		if remote := q.gates[i].Remote; remote != nil {
			remote.Return(&claims[i])
		}
	}
}

// acquire asks the store of each gate in turn. The first gate comes last, since a host's token cannot
// be given back. It returns how many gates have not agreed, and the error of one that refused.
func acquire(gates []*Gate, claims []Claim) (lacking int, err error) {
	for i, g := range slices.Backward(gates) {
		if g.Remote == nil {
			continue
		}
		if granted, err := g.Remote.Acquire(&claims[i]); !granted {
			return i + 1, err
		}
	}
	return 0, nil
}
