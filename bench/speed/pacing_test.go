package speed

import (
	"context"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/polite/polite"
)

const (
	pacedRate, pacedBurst    = 10_000, 100
	pacedCalls, pacedWorkers = 30_000, 16
)

// A stopwatch is a base that notes when each call arrives, and between which
// times it had its turn. The scheduler can put any delay between the two.
type stopwatch struct {
	began                     time.Time
	arrived, earliest, latest [pacedCalls]time.Duration
}

type callKey struct{}

func (s *stopwatch) RoundTrip(req *http.Request) (*http.Response, error) {
	s.arrived[req.Context().Value(callKey{}).(int)] = time.Since(s.began)
	return empty.RoundTrip(req)
}

// onEvent counts back: Elapsed runs from the turn to a moment between the arrival and now.
func (s *stopwatch) onEvent(ctx context.Context, e polite.Event) {
	if i := ctx.Value(callKey{}).(int); e.Kind == polite.EventAttempt {
		s.earliest[i], s.latest[i] = s.arrived[i]-e.Elapsed, time.Since(s.began)-e.Elapsed
	}
}

// excess returns by how many the fullest span exceeds Burst + Rate*T, given when each call came at the earliest and latest.
func excess(earliest, latest []time.Duration) float64 {
	slices.Sort(earliest)
	slices.Sort(latest)
	lowest, most := math.Inf(1), math.Inf(-1)
	for i := range earliest {
		lowest = min(lowest, float64(i)-earliest[i].Seconds()*pacedRate)
		most = max(most, float64(i)-latest[i].Seconds()*pacedRate-lowest+1-pacedBurst)
	}
	return most
}

// BenchmarkPacing reports the worst of its rounds: the pace as a share of the rate, and the excess over the bound.
func BenchmarkPacing(b *testing.B) {
	req := request(context.Background(), "http://site.test/")
	pace, turns, arrivals := math.Inf(1), math.Inf(-1), math.Inf(-1)
	for b.Loop() {
		s := &stopwatch{began: time.Now()}
		rt := polite.Must(polite.NewTransport(s, polite.Config{Default: polite.Policy{Rate: pacedRate, Burst: pacedBurst}, OnEvent: s.onEvent}))
		share(pacedWorkers, pacedCalls, func(i int) { call(rt, req.WithContext(context.WithValue(req.Context(), callKey{}, i))) })

		pace = min(pace, (pacedCalls-pacedBurst)/slices.Max(s.arrived[:]).Seconds()/pacedRate)
		turns = max(turns, excess(s.earliest[:], s.latest[:]))
		arrivals = max(arrivals, excess(s.arrived[:], s.arrived[:]))
	}
	if turns > 0 {
		b.Errorf("%.2f more turns were given than the bound allows", turns)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(pace, "of-rate")
	b.ReportMetric(turns, "turns-over-bound")
	b.ReportMetric(arrivals, "arrivals-over-bound")
}
