package redisstore_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
	"github.com/polite/polite/transport"
)

// callInTurn has two processes with the same layers make so many calls each, taking turns.
func (w *world) callInTurn(calls int, layers ...transport.Layer) []testserver.Hit {
	route := polite.Must(transport.NewRoute(layers...))
	var clients [2]http.Client
	for i := range clients {
		router := transport.NewRouter(w.host, 0, func(string, *http.Request) *transport.Route { return route })
		router.Share(redisstore.New(w.client(), redisstore.Options{}))
		clients[i].Transport = router
	}
	for i := range 2 * calls {
		resp, err := clients[i%2].Get(site)
		if err != nil {
			w.Fatal(err)
		}
		resp.Body.Close()
	}
	return w.host.Hits()
}

func TestRateAboveRetryIsShared(t *testing.T) {
	inWorld(t, testserver.Always(served), func(w *world) {
		hits := w.callInTurn(5, transport.RateLimit{Rate: 1}, oneAttempt, transport.Concurrency{})
		if last := hits[9].At; last < 9*time.Second || last > 10*time.Second {
			w.Errorf("10 requests took %v, want 9s", last)
		}
	})
}

func TestPauseAboveRetryIsShared(t *testing.T) {
	inWorld(t, testserver.Script(retryAfter("30"), served), func(w *world) {
		hits := w.callInTurn(1, transport.RateLimit{}, oneAttempt, transport.Concurrency{})
		if at := hits[1].At; at < 30*time.Second {
			w.Errorf("the other process called after %v, inside a Retry-After of 30s", at)
		}
	})
}
