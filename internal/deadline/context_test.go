package deadline_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

type userKey struct{}

// lineage returns ctx and contexts derived from it in the ways that a base might.
func lineage(t *testing.T, ctx context.Context) []context.Context {
	derive := func(parent context.Context) context.Context {
		child, cancel := context.WithCancel(parent)
		t.Cleanup(cancel)
		return child
	}
	return []context.Context{ctx, derive(ctx), derive(ctx), derive(context.WithValue(ctx, userKey{}, 0))}
}

func TestContextOfTheBaseEndsLikeAStandardOne(t *testing.T) {
	errMine := errors.New("mine")
	for name, tt := range map[string]struct {
		timeout    polite.Timeouts
		end        func(cancel context.CancelCauseFunc, body io.Closer)
		err, cause error
	}{
		"cancelled":        {end: func(cancel context.CancelCauseFunc, _ io.Closer) { cancel(errMine) }, err: context.Canceled, cause: errMine},
		"past a deadline":  {end: func(context.CancelCauseFunc, io.Closer) { time.Sleep(time.Hour) }, err: context.DeadlineExceeded, cause: context.DeadlineExceeded},
		"body closed":      {end: func(_ context.CancelCauseFunc, body io.Closer) { _ = body.Close() }, err: context.Canceled, cause: context.Canceled},
		"attempt too long": {polite.Timeouts{Attempt: Sec}, func(context.CancelCauseFunc, io.Closer) { time.Sleep(Sec) }, context.Canceled, polite.ErrTimeout},
		"call too long":    {polite.Timeouts{Total: Sec}, func(context.CancelCauseFunc, io.Closer) { time.Sleep(Sec) }, context.Canceled, polite.ErrTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var seen []context.Context
				base := BaseFunc(func(req *http.Request) (*http.Response, error) {
					seen = lineage(t, req.Context())
					return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader("ok"))}, nil
				})
				ctx, stop := context.WithTimeout(context.WithValue(t.Context(), userKey{}, name), time.Hour)
				defer stop()
				ctx, cancel := context.WithCancelCause(ctx)
				defer cancel(nil)
				transport := polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{Timeout: tt.timeout}}))
				resp := polite.Must(transport.RoundTrip(polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, Site, nil))))
				defer resp.Body.Close()
				synctest.Wait()
				for i, c := range seen {
					if deadline, _ := c.Deadline(); c.Err() != nil || time.Until(deadline) != time.Hour {
						t.Errorf("context %d, while the body is open: error %v, deadline %v", i, c.Err(), deadline)
					}
				}

				tt.end(cancel, resp.Body)
				for i, c := range append(seen, lineage(t, seen[0])...) {
					<-c.Done()
					if !errors.Is(c.Err(), tt.err) || !errors.Is(context.Cause(c), tt.cause) {
						t.Errorf("context %d: %v because of %v, want %v because of %v", i, c.Err(), context.Cause(c), tt.err, tt.cause)
					}
				}
				if got := seen[0].Value(userKey{}); got != name {
					t.Errorf("the caller's value is %v, want %v", got, name)
				}
			})
		})
	}
}

func TestChildrenOfTheBasesContextHearOfACancellationUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := BaseFunc(func(req *http.Request) (*http.Response, error) {
			for _, c := range lineage(t, req.Context())[1:] {
				<-c.Done()
			}
			return nil, req.Context().Err()
		})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(Sec, cancel)
		began := time.Now()
		_, err := polite.Must(polite.NewTransport(base, polite.Config{})).RoundTrip(polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, Site, nil)))
		if !errors.Is(err, context.Canceled) || time.Since(began) != Sec {
			t.Errorf("got %v after %v, want a cancellation after 1s", err, time.Since(began))
		}
	})
}

func TestCallersTraceAndOursBothHearTheBase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		base := BaseFunc(func(req *http.Request) (*http.Response, error) {
			httptrace.ContextClientTrace(req.Context()).GetConn("site.test:80")
			<-req.Context().Done()
			return nil, req.Context().Err()
		})
		heard := 0
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GetConn: func(string) { heard++ }})
		transport := polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{Retry: polite.Retry{Attempts: 2}}}))
		_, err := transport.RoundTrip(polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, Site, nil)))
		if heard != 2 || err == nil || !strings.Contains(err.Error(), "Timeout.Connect") {
			t.Errorf("the caller heard of %d attempts and got %v, want 2 and a connect timeout", heard, err)
		}
	})
}

// HTTP/2 calls a connection idle if another request dialled it and has yet to open its stream.
func TestHeaderTimeoutLeavesOutTheWaitForAnyConnection(t *testing.T) {
	for _, info := range []httptrace.GotConnInfo{{}, {Reused: true}, {Reused: true, WasIdle: true}} {
		synctest.Test(t, func(t *testing.T) {
			base := BaseFunc(func(req *http.Request) (*http.Response, error) {
				trace := httptrace.ContextClientTrace(req.Context())
				trace.GetConn("site.test:80")
				time.Sleep(8 * Sec)
				trace.GotConn(info)
				<-req.Context().Done()
				return nil, req.Context().Err()
			})
			p := polite.Policy{Retry: Once, Timeout: polite.Timeouts{Header: 20 * Sec}}
			began := time.Now()
			_, err := polite.Must(polite.NewTransport(base, polite.Config{Default: p})).RoundTrip(polite.Must(http.NewRequest(http.MethodGet, Site, nil)))
			if took := time.Since(began); took != 28*Sec || !errors.Is(err, polite.ErrTimeout) {
				t.Errorf("with %+v: got %v after %v, want a timeout after 28s", info, err, took)
			}
		})
	}
}
