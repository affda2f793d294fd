package politeotel_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

func TestACancellationIsNoErrorButADeadlineIs(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		cancel, deadline, total time.Duration
		cause                   error
		errorType               string
	}{
		"cancel":                {time.Second, never, never, nil, ""},
		"cancel with a cause":   {time.Second, never, never, errors.New("shutdown"), ""},
		"deadline":              {never, time.Second, never, nil, "error.type=timeout,"},
		"deadline with a cause": {never, time.Second, never, errors.New("too slow"), "error.type=timeout,"},
		"Timeout.Total":         {never, never, time.Second, nil, "error.type=timeout,"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, polite.Config{Default: polite.Policy{Timeout: polite.Timeouts{Total: c.total}}}, 0)
				ctx, stop := context.WithTimeoutCause(t.Context(), c.deadline, c.cause)
				defer stop()
				ctx, cancel := context.WithCancelCause(ctx)
				defer time.AfterFunc(c.cancel, func() { cancel(c.cause) }).Stop()
				rt := r.polite(testserver.New(testserver.Always(testserver.Status(200).After(time.Minute))))
				if resp, err := rt.RoundTrip(polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://a.test", nil))); err == nil {
					_ = resp.Body.Close()
				}
				want := point{c.errorType + "http.request.method=GET,polite.cause=canceled,server.address=a.test", 1, 1}
				r.wantSeries("polite.attempt.duration", want)
				r.wantSeries("polite.call.duration", want)
			})
		})
	}
}

func TestKnownMethodsComeFromTheEnvironment(t *testing.T) {
	for _, c := range []struct{ list, method, want string }{
		{"GET,PROPFIND", "PROPFIND", "PROPFIND"},
		{"GET, PROPFIND ,", "PROPFIND", "PROPFIND"},
		{"GET,PROPFIND", "POST", "_OTHER"},
		{"get", "GET", "_OTHER"},
		{"", "POST", "POST"},
		{" , ", "POST", "POST"},
		{"", "PROPFIND", "_OTHER"},
	} {
		t.Run(c.method+" in "+c.list, func(t *testing.T) {
			t.Setenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS", c.list)
			r := newRig(t, polite.Config{}, 0)
			r.cfg.OnEvent(t.Context(), polite.Event{Kind: polite.EventDone, Host: "a.test", Method: c.method})
			r.wantSeries("polite.call.duration", point{"http.request.method=" + c.want + ",server.address=a.test", 1, 0})
		})
	}
}
