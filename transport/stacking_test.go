package transport_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/transport"
)

// playOver runs a story about a client that build puts in front of the recording server. The rig has no Transport.
func playOver[T http.RoundTripper](t *testing.T, h testserver.Handler, build func(base http.RoundTripper) T, story func(*Rig, T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := testserver.New(h)
		rt := build(server)
		story(&Rig{T: t, Server: server, Client: &http.Client{Transport: rt}}, rt)
	})
}

// playChain runs a story about a chain of layers.
func playChain(t *testing.T, layers []transport.Layer, h testserver.Handler, story func(*Rig)) {
	t.Helper()
	build := func(base http.RoundTripper) http.RoundTripper { return polite.Must(transport.Chain(base, layers...)) }
	playOver(t, h, build, func(r *Rig, _ http.RoundTripper) { story(r) })
}

// playRouting runs a story about a router.
func playRouting(t *testing.T, routing transport.Routing, h testserver.Handler, story func(*Rig, *transport.Router)) {
	t.Helper()
	playOver(t, h, func(base http.RoundTripper) *transport.Router { return transport.NewRouter(base, 0, routing) }, story)
}

func stacked(layers ...transport.Layer) []transport.Layer { return layers }

// everyHost routes all requests through the same layers.
func everyHost(layers ...transport.Layer) transport.Routing {
	route := polite.Must(transport.NewRoute(layers...))
	return func(string, *http.Request) *transport.Route { return route }
}

func TestStatsSeeABreakerAboveRetry(t *testing.T) {
	routing := everyHost(transport.Breaker{Failures: 1, Cooldown: time.Hour}, transport.Retry{Attempts: 1}, transport.RateLimit{Rate: 5})
	playRouting(t, routing, Always(Status(503)), func(r *Rig, router *transport.Router) {
		r.Get(Site)
		r.WantRefusal(r.Get(Site), transport.ErrCircuitOpen)
		if h := router.Stats().Hosts[0]; h.Breaker != "open" || time.Until(h.ProbeAt) != time.Hour || h.Rate != 5 {
			r.Errorf("breaker %q, probe at %v, rate %v; want open for an hour, and 5", h.Breaker, h.ProbeAt, h.Rate)
		}
	})
}

func TestStatsSeeARateLimitAboveRetry(t *testing.T) {
	routing := everyHost(transport.RateLimit{Rate: 1}, transport.Retry{Attempts: 1}, transport.Concurrency{})
	playRouting(t, routing, Script(Status(429, "Retry-After", "60").After(500*Ms), OK), func(r *Rig, router *transport.Router) {
		for range 3 {
			defer r.Start(r.Context(), Site)()
		}
		if h := router.Stats().Hosts[0]; h.InFlight != 1 || h.Queued != 2 || h.Rate != 1 || h.ConfiguredRate != 1 {
			r.Errorf("%d in flight, %d queued, rate %v of %v; want 1, 2, and 1 of 1", h.InFlight, h.Queued, h.Rate, h.ConfiguredRate)
		}
		time.Sleep(Sec)
		if h := router.Stats().Hosts[0]; h.PauseCause != "throttled" || time.Until(h.PausedUntil) < 59*Sec {
			r.Errorf("paused until %v as %q, want a minute as throttled", h.PausedUntil, h.PauseCause)
		}
	})
}

func TestRobotsWorksBeneathASingleSlot(t *testing.T) {
	layers := stacked(transport.Concurrency{Limit: 1}, transport.Robots{UserAgent: BotAgent})
	h := func(h Hit) Reply {
		if h.Path == RobotsPath {
			return noPrivate.After(RTT)
		}
		return OK.After(RTT)
	}
	playChain(t, layers, h, func(r *Rig) {
		ctx, cancel := context.WithTimeout(r.Context(), 10*Sec) // turns a hang into a failure
		defer cancel()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				if a := r.GetCtx(ctx, Site+"/page"); a.Status != 200 {
					r.Errorf("got status %d, error %v", a.Status, a.Err)
				}
			})
		}
		wg.Wait()
		r.WantPaths(RobotsPath, "/page", "/page", "/page")
		if a := r.GetCtx(ctx, Site+"/private"); !errors.Is(a.Err, transport.ErrDisallowed) {
			r.Errorf("got status %d, error %v; want ErrDisallowed", a.Status, a.Err)
		}
		if _, peak := r.Open(); peak != 1 {
			r.Errorf("%d requests at a time, want 1", peak)
		}
	})
}
