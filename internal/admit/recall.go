package admit

import "time"

// recallPatience is the longest that a gate stays shut for recalled calls, whose way back may lead through slow hooks.
const recallPatience = 100 * time.Millisecond

// Recall empties the queue. A call that enters it again has its old place.
//
// The calls come back in no particular order. So the gates let none pass until
// each has a place again or has called [Call.EndAbsence], lest the quickest take the turn of the first.
func (q *Queue) Recall() {
	now := q.lock()
	defer q.unlock()
	q.recallLocked(now)
}

func (q *Queue) recallLocked(now time.Time) {
	for q.waiting != nil {
		for _, g := range q.gates {
			g.backlog.absent++
			g.backlog.awaited = now.Add(recallPatience)
		}
		q.removeLocked(now, q.waiting.head, ErrRecalled)
	}
}

// EndAbsence tells the gates that recalled c, if any did, to wait for it no longer. No gate may be locked.
func (c *Call) EndAbsence() {
	if c.absentFrom != nil {
		c.absentFrom.endAbsence()
		c.absentFrom = nil
	}
}

func (q *Queue) endAbsence() {
	q.lock()
	defer q.unlock()
	for _, g := range q.gates {
		g.backlog.absent--
		if g.backlog.absent == 0 {
			g.WakeLocked()
			g.tidyLocked()
		}
	}
}
