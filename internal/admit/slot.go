package admit

// A Slot is an admitted attempt's place in the counts of its gates.
type Slot interface{ Leave() }

// A unitSlot is the slot of an attempt that costs 1 everywhere, and takes no allocation.
type unitSlot Queue

func (s *unitSlot) Leave() {
	for _, g := range s.gates {
		g.leave(1)
	}
}

type costSlot struct {
	gates []*Gate
	costs []int64
}

func (s *costSlot) Leave() {
	for i, g := range s.gates {
		g.leave(s.costs[i])
	}
}
