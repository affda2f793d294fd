package redisstore_test

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	"github.com/polite/polite/internal/testserver"
)

func TestBatchesInAFleetFillTheSharedLimitsAndKeepThem(t *testing.T) {
	for name, p := range map[string]polite.Policy{
		"rate":        {Rate: 2},
		"concurrency": {Concurrency: 1},
		"window":      {Limits: []polite.Limit{{Max: 4, Window: 2 * time.Second}}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, testserver.Always(testserver.Reply{Delay: 500 * time.Millisecond}), func(w *world) {
				var wg sync.WaitGroup
				for range 2 {
					client, list := w.member(p).Client(), slices.Repeat([]*http.Request{polite.Must(http.NewRequest(http.MethodGet, site, nil))}, 20)
					wg.Go(func() {
						if err := batch.Run(w.Context(), client, slices.Values(list), func(r *batch.Result) error { return r.Err }, batch.Options{}); err != nil {
							w.Error(err)
						}
					})
				}
				wg.Wait()
				w.between("requests", len(w.host.Hits()), 40, 40)
				w.between("milliseconds", int(w.host.Now().Milliseconds()), 18_000, 22_000)
			})
		})
	}
}
