package admit

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/constraint"
)

func gateWith(cs ...constraint.Constraint) *Gate { return &Gate{Constraints: cs} }

func queueAt(gates ...*Gate) *Queue {
	q := new(Queue)
	q.Init(gates...)
	return q
}

func rateOf(perSecond float64, burst int) *constraint.Rate {
	r := new(constraint.Rate)
	r.Set(time.Now(), perSecond, burst, false)
	return r
}

func loadOf(g *Gate) constraint.Load {
	g.Lock()
	defer g.Unlock()
	return *g.LoadLocked()
}

// An entry is a call that has entered a queue from a goroutine of its own.
type entry struct {
	Call
	done chan struct{}
	err  error
	took time.Duration
}

// enter returns once c has left q or waits in it.
func enter(ctx context.Context, q *Queue, c Call) *entry {
	e, start := &entry{Call: c, done: make(chan struct{})}, time.Now()
	go func() {
		defer close(e.done)
		e.err = q.Enter(ctx, &e.Call)
		e.took = time.Since(start)
	}()
	synctest.Wait()
	return e
}

func within(d time.Duration) Call {
	return Call{Patience: constraint.Patience{Deadline: time.Now().Add(d)}}
}

func (e *entry) wantAdmitted(t *testing.T, after time.Duration) {
	t.Helper()
	<-e.done
	if e.err != nil || e.took != after {
		t.Errorf("left after %v with error %v, want admission after %v", e.took, e.err, after)
	}
}

func (e *entry) wantRefused(t *testing.T, after time.Duration, want Refusal) {
	t.Helper()
	<-e.done
	got, ok := errors.AsType[*Refusal](e.err)
	if !ok || e.took != after || got.Cause != want.Cause || got.Deadline != want.Deadline || !got.RetryAt.Equal(want.RetryAt) {
		t.Errorf("left after %v with error %v, want %v after %v", e.took, e.err, &want, after)
	}
}

// A curfew is a constraint of which admission knows nothing. No attempt starts before its end.
type curfew struct {
	end              time.Time
	charged, reports int
}

func (c *curfew) Check(now time.Time, _ *constraint.Demand) constraint.Hold {
	if now.Before(c.end) {
		return constraint.Hold{Cause: "curfew", Until: c.end, Bound: c.end}
	}
	return constraint.Hold{}
}
func (c *curfew) Charge(time.Time, *constraint.Attempt)                      { c.charged++ }
func (c *curfew) Report(time.Time, *constraint.Attempt, *constraint.Outcome) { c.reports++ }

func TestNewConstraintIsObeyedAndShowsAsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		toy := &curfew{end: time.Now().Add(time.Minute)}
		g := gateWith(toy, rateOf(1, 1))
		q := queueAt(g)
		first, second := enter(t.Context(), q, Call{}), enter(t.Context(), q, Call{})
		first.wantAdmitted(t, time.Minute)
		second.wantAdmitted(t, time.Minute+time.Second)
		if want := (Waits{{Cause: "curfew", For: time.Minute}, {Cause: constraint.ByRate, For: time.Second}}); !slices.Equal(second.Waited, want) {
			t.Errorf("waited %v, want %v", second.Waited, want)
		}
		g.Lock()
		defer g.Unlock()
		g.ReportLocked(first.Attempt(0), new(constraint.Outcome))
		if toy.charged != 2 || toy.reports != 1 {
			t.Errorf("%d charges and %d reports, want 2 and 1", toy.charged, toy.reports)
		}
	})
}

func TestNewConstraintCausesEarlyRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		toy := &curfew{end: time.Now().Add(time.Minute)}
		g := gateWith(toy)
		q := queueAt(g)
		patient := enter(t.Context(), q, Call{})
		enter(t.Context(), q, within(time.Second)).wantRefused(t, 0, Refusal{Cause: "curfew", RetryAt: toy.end, Deadline: true})

		hopeful := enter(t.Context(), q, within(90*time.Second))
		time.Sleep(time.Second)
		g.Lock()
		toy.end = toy.end.Add(time.Minute)
		g.ChangedLocked()
		g.Unlock()
		hopeful.wantRefused(t, time.Second, Refusal{Cause: "curfew", RetryAt: toy.end, Deadline: true})
		patient.wantAdmitted(t, 2*time.Minute)
	})
}

func TestAttemptIsChargedToAllGatesOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gates := []*Gate{gateWith(rateOf(1, 2)), gateWith(&curfew{end: time.Now().Add(time.Minute)}), gateWith()}
		q, costs := queueAt(gates...), []int64{2, 3, 4}
		wantCharged := func(attempts int64) {
			t.Helper()
			for i, g := range gates {
				if got := loadOf(g); got.InFlight != attempts*costs[i] {
					t.Errorf("gate %d has %+v, want %d attempts in flight", i, got, attempts)
				}
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		quitter, stayer := enter(ctx, q, Call{Costs: costs}), enter(t.Context(), q, Call{Costs: costs})
		cancel()
		if <-quitter.done; !errors.Is(quitter.err, context.Canceled) {
			t.Errorf("got %v, want cancellation", quitter.err)
		}
		wantCharged(0)
		stayer.wantAdmitted(t, time.Minute)
		wantCharged(1)
		q.Slot(&stayer.Call).Leave()
		wantCharged(0)
	})
}

func TestCallHeldAtANarrowGateDelaysNoneOutsideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wide := gateWith(rateOf(1, 1))
		shut, open := queueAt(gateWith(&curfew{end: time.Now().Add(time.Minute)}), wide), queueAt(gateWith(), wide)
		held := enter(t.Context(), shut, Call{})
		time.Sleep(time.Second)
		enter(t.Context(), open, Call{}).wantAdmitted(t, 0)
		enter(t.Context(), open, Call{}).wantAdmitted(t, time.Second)
		held.wantAdmitted(t, time.Minute)
	})
}

func TestQueuesTakeTurnsAtASharedGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wide := gateWith(rateOf(1, 1))
		a, b := queueAt(gateWith(), wide), queueAt(gateWith(), wide)
		var entries []*entry
		for _, q := range []*Queue{a, a, b, a, a, b, b, a} {
			entries = append(entries, enter(t.Context(), q, Call{}))
			time.Sleep(time.Millisecond)
		}
		for i, turn := range []time.Duration{0, 1, 2, 3, 5, 4, 6, 7} {
			entries[i].wantAdmitted(t, turn*time.Second-time.Duration(i)*time.Millisecond)
		}
	})
}
