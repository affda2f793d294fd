package limiter

// A queue holds waiting calls, oldest first.
type queue struct {
	head, tail *Call
	len        int
}

// place returns the call that c would stand before, or nil for the end, and
// how many would be ahead of it. It walks from the nearer end, and not far:
// only other retries can be older than a retry.
func (q *queue) place(c *Call) (before *Call, ahead int) {
	if q.tail == nil || q.tail.age < c.age {
		return nil, q.len
	}
	if c.age > q.head.age && q.tail.age-c.age < c.age-q.head.age {
		for before, ahead = q.tail, q.len-1; before.prev.age > c.age; before = before.prev {
			ahead--
		}
		return before, ahead
	}
	for before = q.head; before.age < c.age; before = before.next {
		ahead++
	}
	return before, ahead
}

// leastTried returns the oldest of the calls with fewest attempts, among those queued and best, which is older.
func (q *queue) leastTried(best *Call) *Call {
	for c := q.head; c != nil && best.tries > 0; c = c.next {
		if c.tries < best.tries {
			best = c
		}
	}
	return best
}

func (q *queue) insert(c, before *Call) {
	c.next = before
	if before != nil {
		c.prev, before.prev = before.prev, c
	} else {
		c.prev, q.tail = q.tail, c
	}
	if c.prev != nil {
		c.prev.next = c
	} else {
		q.head = c
	}
	q.len++
}

// remove takes c out and wakes the call that becomes the head by it.
func (q *queue) remove(c *Call) {
	if c.next != nil {
		c.next.prev = c.prev
	} else {
		q.tail = c.prev
	}
	if c.prev != nil {
		c.prev.next = c.next
	} else {
		q.head = c.next
		q.wakeHead()
	}
	c.prev, c.next = nil, nil
	q.len--
}

// leads reports whether none would be ahead of c.
func (q *queue) leads(c *Call) bool { return q.head == nil || c.age <= q.head.age }

func (q *queue) holds(c *Call) bool { return c == q.head || c.prev != nil }

func (q *queue) wakeHead() {
	if q.head != nil {
		q.head.nudge()
	}
}
