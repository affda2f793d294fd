package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/limiter"
)

func ExampleGate() {
	var gate limiter.Gate
	gate.SetLimits(limiter.Limits{Rate: 1.0 / 3600})

	for range 2 {
		call := limiter.Call{Deadline: time.Now().Add(time.Minute)}
		err := gate.Enter(context.Background(), &call)
		if refusal, ok := errors.AsType[*limiter.Refusal](err); ok {
			fmt.Println("come back in", time.Until(refusal.RetryAt).Round(time.Minute))
			continue
		}
		fmt.Println("go")
		gate.Leave()
	}
	// Output:
	// go
	// come back in 1h0m0s
}

func TestWaitIsSplitByCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate limiter.Gate
		gate.SetLimits(limiter.Limits{Rate: 0.1, Concurrency: 1, MaxPause: 2 * time.Second})
		first, second := limiter.Call{}, limiter.Call{MaxWait: -1}
		if err := gate.Enter(t.Context(), &first); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(3*time.Second, func() {
			gate.Answered(&first, limiter.Answer{Throttled: true, Wait: time.Hour})
			gate.Leave()
		})
		err := gate.Enter(t.Context(), &second)
		want := limiter.Waits{limiter.ByConcurrency: 3 * time.Second, limiter.ByPause: 2 * time.Second, limiter.ByRate: 5 * time.Second}
		if err != nil || second.Waited != want {
			t.Fatalf("waited %v with error %v, want %v", second.Waited, err, want)
		}
	})
}
