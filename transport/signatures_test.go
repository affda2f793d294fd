package transport_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// A trial on a route without a limit is served, however the host counts.
func TestOpenRouteDoesNotHideThatSignaturesCountTogether(t *testing.T) {
	counts := windows{}
	server := func(h Hit) Reply {
		if h.Path == "/open" {
			return OK.After(50 * Ms)
		}
		if _, reset, ok := counts.take("", h.At, 20, time.Minute); !ok {
			return Status(429, "Retry-After", strconv.Itoa(int(reset/Sec)+1)).After(50 * Ms)
		}
		return OK.After(50 * Ms)
	}
	Play(t, polite.Policy{Retry: Once}, server, func(r *Rig) {
		for n := range 21 {
			r.GetAs(fmt.Sprint("first ", n), Site)
		}
		r.WantStatus(r.Get(Site+"/open"), 200)
		for n := range 100 {
			r.GetAs(fmt.Sprint("then ", n), Site)
		}
		if refused := r.Count(429); refused > 12 {
			r.Errorf("%d of 121 refused", refused)
		}
	})
}
