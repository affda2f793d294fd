package compare

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5/middleware"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testrig"
)

func TestChiThrottle(t *testing.T) {
	const calls, busy, roundTrip = 1000, 30 * time.Millisecond, 20 * time.Millisecond
	for _, limit := range []int{2, 4, 8} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler := middleware.Throttle(limit)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(busy) }))
				var refused atomic.Int64
				network := testrig.BaseFunc(func(req *http.Request) (*http.Response, error) {
					w := httptest.NewRecorder()
					time.Sleep(roundTrip / 2)
					handler.ServeHTTP(w, req)
					time.Sleep(roundTrip / 2)
					if w.Code != http.StatusOK {
						refused.Add(1)
					}
					return w.Result(), nil
				})
				began := time.Now()
				succeeded := work(t.Context(), polite.Must(polite.NewTransport(network, polite.Config{})).Client(), 16, calls)
				perSlot := float64(succeeded) / float64(limit) / time.Since(began).Seconds()
				// A client's slot is also taken while the request travels, and the server's is not.
				pace := perSlot * (busy + roundTrip).Seconds()
				t.Logf("%d of %d calls succeed, after %d refusals, at %.2f of limit/(work+round trip) and %.2f of limit/work",
					succeeded, calls, refused.Load(), pace, perSlot*busy.Seconds())
				if succeeded < calls || pace < 0.85 {
					t.Error("want every call to succeed, at 0.85 or more of limit/(work+round trip)")
				}
			})
		})
	}
}
