package transport_test

import (
	"context"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestLongPollWithADeadlineIsNotCut(t *testing.T) {
	Play(t, polite.Policy{}, Always(OK.After(5*time.Minute)), func(r *Rig) {
		r.WantStatus(r.GetWithin(6*time.Minute), 200)
		r.Client.Timeout = 6 * time.Minute
		r.WantStatus(r.Get(Site), 200)
		r.WantHits(2)

		ctx, cancel := context.WithTimeout(r.Context(), time.Hour)
		defer cancel()
		if got := r.Transport.PolicyFor(r.Request(ctx, "GET", Site, nil)).Timeout.Header; got != 10*time.Minute {
			r.Errorf("PolicyFor says %v", got)
		}
	})
}

func TestOnlyTheCallersDeadlineLengthensOnlyTheDefaultHeaderTimeout(t *testing.T) {
	Play(t, polite.Policy{Retry: Once, Timeout: polite.Timeouts{Total: time.Hour}}, Always(OK.After(5*time.Minute)), func(r *Rig) {
		r.WantBetween("cut after", r.Get(Site).Elapsed, time.Minute, time.Minute)
	})
	Play(t, polite.Policy{Retry: Once, Timeout: polite.Timeouts{Header: Sec}}, Always(OK.After(5*time.Minute)), func(r *Rig) {
		r.WantBetween("cut after", r.GetWithin(time.Hour).Elapsed, Sec, Sec)
	})
}
