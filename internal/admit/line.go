package admit

import (
	"time"

	"github.com/polite/polite/internal/constraint"
)

// A rank orders waiting calls, in a queue and among the heads of queues.
type rank struct {
	priority int
	finish   float64 // in a gate's line: see [backlog.finish]
	age      uint64
}

func (r rank) before(other rank) bool {
	switch {
	case r.priority != other.priority:
		return r.priority > other.priority
	case r.finish != other.finish:
		return r.finish < other.finish
	}
	return r.age < other.age
}

// A backlog is the queues that have calls waiting to pass a gate.
type backlog struct {
	all     map[*place]struct{}
	line    line          // those that this gate holds back, and not another
	tenants map[*Gate]int // how many of those have each first gate, other than this one
	served  float64       // the latest finish of a call that has passed

	leastWait time.Duration // no waiting call has a shorter MaxWait
	reviewed  time.Time     // the end of the latest hold that all queues were shown

	absent  int       // recalled calls that have no place yet
	awaited time.Time // until when the others wait for them
}

// reviewHoldLocked has all queues look at the gate if it holds the first for longer than some call would wait.
// Otherwise a patient call at the front would keep the others from learning that a day is spent.
func (g *Gate) reviewHoldLocked(now, until time.Time) {
	if b := g.backlog; until.Sub(now)-unknownWait > b.leastWait && until.After(b.reviewed) {
		b.leastWait, b.reviewed = constraint.Forever, until // each queue that stays gives its own again
		g.ChangedLocked()
	}
}

// finish returns where a call with the given cost stands among those of other tenants, whom
// their first gates tell apart. This is self-clocked fair queueing: each stands as far past the
// latest call to be served as it costs. So all are served equal costs, and a dear call's turn
// draws nearer with each cheap one. A tenant with several queues in line has its share split among them.
func (b *backlog) finish(tenant *Gate, cost int64, inLine bool) float64 {
	queues := b.tenants[tenant]
	if !inLine {
		queues++
	}
	return b.served + float64(cost)*float64(queues)
}

const notInLine = -1

// A place is the standing of one queue at one of its gates, whose lock guards it.
type place struct {
	queue   *Queue
	changed bool // the gate has changed since the queue was last swept

	index int              // in the gate's line, or notInLine
	rank  rank             // of the queue's head
	cause constraint.Cause // that holds it there
	until time.Time        // when that may end; zero: unknown
	timed bool             // only time can end that

	asking bool // its head has its turn, and keeps it while the stores are asked
}

func (p *place) goesBefore(r rank, asking bool) bool {
	if p.asking != asking {
		return p.asking
	}
	return p.rank.before(r)
}

// A line is a heap of the queues that one gate holds back. Only the first may pass.
type line []*place

func (l line) Len() int { return len(l) }

func (l line) Less(i, j int) bool { return l[i].goesBefore(l[j].rank, l[j].asking) }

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
