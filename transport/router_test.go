package transport_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/fleet"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/transport"
)

func TestWaitingCallsTakeTheNewRateWhateverTheRoutingReads(t *testing.T) {
	for name, isWrite := range map[string]func(*http.Request) bool{
		"method": func(req *http.Request) bool { return req.Method == http.MethodPost },
		"header": func(req *http.Request) bool { return req.Header.Get("X-Kind") == "write" },
	} {
		t.Run(name, func(t *testing.T) {
			writesAt := func(rate transport.Rate) transport.Routing {
				writes, reads := everyHost(transport.Scope{Group: "writes"}, transport.RateLimit{Rate: rate}), everyHost(transport.RateLimit{})
				return func(host string, req *http.Request) *transport.Route {
					if req.Method != http.MethodPost {
						t.Errorf("the routing saw a %s, which nobody sent", req.Method)
					}
					if isWrite(req) {
						return writes(host, req)
					}
					return reads(host, req)
				}
			}
			playRouting(t, writesAt(0.01), Always(OK), func(r *Rig, router *transport.Router) {
				var wg sync.WaitGroup
				for range 4 {
					req := r.Request(r.Context(), http.MethodPost, Site, nil)
					req.Header.Set("X-Kind", "write")
					wg.Go(func() { r.Do(req) })
				}
				time.Sleep(Sec)
				router.Update(writesAt(1), false)
				wg.Wait()
				r.WantHits(4)
				r.WantGapsOf(Sec)
				r.WantBetween("the last arrival", r.Arrivals()[3], 3*Sec, 4*Sec)
			})
		})
	}
}

// A stuckStore admits everything, but its Resume lasts until release is closed.
type stuckStore struct {
	entered atomic.Bool
	release chan struct{}
}

func (*stuckStore) Check() error { return nil }

func (*stuckStore) Exchange(r fleet.Request) fleet.Reply {
	return fleet.Reply{Admitted: r.Admit, Processes: 1, Pause: r.Pause}
}

func (*stuckStore) Release(fleet.Key) {}

func (s *stuckStore) Resume(fleet.Scope) {
	s.entered.Store(true)
	<-s.release
}

// This runs in real time: a goroutine that waits for a mutex stops synctest's clock, so a failure would hang.
func TestResumeHoldsUpNothingWhileItWaitsForTheStore(t *testing.T) {
	call := func(rt *polite.Transport) error {
		_, err := get(rt, "http://other.test")
		return err
	}
	for name, tt := range map[string]struct {
		status int
		do     func(*polite.Transport) error
	}{
		"a call":                    {200, call},
		"a call that draws a pause": {429, call},
		"an update":                 {200, func(rt *polite.Transport) error { return rt.Update(polite.Policy{Group: "g"}, nil) }},
	} {
		t.Run(name, func(t *testing.T) {
			store := &stuckStore{release: make(chan struct{})}
			base := BaseFunc(func(*http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: tt.status, Header: http.Header{"Retry-After": {"1"}}, Body: http.NoBody}, nil
			})
			rt := polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{Retry: Once}, Store: store}))
			var wg sync.WaitGroup
			defer wg.Wait()
			defer close(store.release)
			wg.Go(func() { rt.Resume("site.test") })
			for began := time.Now(); !store.entered.Load(); time.Sleep(Ms) {
				if time.Since(began) > 5*Sec {
					t.Fatal("Resume did not reach the store")
				}
			}

			done := make(chan error, 1)
			wg.Go(func() { done <- tt.do(rt) })
			select {
			case err := <-done:
				if err != nil {
					t.Error(err)
				}
			case <-time.After(5 * Sec):
				t.Error("it waits for Resume")
			}
		})
	}
}
