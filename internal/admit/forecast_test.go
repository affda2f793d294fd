package admit

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/constraint"
)

func TestCallsAheadCountOnceUnderTwoRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queueAt(gateWith(rateOf(2, 1), rateOf(1, 1)))
		for range 10 {
			enter(t.Context(), q, Call{})
		}
		turn := time.Now().Add(10 * time.Second)
		enter(t.Context(), q, within(9*time.Second)).wantRefused(t, 0, Refusal{Cause: constraint.ByRate, RetryAt: turn, Deadline: true})
		enter(t.Context(), q, within(11*time.Second)).wantAdmitted(t, 10*time.Second)
	})
}

func TestCallsAheadTakeTheirTurnsAfterAHoldOnAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queueAt(gateWith(&curfew{end: time.Now().Add(time.Minute)}, rateOf(1, 1)))
		for range 10 {
			enter(t.Context(), q, Call{})
		}
		turn := time.Now().Add(70 * time.Second)
		enter(t.Context(), q, within(69*time.Second)).wantRefused(t, 0, Refusal{Cause: constraint.ByRate, RetryAt: turn, Deadline: true})
		enter(t.Context(), q, within(71*time.Second)).wantAdmitted(t, 70*time.Second)
	})
}
