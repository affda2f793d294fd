package transport

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/robots"
	"github.com/polite/polite/internal/verdict"
)

// A Cost is what a request uses up, by the Unit of each [Limit]. A unit that is missing costs nothing.
type Cost map[string]int64

// WithCost returns a context whose request costs estimate, in place of what the Cost function would say.
//
// Call settle once the real cost is known, to give back what was not used or to charge the
// rest. That is optional. It corrects the latest attempt that was made with the
// context, so give each call its own. It does nothing if none was made, and ignores a negative number.
// With a [Store], it returns once the store has been told or has timed out.
func WithCost(ctx context.Context, estimate Cost) (_ context.Context, settle func(actual Cost)) {
	b := &bill{estimate: maps.Clone(estimate)}
	return context.WithValue(ctx, billKey{}, b), b.settle
}

type billKey struct{}

// A bill is what the latest attempt under WithCost has been charged.
type bill struct {
	estimate Cost

	mu    sync.Mutex
	items []item
}

// An item is the charge to one count.
type item struct {
	count   *count
	limit   *ruleLimit
	attempt constraint.Attempt // its Cost is what is charged at present
}

func (b *bill) settle(actual Cost) {
	for _, n := range b.correct(actual) {
		n.gate.Flush()
	}
}

// correct charges the actual cost in this process, and returns the counts that this has changed.
func (b *bill) correct(actual Cost) (changed []*count) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.items {
		it := &b.items[i]
		if cost := min(actual[it.limit.Unit], constraint.MaxCost); cost >= 0 && cost != it.attempt.Cost {
			it.count.gate.Correct(&it.attempt, cost-it.attempt.Cost)
			it.attempt.Cost, changed = cost, append(changed, it.count)
		}
	}
	return changed
}

// A price is the cost of a call, which is worked out when it is first needed.
type price struct {
	known bool
	cost  Cost
	bill  *bill // nil without WithCost
}

// priceOf returns the call's cost. A Middleware may give each use of its next another.
func priceOf(c *call) (Cost, error) {
	p, ctx := &c.price, c.req.Context()
	if b, _ := ctx.Value(billKey{}).(*bill); b != nil && b != p.bill {
		p.known, p.bill = false, b
	}
	if !p.known && !robots.IsFetch(ctx) {
		if p.bill != nil {
			p.cost = p.bill.estimate
		} else if estimate := c.current.cost; estimate != nil {
			p.cost = estimate(c.req)
		}
		for unit, n := range p.cost {
			if n < 0 {
				return nil, fmt.Errorf("%s: have Cost and WithCost give zero or more", describeCost(c, unit, n))
			}
		}
	}
	p.known = true
	return p.cost, nil
}

// describeCost words a cost, with the limit that counts it if there is one.
func describeCost(c *call, unit string, n int64) string {
	text := fmt.Sprintf("the request costs %d in %q", n, unit)
	for _, q := range c.current.queues {
		for _, l := range q.counted.all() {
			if l.Unit == unit {
				return text + ", for " + l.describe()
			}
		}
	}
	return text
}

// charge gives the entry its cost at each gate of its lane. It returns the index of one that can never admit it, or zero.
func (e *queueEntry) charge(cost Cost, byCost bool) (tooHigh int) {
	e.Terms, e.Costs = e.lane.terms, nil
	if !byCost {
		return 0
	}
	e.Costs = make([]int64, len(e.Terms))
	for i, l := range e.lane.limits {
		e.Costs[i] = 1
		if l == nil || l.Unit == "" {
			continue
		}
		if e.Costs[i] = cost[l.Unit]; e.Costs[i] > l.terms.Size() {
			return i
		}
	}
	return 0
}

// reportToLimits tells the counts of the entry's lane what came of its attempt, which became so many beneath the queue.
func (e *queueEntry) reportToLimits(c *call, q *queue, r *result, attempts int) {
	unsent := r.Kind == verdict.Refused && attempts == 0 || attempts <= 1 && r.NeverLeft(r.err)
	at, answer := r.at, constraint.Answer{Responded: r.resp != nil}
	if at.IsZero() {
		at = time.Now()
	}
	if r.attempt != nil {
		answer.Left = r.attempt.Left()
	}
	var items []item
	for i, l := range e.lane.limits {
		if l == nil {
			continue
		}
		a, n := e.Attempt(i), &e.lane.counts[i].Value
		answer.Correction = 0
		if unsent || r.Kind == verdict.Throttled && l.Unit != "" {
			answer.Correction = -a.Cost
		}
		n.gate.Answered(a, e.Outcome(&answer), at)
		if c.price.bill != nil && l.Unit != "" && l.Window > 0 && !unsent {
			items = append(items, item{n, l, *a})
			items[len(items)-1].attempt.Cost += answer.Correction
		}
	}
	if b := c.price.bill; b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.items = append(items, slices.DeleteFunc(b.items, func(it item) bool { return it.limit.queue == q.index })...)
	}
}
