// Package admit decides which waiting call starts its attempt next, and which
// calls would wait in vain.
//
// A [Gate] is a list of constraints behind a lock. A [Queue] holds the calls that
// must pass the same gates, by priority and then age. Only the head of a queue looks at the
// gates, and it is charged to all of them in one step, at the moment that it
// leaves. Nothing is booked ahead, so a call that gives up costs the others nothing,
// a new pause or rate applies to all who wait, and no stall is followed by a flood.
//
// The package names no particular constraint and knows nothing of HTTP. It
// starts goroutines only to ask a store.
package admit

import (
	"container/heap"
	"sync"
	"time"

	"github.com/polite/polite/internal/constraint"
)

// A Gate guards one scope, such as a host. The zero value lets everything through.
//
// Its owner changes it between [Gate.Lock] and [Gate.Unlock], and then calls [Gate.ChangedLocked].
type Gate struct {
	Remote Remote // optional; set it before use

	mu          sync.Mutex
	Constraints []constraint.Constraint
	MaxQueue    int // calls that may wait in the queues whose first gate this is; zero or less: any
	load        constraint.Load
	now         time.Time // the latest time that the constraints were told
	backlog     *backlog  // nil while no call waits
	returns     *returns  // nil until it has refused a call that would not wait, or one with a Bell
}

// Lock locks the gate and returns the time.
func (g *Gate) Lock() time.Time {
	g.mu.Lock()
	g.now = time.Now()
	return g.now
}

// LockAt is Lock for a caller that has just read the clock.
func (g *Gate) LockAt(now time.Time) time.Time {
	g.mu.Lock()
	g.now = constraint.Later(g.now, now) // a bucket that sees time go back mints tokens
	return g.now
}

// Unlock unlocks the gate.
func (g *Gate) Unlock() { g.mu.Unlock() }

// LoadLocked returns the gate's counts.
func (g *Gate) LoadLocked() *constraint.Load { return &g.load }

// ReportLocked passes o down the constraints. a is the attempt that it concerns, or nil.
// Each admitted attempt must be reported once if any constraint counts the unanswered.
func (g *Gate) ReportLocked(a *constraint.Attempt, o *constraint.Outcome) {
	if a != nil {
		g.load.Unanswered -= a.Cost
		g.returns.noteAnswer(g.now.Sub(a.SentAt))
	}
	g.load.Served = g.load.Served || o.Accepted
	g.AmendLocked(a, o)
}

// AmendLocked is ReportLocked for further news of an attempt that has been reported.
func (g *Gate) AmendLocked(a *constraint.Attempt, o *constraint.Outcome) {
	o.Load = &g.load
	for _, c := range g.Constraints {
		c.Report(g.now, a, o)
	}
	if o.Resume.IsZero() {
		g.wakeLocked(o.Loosened)
	} else {
		g.ChangedLocked()
	}
}

// ChangedLocked has every queue look at the gate again, and turn out the calls that would now wait in vain.
func (g *Gate) ChangedLocked() {
	g.returns.ring(true)
	if g.backlog == nil {
		return
	}
	for p := range g.backlog.all {
		p.changed = true
		p.queue.waiting.head.wake()
	}
}

// WakeLocked has the queue that is first in line look at the gate again.
func (g *Gate) WakeLocked() { g.wakeLocked(true) }

// wakeLocked is WakeLocked, but unless always is set it spares a queue that waits for a fixed time.
func (g *Gate) wakeLocked(always bool) {
	g.returns.ring(always)
	if first := g.firstLocked(); first != nil && (always || !first.timed) {
		first.queue.waiting.head.wake()
	}
}

// firstLocked returns the place that is first in line, or nil.
func (g *Gate) firstLocked() *place {
	if g.backlog == nil || len(g.backlog.line) == 0 {
		return nil
	}
	return g.backlog.line[0]
}

func (g *Gate) chargeLocked(now time.Time, a *constraint.Attempt) {
	a.Alongside, a.Elsewhere = g.load.InFlight, g.load.Elsewhere
	g.load.InFlight += a.Cost
	g.load.Unanswered += a.Cost
	g.load.Started++
	g.load.LastStart = now
	a.Number = g.load.Started
	for _, c := range g.Constraints {
		c.Charge(now, a)
	}
}

// leave frees a slot.
func (g *Gate) leave(cost int64) {
	g.mu.Lock()
	g.load.InFlight -= cost
	g.wakeLocked(false)
	g.mu.Unlock()
	if g.Remote != nil {
		g.Remote.Release(cost)
	}
}

// registerLocked notes a queue that has begun to have waiting calls.
func (g *Gate) registerLocked(p *place) {
	if g.backlog == nil {
		g.backlog = &backlog{all: map[*place]struct{}{}, leastWait: constraint.Forever}
	}
	g.backlog.all[p] = struct{}{}
}

func (g *Gate) unregisterLocked(p *place) {
	g.leaveLineLocked(p)
	delete(g.backlog.all, p)
	g.tidyLocked()
}

func (g *Gate) tidyLocked() {
	if len(g.backlog.all) == 0 && g.backlog.absent == 0 {
		g.backlog = nil
	}
}

// joinLineLocked puts p in line, or moves it to where it now belongs.
func (g *Gate) joinLineLocked(p *place) {
	first := g.firstLocked()
	if p.index == notInLine {
		g.countTenantLocked(p, 1)
		heap.Push(&g.backlog.line, p)
	} else {
		heap.Fix(&g.backlog.line, p.index)
	}
	if first == p && g.firstLocked() != p {
		g.WakeLocked()
	}
}

func (g *Gate) leaveLineLocked(p *place) {
	if p.index == notInLine {
		return
	}
	wasFirst := p.index == 0
	g.countTenantLocked(p, -1)
	heap.Remove(&g.backlog.line, p.index)
	if wasFirst {
		g.WakeLocked()
	}
}

func (g *Gate) countTenantLocked(p *place, by int) {
	b, tenant := g.backlog, p.queue.gates[0]
	if tenant == g {
		return
	}
	if b.tenants == nil {
		b.tenants = map[*Gate]int{}
	}
	if b.tenants[tenant] += by; b.tenants[tenant] == 0 {
		delete(b.tenants, tenant)
	}
}
