package transport_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// An encoded image is long and costs few tokens, so only the host can tell whether it fits.
func TestLongRequestIsNotRefusedOnItsSizeAlone(t *testing.T) {
	const perDay, cost = 100_000, 1000
	left := perDay
	server := func(Hit) Reply {
		if left < cost {
			return Status(429)
		}
		left -= cost
		full := 24 * time.Hour / perDay * time.Duration(perDay-left)
		return Status(200, "X-Ratelimit-Limit-Tokens", strconv.Itoa(perDay), "X-Ratelimit-Remaining-Tokens", strconv.Itoa(left),
			"X-Ratelimit-Reset-Tokens", fmt.Sprint(full))
	}
	Play(t, polite.Policy{}, server, func(r *Rig) {
		post := func(size int) Answer {
			time.Sleep(Sec)
			return r.Do(r.Request(r.Context(), "POST", Site, strings.NewReader(strings.Repeat("x", size))))
		}
		for range 10 {
			r.WantStatus(post(4*cost), 200)
		}
		r.WantStatus(post(1<<20), 200)

		// A quota that is all but spent still refuses calls.
		a := post(4 * cost)
		for a.Status == 200 {
			a = post(4 * cost)
		}
		r.WantRefusal(a, polite.ErrPaused)
		r.WantRefusal(post(1<<20), polite.ErrPaused)
		if r.Count(429) > 0 || left > perDay/10 {
			r.Errorf("%d refused, with %d left", r.Count(429), left)
		}
	})
}
