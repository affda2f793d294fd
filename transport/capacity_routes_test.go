package transport_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// A success on such a route looks like the end of a wave, and the rest of the wave like a very low limit.
func TestRouteWithoutALimitDoesNotSinkTheLearnedRate(t *testing.T) {
	for range 5 {
		limited := testserver.FixedWindow(100, 30*Sec).Handler(50*Ms, false)
		server := func(h Hit) Reply {
			if h.Path == "/0" {
				return OK.After(50 * Ms)
			}
			return limited(h)
		}
		Play(t, polite.Policy{}, server, func(r *Rig) {
			if _, end := each(r, 4, 1500, func(n int) Answer { return r.Get(fmt.Sprint(Site, "/", n%3)) }); end > 30*time.Minute {
				r.Errorf("%v for 5 minutes of work", end)
			}
		})
	}
}
