package admit

// A Remote is the part of a gate that a store shares with other processes. A
// store blocks, so it is no constraint but a second step: it is asked only once
// nothing local holds the head of a queue. So its load follows the admitted rate,
// and not the number of calls that wait.
//
// Its methods are called with no gate locked.
type Remote interface {
	// Acquire asks for one attempt. If that is denied, the Remote sees to it that
	// a constraint holds the gate until it is worth asking again. An error refuses the call.
	Acquire(cost int64) (granted bool, err error)
	// Return gives back a grant that was not used.
	Return(cost int64)
	// Release follows each slot that the gate frees.
	Release(cost int64)
	// Poll is a chance to ask the store for news, at each arrival and each wake of a call.
	Poll()
}

// acquire asks the store of each gate in turn. It returns how many gates agreed, and the error of one that did not.
func acquire(gates []*Gate, c *Call) (int, error) {
	for i, g := range gates {
		if g.Remote == nil {
			continue
		}
		if granted, err := g.Remote.Acquire(c.cost(i)); !granted {
			return i, err
		}
	}
	return len(gates), nil
}

// giveBack undoes acquire.
func giveBack(gates []*Gate, c *Call) {
	for i, g := range gates {
		if g.Remote != nil {
			g.Remote.Return(c.cost(i))
		}
	}
}
