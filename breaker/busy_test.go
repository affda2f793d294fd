package breaker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/breaker"
)

func TestBusyLeavesOpeningToAPlainFailure(t *testing.T) {
	for _, plain := range []breaker.Outcome{breaker.Failure, breaker.Repeat} {
		synctest.Test(t, func(t *testing.T) {
			var b breaker.Breaker
			b.Configure(breaker.Settings{Failures: 3, Cooldown: time.Second, MaxCooldown: time.Minute})
			expect := func(want breaker.Change, outcomes ...breaker.Outcome) {
				t.Helper()
				for _, o := range outcomes {
					if got, _ := b.Report(b.Pass(time.Now()), o); got != want {
						t.Fatalf("outcome %d made change %d, want %d", o, got, want)
					}
				}
			}
			expect(breaker.Unchanged, breaker.Busy, breaker.Busy, breaker.Busy, breaker.Success)
			expect(breaker.Unchanged, breaker.Busy, breaker.BusyRepeat, breaker.BusyRepeat, breaker.Repeat)
			expect(breaker.Unchanged, breaker.Busy, breaker.Busy, breaker.Busy, breaker.BusyRepeat)
			expect(breaker.Opened, plain)
			time.Sleep(time.Second)
			expect(breaker.Opened, breaker.Busy)
			time.Sleep(2 * time.Second)
			expect(breaker.Opened, breaker.BusyRepeat)
		})
	}
}
