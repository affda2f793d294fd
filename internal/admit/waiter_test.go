package admit

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func inOrder(w *waiter) []*waiter {
	if w == nil {
		return nil
	}
	return slices.Concat(inOrder(w.left), []*waiter{w}, inOrder(w.right))
}

func TestTreapAgreesWithASortedSlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var root *waiter
	var sorted []*waiter
	for step, age := range rng.Perm(2000) {
		c := &Call{age: uint64(age + 1), tries: rng.IntN(20)}
		c.Deadline, c.MaxWait = time.Unix(rng.Int64N(1000), 0), time.Duration(rng.IntN(1000))
		place := 0
		for place < len(sorted) && sorted[place].call.age < c.age {
			place++
		}
		if got := root.ahead(c.rank()); got != place {
			t.Fatalf("step %d: %d ahead, want %d", step, got, place)
		}
		w := newWaiter(c)
		root, sorted = root.insert(w), slices.Insert(sorted, place, w)
		for len(sorted) > 1 && rng.IntN(100) < len(sorted) {
			i := rng.IntN(len(sorted))
			root = root.remove(sorted[i])
			sorted = slices.Delete(sorted, i, i+1)
		}

		if !slices.Equal(inOrder(root), sorted) || root.len() != len(sorted) || root.first() != sorted[0] {
			t.Fatalf("step %d: the tree's order or size differs from the slice's", step)
		}
		if root.leastTried() != slices.MinFunc(sorted, func(a, b *waiter) int { return a.call.tries - b.call.tries }) {
			t.Fatalf("step %d: not the first of the least tried", step)
		}
		least := sorted[0].call.Patience
		for _, each := range sorted {
			least = least.Least(&each.call.Patience)
		}
		if root.least != least {
			t.Fatalf("step %d: least patience %+v, want %+v", step, root.least, least)
		}
	}
}
