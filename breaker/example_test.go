package breaker_test

import (
	"fmt"
	"time"

	"github.com/polite/polite/breaker"
)

func ExampleBreaker() {
	var b breaker.Breaker
	b.Configure(breaker.Settings{Failures: 2, Cooldown: time.Minute})

	for range 3 {
		now := time.Now()
		if _, until, _ := b.Hold(now); now.Before(until) {
			fmt.Println("open for", until.Sub(now).Round(time.Minute))
			continue
		}
		ticket := b.Pass(now)
		fmt.Println("attempt fails")
		b.Report(ticket, breaker.Failure)
	}
	// Output:
	// attempt fails
	// attempt fails
	// open for 1m0s
}
