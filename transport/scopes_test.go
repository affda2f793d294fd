package transport_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// byAccount counts a quota for each first letter of a token.
func byAccount(limit int, length time.Duration) testserver.Handler {
	counts := windows{}
	return func(h Hit) Reply {
		left, reset, ok := counts.take(h.Header.Get("Authorization")[:1], h.At, limit, length)
		return Status(map[bool]int{true: 200, false: 429}[ok], "X-RateLimit-Limit", strconv.Itoa(limit),
			"X-RateLimit-Remaining", strconv.Itoa(left), "X-RateLimit-Reset-After", fmt.Sprintf("%.3f", reset.Seconds())).After(RTT)
	}
}

func TestTokensOfOneAccountHoldUpNoOtherAccount(t *testing.T) {
	Play(t, polite.Policy{}, byAccount(20, time.Hour), func(r *Rig) {
		each(r, 1, 30, func(n int) Answer { return r.GetAs(fmt.Sprint("a", n%3), Site) })
		r.WantStatus(r.GetAs("b", Site), 200)
		r.WantRefusal(r.GetAs("a1", Site), polite.ErrPaused)
		if r.Count(429) > 2 {
			r.Errorf("%d refused, want one for each token but the last to be served", r.Count(429))
		}
	})
}

func TestManyTokensOfOneAccountAreHeldTogetherAtLast(t *testing.T) {
	Play(t, polite.Policy{}, byAccount(300, time.Hour), func(r *Rig) {
		each(r, 1, 1000, func(n int) Answer { return r.GetAs(fmt.Sprint("a", n%200), Site) })
		if r.Count(429) > 40 {
			r.Errorf("%d refused", r.Count(429))
		}
	})
}

func TestLongWaitGetsATrialOfItsOwn(t *testing.T) {
	shared := testserver.FixedWindow(10, 10*Sec).Handler(RTT, true)
	server := func(h Hit) Reply {
		if h.Path == "/spent" {
			return Status(429, "Retry-After", "3600").After(RTT)
		}
		return shared(h)
	}
	Play(t, polite.Policy{}, server, func(r *Rig) {
		each(r, 20, 100, func(n int) Answer { return r.GetAs(fmt.Sprint(n%10), Site) })
		time.Sleep(time.Minute)
		r.WantStatus(r.GetAs("0", Site+"/spent"), 429)
		r.WantStatus(r.GetAs("1", Site), 200)
		r.WantRefusal(r.GetAs("0", Site), polite.ErrPaused)
	})
}

func TestRenewedTokenLosesNoCall(t *testing.T) {
	Play(t, polite.Policy{}, byAccount(100, 20*Sec), func(r *Rig) {
		lost, end := each(r, 16, 2000, func(int) Answer { return r.GetAs(fmt.Sprint("a", int(r.Now()/(50*Sec))), Site) })
		if lost > 0 || end > 440*Sec || r.Count(429) > 100 {
			r.Errorf("%d lost and %d refused in %v, for 400 s of work", lost, r.Count(429), end)
		}
	})
}
