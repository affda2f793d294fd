package polite_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

func TestFailoverRecipeSparesADeadHostAndReturnsToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = time.Minute
		server := testserver.New(func(h testserver.Hit) testserver.Reply {
			if h.Host == "first.test" && h.At < outage {
				return testserver.Status(500)
			}
			return testserver.Reply{}
		})
		client := polite.Must(polite.NewTransport(server, polite.Config{})).Client()
		for range 1800 {
			began := time.Now()
			resp, err := getWithFailover(t.Context(), client, "http://first.test/", "http://second.test/")
			if err != nil || resp.StatusCode != 200 || time.Since(began) > 0 {
				t.Fatalf("at %v: got %v, %v after %v", server.Now(), resp, err, time.Since(began))
			}
			_ = resp.Body.Close()
			time.Sleep(100 * time.Millisecond)
		}
		hits, failed := server.Hits(), 0
		for _, h := range hits {
			if h.Reply.Status == 500 {
				failed++
			}
		}
		if last := hits[len(hits)-1]; failed > 15 || last.Host != "first.test" {
			t.Errorf("the dead host got %d requests, and the last went to %s", failed, last.Host)
		}
	})
}
