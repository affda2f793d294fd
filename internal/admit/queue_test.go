package admit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/constraint"
)

// An audit holds nothing back. It keeps its own books, and fails the test if an attempt breaks its gate's limits.
type audit struct {
	t      *testing.T
	gate   *Gate
	curfew *curfew
	slots  int64
	rate   float64
	burst  float64

	tokens float64
	last   time.Time
}

func (*audit) Check(time.Time, *constraint.Demand) constraint.Hold        { return constraint.Hold{} }
func (*audit) Report(time.Time, *constraint.Attempt, *constraint.Outcome) {}

func (a *audit) Charge(now time.Time, attempt *constraint.Attempt) {
	a.tokens, a.last = min(a.tokens+now.Sub(a.last).Seconds()*a.rate, a.burst)-float64(attempt.Cost), now
	if a.rate > 0 && a.tokens < -1e-6 {
		a.t.Errorf("the rate is exceeded by %v tokens", -a.tokens)
	}
	if n := a.gate.LoadLocked().InFlight; a.slots > 0 && n > a.slots {
		a.t.Errorf("%d in flight, with %d slots", n, a.slots)
	}
	if now.Before(a.curfew.end) {
		a.t.Error("an attempt started during a curfew")
	}
}

func randomGate(t *testing.T, rng *rand.Rand) *audit {
	a := &audit{t: t, curfew: new(curfew), slots: []int64{0, 2, 3}[rng.IntN(3)], rate: []float64{0, 7, 50}[rng.IntN(3)], burst: float64(2 + rng.IntN(3))}
	a.gate = gateWith(a.curfew, &constraint.Slots{Limit: a.slots}, rateOf(a.rate, int(a.burst)), a)
	return a
}

func TestRandomQueuesKeepAllLimitsAndDrain(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			// A goroutine that is left behind fails the bubble.
			synctest.Test(t, func(t *testing.T) { runRandomQueues(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func runRandomQueues(t *testing.T, rng *rand.Rand) {
	span := func(n int) time.Duration { return time.Duration(rng.IntN(n)) * 10 * time.Millisecond } // coarse, so that events coincide
	audits, queues := make([]*audit, 4), make([]*Queue, 5)
	for i := range audits {
		audits[i] = randomGate(t, rng)
	}
	for i := range queues {
		var gates []*Gate
		subset := 1 + rng.IntN(1<<len(audits)-1)
		for j, a := range audits {
			if subset>>j&1 == 1 {
				gates = append(gates, a.gate)
			}
		}
		queues[i] = queueAt(gates...)
	}

	var calls sync.WaitGroup
	for range 60 {
		q, c, hold, timeout := queues[rng.IntN(len(queues))], new(Call), span(10), time.Hour
		for range q.gates {
			c.Costs = append(c.Costs, 1+rng.Int64N(2))
		}
		switch rng.IntN(8) {
		case 0, 1:
			timeout = span(50)
		case 2:
			c.Deadline = time.Now().Add(span(100))
		case 3:
			a := audits[rng.IntN(len(audits))]
			now := a.gate.Lock()
			a.curfew.end = now.Add(span(30))
			a.gate.ChangedLocked()
			a.gate.Unlock()
		}
		attempts := 1 + rng.IntN(3)
		calls.Go(func() { makeAttempts(t, q, c, attempts, hold, timeout) })
		time.Sleep(span(3))
	}
	calls.Wait()
	for i, a := range audits {
		if load := loadOf(a.gate); load.InFlight != 0 || load.Queued != 0 || a.gate.backlog != nil {
			t.Errorf("gate %d is left with %+v and backlog %v", i, load, a.gate.backlog)
		}
	}
}

func makeAttempts(t *testing.T, q *Queue, c *Call, attempts int, hold, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	for range attempts {
		start := time.Now()
		err := q.Enter(ctx, c)
		unexplained := time.Since(start)
		for _, w := range c.Waited {
			if w.Cause != "" {
				unexplained -= w.For
			}
		}
		if unexplained != 0 {
			t.Errorf("%v is missing from the waits %v", unexplained, c.Waited)
		}
		if err != nil {
			_, refused := errors.AsType[*Refusal](err)
			if refused && c.Deadline.IsZero() || !refused && timeout == time.Hour {
				t.Errorf("a patient call failed: %v", err)
			}
			return
		}
		time.Sleep(hold)
		q.Slot(c).Leave()
	}
}
