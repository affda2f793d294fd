package admit

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/polite/polite/internal/constraint"
)

// A waiter is a call in a queue, and the root of a subtree of the queue's calls.
//
// The tree is a treap in order of rank. Each node sums up its subtree, so that
// a call's position, the least tried call and the calls that a new pause
// leaves without hope are all found without visiting the rest.
type waiter struct {
	call   *Call
	signal chan struct{}
	number uint64 // in order of joining, which breaks ties of rank
	joined Waits  // the queue's clocks at its arrival
	done   bool   // it has left the queue,
	err    error  // and was not admitted

	left, right *waiter
	weight      uint64 // random, which keeps the tree shallow
	size        int
	leastTries  int
	least       constraint.Patience
}

func newWaiter(c *Call) *waiter {
	w := &waiter{call: c, signal: make(chan struct{}, 1), weight: rand.Uint64()}
	return w.resum()
}

// wake makes the call look at its queue again.
func (w *waiter) wake() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// sleep returns after a wake, at the end of ctx or, if it is set, at the alarm.
func (w *waiter) sleep(ctx context.Context, alarm time.Time) {
	var ring <-chan time.Time
	if !alarm.IsZero() {
		t := time.NewTimer(max(time.Until(alarm), 1))
		defer t.Stop()
		ring = t.C
	}
	select {
	case <-w.signal:
	case <-ring:
	case <-ctx.Done():
	}
}

func (w *waiter) before(other *waiter) bool {
	a, b := w.call.rank(), other.call.rank()
	return a.before(b) || a == b && w.number < other.number
}

// resum brings the sums of w up to date with its children, and returns it.
func (w *waiter) resum() *waiter {
	w.size, w.leastTries, w.least = 1, w.call.tries, w.call.Patience
	for _, child := range [...]*waiter{w.left, w.right} {
		if child != nil {
			w.size += child.size
			w.leastTries = min(w.leastTries, child.leastTries)
			w.least = w.least.Least(&child.least)
		}
	}
	return w
}

// The methods below take the root of a tree, which may be nil.

func (w *waiter) len() int {
	if w == nil {
		return 0
	}
	return w.size
}

// insert returns the tree with x added.
func (w *waiter) insert(x *waiter) *waiter {
	switch {
	case w == nil:
		return x
	case x.weight > w.weight:
		x.left, x.right = w.split(x)
		return x.resum()
	case x.before(w):
		w.left = w.left.insert(x)
	default:
		w.right = w.right.insert(x)
	}
	return w.resum()
}

// split returns the trees of the calls before and after x.
func (w *waiter) split(x *waiter) (before, after *waiter) {
	switch {
	case w == nil:
		return nil, nil
	case w.before(x):
		w.right, after = w.right.split(x)
		return w.resum(), after
	}
	before, w.left = w.left.split(x)
	return before, w.resum()
}

// remove returns the tree without x, which is in it.
func (w *waiter) remove(x *waiter) *waiter {
	switch {
	case w == x:
		return w.left.join(w.right)
	case x.before(w):
		w.left = w.left.remove(x)
	default:
		w.right = w.right.remove(x)
	}
	return w.resum()
}

// join returns the tree with another, all of whose calls come after its own.
func (w *waiter) join(after *waiter) *waiter {
	switch {
	case w == nil:
		return after
	case after == nil:
		return w
	case w.weight > after.weight:
		w.right = w.right.join(after)
		return w.resum()
	}
	after.left = w.join(after.left)
	return after.resum()
}

func (w *waiter) first() *waiter {
	for w != nil && w.left != nil {
		w = w.left
	}
	return w
}

// ahead counts the calls that rank before r.
func (w *waiter) ahead(r rank) (n int) {
	for w != nil {
		if w.call.rank().before(r) {
			n += w.left.len() + 1
			w = w.right
		} else {
			w = w.left
		}
	}
	return n
}

// leastTried returns the first of the calls with fewest attempts. The tree is not empty.
func (w *waiter) leastTried() *waiter {
	switch {
	case w.left != nil && w.left.leastTries == w.leastTries:
		return w.left.leastTried()
	case w.call.tries == w.leastTries:
		return w
	}
	return w.right.leastTried()
}
