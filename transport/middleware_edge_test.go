package transport_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/transport"
)

func TestUseOfNextLeavesAnotherHostItsOwnLimits(t *testing.T) {
	const login = "http://login.test"
	authorize := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		discard(next.RoundTrip(polite.Must(http.NewRequest(http.MethodGet, login, nil))))
		return next.RoundTrip(req)
	})
	fast := polite.Must(transport.NewRoute(transport.Breaker{}, authorize, transport.RateLimit{Rate: 100}))
	slow := polite.Must(transport.NewRoute(transport.RateLimit{Rate: 1}))
	routing := func(host string, _ *http.Request) *transport.Route {
		if host == "login.test" {
			return slow
		}
		return fast
	}
	playRouting(t, routing, Always(OK), func(r *Rig, _ *transport.Router) {
		r.Get(login)
		r.Get(Site)
		r.Get(login)
		r.WantArrivals(0, Sec, Sec, 2*Sec)
	})
}

func TestAttemptEventHasTheWaitAboveAMiddleware(t *testing.T) {
	var waited time.Duration
	observe := transport.Observe{OnEvent: func(_ context.Context, e transport.Event) {
		if e.Kind == transport.EventAttempt {
			waited += e.Wait
		}
	}}
	playChain(t, stacked(observe, transport.RateLimit{Rate: 1}, sendThreeAtOnce), Always(OK.After(10*Ms)), func(r *Rig) {
		r.Get(Site)
		time.Sleep(Sec/2 - 11*Ms)
		r.Get(Site)
		if waited != Sec/2 {
			r.Errorf("the attempts report a wait of %v, want 500ms", waited)
		}
	})
}

func TestDetachedUseOfNextOutlastsTheCallersDeadline(t *testing.T) {
	mirror := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		go func() { discard(next.RoundTrip(req.Clone(context.WithoutCancel(req.Context())))) }()
		time.Sleep(Ms)
		return resp, err
	})
	playChain(t, stacked(mirror, transport.RateLimit{Rate: 0.1}), Always(OK), func(r *Rig) {
		r.WantStatus(r.GetWithin(Sec), 200)
		time.Sleep(time.Minute)
		r.WantArrivals(0, 10*Sec)
	})
}

func TestPostIsNotRepeatedWhileAUseOfNextIsUnderWay(t *testing.T) {
	hedge := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		go func() { discard(next.RoundTrip(req.Clone(req.Context()))) }()
		time.Sleep(Ms)
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: io.ErrUnexpectedEOF}
	})
	playChain(t, stacked(retryAtOnce, hedge), Always(OK.After(Sec)), func(r *Rig) {
		r.Do(r.Request(r.Context(), http.MethodPost, Site, nil))
		time.Sleep(time.Minute)
		r.WantHits(1)
	})
}

func TestLayersAboveWatchTheBodyThatAMiddlewareReturns(t *testing.T) {
	piped := around(func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		source := resp.Body
		out, in := io.Pipe()
		resp.Body = out
		go func() {
			_, _ = io.Copy(io.Discard, source)
			source.Close()
			in.CloseWithError(io.ErrUnexpectedEOF)
		}()
		return resp, nil
	})
	playChain(t, stacked(transport.Breaker{Failures: 1, Cooldown: time.Hour}, piped), Always(OK.With("body")), func(r *Rig) {
		r.Get(Site)
		r.Get(Site)
		r.WantRefusal(r.Get(Site), transport.ErrCircuitOpen)
	})
}

func TestTimeoutAboveAMiddlewareIsAFailureBeneathIt(t *testing.T) {
	layers := stacked(transport.Timeouts{Attempt: Sec}, passOn, transport.Breaker{Failures: 1, Cooldown: time.Hour})
	playChain(t, layers, Always(OK.After(time.Minute)), func(r *Rig) {
		r.Get(Site)
		r.WantRefusal(r.Get(Site), transport.ErrCircuitOpen)
	})
}
