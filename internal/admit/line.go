package admit

import "github.com/polite/polite/internal/constraint"

// A rank orders waiting calls, in a queue and among the heads of queues.
type rank struct {
	age uint64
}

func (r rank) before(other rank) bool { return r.age < other.age }

const notInLine = -1

// A place is the standing of one queue at one of its gates, whose lock guards it.
type place struct {
	queue   *Queue
	changed bool // the gate has changed since the queue was last swept

	index int // in the gate's line, or notInLine
	rank  rank
	cause constraint.Cause // that holds it there
	timed bool             // only time can end that
}

// A line is a heap of the queues that one gate holds back. Only the first may pass.
type line []*place

func (l line) Len() int { return len(l) }

func (l line) Less(i, j int) bool { return l[i].rank.before(l[j].rank) }

func (l line) Swap(i, j int) {
	l[i], l[j] = l[j], l[i]
	l[i].index, l[j].index = i, j
}

func (l *line) Push(x any) {
	p, _ := x.(*place)
	p.index = len(*l)
	*l = append(*l, p)
}

func (l *line) Pop() any {
	last := len(*l) - 1
	p := (*l)[last]
	(*l)[last], *l = nil, (*l)[:last]
	p.index = notInLine
	return p
}
