package polite_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestFromRetryableHTTPKeepsAttemptsAndWaits(t *testing.T) {
	old := retryablehttp.NewClient()
	old.RetryMax, old.RetryWaitMax = 3, 3*Sec
	Play(t, polite.Policy{Retry: polite.FromRetryableHTTP(old)}, Always(Status(505)), func(r *Rig) {
		r.WantStatus(r.Get(Site), 505)
		r.WantArrivals(0, Sec, 3*Sec, 6*Sec)
	})
	old.RetryWaitMin, old.RetryWaitMax, old.Backoff = 2*Sec, 0, retryablehttp.LinearJitterBackoff
	Play(t, polite.Policy{Retry: polite.FromRetryableHTTP(old)}, Always(Status(500)), func(r *Rig) {
		r.Get(Site)
		r.WantArrivals(0, 2*Sec, 6*Sec, 12*Sec)
	})
	old.CheckRetry = retryablehttp.ErrorPropagatedRetryPolicy
	Play(t, polite.Policy{Retry: polite.FromRetryableHTTP(old)}, Script(Status(502), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site), 200)
	})
	Play(t, polite.Policy{Retry: polite.FromRetryableHTTP(&retryablehttp.Client{})}, Always(Status(500)), func(r *Rig) {
		r.Get(Site)
		r.WantHits(1)
	})
}

func TestFromRetryableHTTPReadsRetryAfterOnTheServersClock(t *testing.T) {
	ahead := func(Hit) Reply {
		now := time.Now().UTC().Add(5 * time.Hour)
		return Status(429, "Date", now.Format(http.TimeFormat), "Retry-After", now.Add(10*Sec).Format(http.TimeFormat))
	}
	Play(t, polite.Policy{Retry: polite.FromRetryableHTTP(retryablehttp.NewClient())}, ahead, func(r *Rig) {
		r.WantBetween("the call took", r.Get(Site).Elapsed, 40*Sec, 42*Sec)
	})
}
