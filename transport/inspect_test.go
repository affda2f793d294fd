package transport_test

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

// onBody returns a hook that changes the signal of responses with the given body.
func onBody(want string, change func(*polite.Signal)) func(*http.Response, *polite.Signal) {
	return func(resp *http.Response, s *polite.Signal) {
		if body, _ := io.ReadAll(resp.Body); string(body) == want {
			change(s)
		}
	}
}

func TestInspectIsShownWhatHasBeenRead(t *testing.T) {
	var got polite.Signal
	reply := Status(429, "Retry-After", "7", "X-RateLimit-Remaining", "0", "X-RateLimit-Limit", "30", "X-RateLimit-Reset", "40", "X-RateLimit-Resource", "search")
	Play(t, polite.Policy{Retry: Once, Inspect: func(_ *http.Response, s *polite.Signal) { got = *s }}, testserver.Always(reply), func(r *Rig) { r.Get(Site) })
	want := polite.Signal{Throttled: true, Wait: 7 * Sec, Quotas: []polite.Quota{{Bucket: "search", Limit: 30, Reset: 40 * Sec}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestInspectFindsAThrottleInAnyStatus(t *testing.T) {
	for _, status := range []int{200, 400} {
		for _, c := range []struct {
			method    string
			unapplied bool
			hits      int
		}{{"GET", false, 2}, {"POST", true, 2}, {"POST", false, 1}} {
			hook := onBody("slow down", func(s *polite.Signal) { s.Throttled, s.Wait, s.Unapplied = true, 5*Sec, c.unapplied })
			Play(t, polite.Policy{Inspect: hook}, testserver.Script(Status(status).With("slow down"), OK.With("done")), func(r *Rig) {
				a := r.Do(r.Request(r.Context(), c.method, Site, strings.NewReader("x")))
				if r.WantHits(c.hits); a.Body != []string{"slow down", "done"}[c.hits-1] {
					r.Errorf("%d, %+v: the caller got %+v", status, c, a)
				}
				r.Get(Site)
				r.WantBetween("the next request", r.Arrivals()[1], 5*Sec, 6*Sec)
			})
		}
	}
}

func TestWaitOnAGoodResponseHoldsOnlyLaterCalls(t *testing.T) {
	hook := onBody("back off", func(s *polite.Signal) { s.Wait = 10 * Sec })
	for _, token := range []string{"", "token"} {
		Play(t, polite.Policy{Inspect: hook}, testserver.Script(OK.With("back off"), OK), func(r *Rig) {
			if a := r.GetAs(token, Site); a.Body != "back off" || a.Elapsed > 0 {
				r.Errorf("got %+v", a)
			}
			r.GetAs(token, Site)
			r.WantBetween("the next request", r.Arrivals()[1], 10*Sec, 11*Sec)
			if stats := r.Transport.Stats().Total; stats.Throttled != 0 {
				r.Errorf("%+v", stats)
			}
		})
	}
}

func TestFinalRefusalIsNeitherRetriedNorWaitedOut(t *testing.T) {
	hook := onBody("no credit", func(s *polite.Signal) { s.Final = true })
	Play(t, polite.Policy{Inspect: hook}, testserver.Always(Status(429, "Retry-After", "20").With("no credit")), func(r *Rig) {
		for range 20 {
			r.WantStatus(r.Get(Site), 429)
		}
		if r.WantHits(20); r.Now() > 0 {
			r.Errorf("it took %v", r.Now())
		}
	})
}

func TestInspectCanClearAThrottle(t *testing.T) {
	hook := func(_ *http.Response, s *polite.Signal) { *s = polite.Signal{} }
	Play(t, polite.Policy{Inspect: hook}, testserver.Script(Status(429, "Retry-After", "20"), OK), func(r *Rig) {
		r.WantStatus(r.Get(Site), 429)
		r.WantStatus(r.Get(Site), 200)
		r.WantArrivals(0, 0)
	})
}

func TestQuotaFromInspectIsKept(t *testing.T) {
	hook := onBody("last", func(s *polite.Signal) { s.Quotas = append(s.Quotas, polite.Quota{Limit: 10, Reset: 30 * Sec}) })
	Play(t, polite.Policy{Inspect: hook}, testserver.Script(OK.With("last"), OK), func(r *Rig) {
		r.Job(1, 2)
		r.WantBetween("the next request", r.Arrivals()[1], 30*Sec, 34*Sec)
	})
}

func TestCostFromInspectCorrectsALimit(t *testing.T) {
	p := polite.Policy{
		Limits:  []polite.Limit{{Max: 100, Window: time.Minute, Unit: "points"}},
		Cost:    func(*http.Request) polite.Cost { return polite.Cost{"points": 50} },
		Inspect: func(_ *http.Response, s *polite.Signal) { s.Cost = polite.Cost{"points": 10} },
	}
	Play(t, p, testserver.Always(OK), func(r *Rig) {
		r.Job(1, 7)
		if at := r.Arrivals(); at[5] > 0 || at[6] < time.Minute {
			r.Errorf("arrivals %v, want six at once", at)
		}
	})
}

func TestInspectReadsOnlyTheStartAndPutsItBack(t *testing.T) {
	long, read := strings.Repeat("0123456789", 20_000), 0
	hook := func(resp *http.Response, _ *polite.Signal) {
		body, _ := io.ReadAll(resp.Body)
		read = len(body)
		_ = resp.Body.Close()
	}
	Play(t, polite.Policy{Inspect: hook}, testserver.Always(OK.With(long)), func(r *Rig) {
		if a := r.Get(Site); a.Body != long || read != 64<<10 {
			r.Errorf("the hook read %d bytes, and the caller %d", read, len(a.Body))
		}
	})
}

func TestInspectDoesNotHoldUpAStream(t *testing.T) {
	for kind, most := range map[string]time.Duration{"text/event-stream": 0, "application/x-ndjson": 0, "application/json": 250 * Ms} {
		synctest.Test(t, func(t *testing.T) {
			base := BaseFunc(func(req *http.Request) (*http.Response, error) {
				body, w := io.Pipe()
				go func() {
					for _, chunk := range []string{"one ", "two ", "three"} {
						_, _ = io.WriteString(w, chunk)
						time.Sleep(10 * Sec)
					}
					_ = w.Close()
				}()
				return &http.Response{StatusCode: 200, Header: http.Header{"Content-Type": {kind}}, ContentLength: -1, Body: body, Request: req}, nil
			})
			client := polite.Must(polite.NewTransport(base, polite.Config{Default: polite.Policy{Inspect: onBody("", func(*polite.Signal) {})}})).Client()
			began := time.Now()
			resp := polite.Must(client.Get(Site))
			defer resp.Body.Close()
			first := make([]byte, 4)
			if _, err := io.ReadFull(resp.Body, first); err != nil || time.Since(began) > most {
				t.Errorf("%s: the first chunk came after %v, with error %v", kind, time.Since(began), err)
			}
			if rest, err := io.ReadAll(resp.Body); string(first)+string(rest) != "one two three" || err != nil {
				t.Errorf("%s: got %q, %q and error %v", kind, first, rest, err)
			}
		})
	}
}

func inspect(resp *http.Response, s *polite.Signal) {
	var answer struct{ Error string }
	if json.NewDecoder(resp.Body).Decode(&answer) != nil {
		return
	}
	switch answer.Error {
	case "too_fast":
		s.Throttled, s.Unapplied, s.Wait = true, true, 5*time.Second
	case "no_credit":
		s.Final = true
	}
}

func TestDocumentedHookWaitsOutAThrottleButNotAnEmptyAccount(t *testing.T) {
	const broke = `{"error":"no_credit"}`
	Play(t, polite.Policy{Inspect: inspect}, Script(OK.With(`{"error":"too_fast"}`), Status(429).With(broke)), func(r *Rig) {
		a := r.Do(r.Request(r.Context(), "POST", Site, strings.NewReader("x")))
		if r.WantHits(2); a.Body != broke {
			r.Errorf("got %q, %v", a.Body, a.Err)
		}
		r.WantBetween("the call took", a.Elapsed, 5*Sec, 6*Sec)
	})
}

func TestThrottleThatInspectFindsKeepsTheServersWait(t *testing.T) {
	for _, status := range []int{400, 500} {
		hook := onBody("slow down", func(s *polite.Signal) { s.Throttled = true })
		Play(t, polite.Policy{Inspect: hook}, Script(Status(status, "Retry-After", "20").With("slow down"), OK), func(r *Rig) {
			r.WantStatus(r.Get(Site), 200)
			r.WantBetween("the retry", r.Arrivals()[1], 20*Sec, 21*Sec)
		})
	}
}
