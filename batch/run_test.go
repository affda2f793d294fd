package batch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
)

// A countedBody is a request body that counts among the open ones until it is closed.
type countedBody struct {
	io.Reader
	open   *atomic.Int64
	closed atomic.Bool
}

func (b *countedBody) Close() error {
	if !b.closed.Swap(true) {
		b.open.Add(-1)
	}
	return nil
}

// upload returns a PUT whose bodies count in open, with or without a GetBody.
func upload(url, text string, open *atomic.Int64, again bool) *http.Request {
	body := func() (io.ReadCloser, error) {
		open.Add(1)
		return &countedBody{Reader: strings.NewReader(text), open: open}, nil
	}
	req := polite.Must(http.NewRequest(http.MethodPut, url, polite.Must(body())))
	if again {
		req.GetBody = body
	}
	return req
}

// The bubble fails each of these if a goroutine is left.
func TestRunThatStopsLeavesNothingBehind(t *testing.T) {
	errFull := errors.New("the disk is full")
	serve := func(h Hit) Reply {
		switch h.Host {
		case "h0.test":
			return OK.After(50 * Sec)
		case "h1.test":
			return Status(429, "Retry-After", "60").With("not now")
		case "h2.test":
			return Status(500).With("sorry")
		case "h3.test":
			return Status(307, "Location", "http://h1.test/").With("moved")
		}
		return OK.After(RTT).With("page")
	}
	for name, c := range map[string]struct {
		stop func(cancel func()) error
		want string
	}{
		"a cancellation": {func(cancel func()) error { cancel(); return nil }, "context canceled"},
		"an error":       {func(func()) error { return errFull }, "the disk is full"},
		"a panic":        {func(func()) error { panic("oops") }, "panic: oops"},
		"a Goexit":       {func(func()) error { runtime.Goexit(); return nil }, "return an error instead"},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, polite.Policy{Rate: 1}, serve, func(r *Rig) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				var open, handled, handling atomic.Int64
				listEnded := false
				endless := func(yield func(*http.Request) bool) {
					for n := 0; yield(upload(fmt.Sprintf("http://h%d.test/", n%7), "text", &open, n%50 != 0)); n++ {
					}
					listEnded = true
				}
				err := func() (err error) {
					defer func() {
						if p := recover(); p != nil {
							err = fmt.Errorf("panic: %v", p)
						}
					}()
					return batch.Run(ctx, r.Client, endless, func(res *batch.Result) error {
						handling.Add(1)
						defer handling.Add(-1)
						res.Add(upload("http://h6.test/", "more", &open, true))
						if handled.Add(1) == 10 {
							return c.stop(cancel)
						}
						time.Sleep(100 * Ms)
						return nil
					}, batch.Options{Lookahead: 200})
				}()
				if err == nil || !strings.Contains(err.Error(), c.want) {
					r.Errorf("got %v, want %q", err, c.want)
				}
				r.WantBetween("the run", r.Now(), Sec, 5*Sec)
				responses, _ := r.Open()
				if inFlight := r.Transport.Stats().Total.InFlight; responses != 0 || inFlight != 0 || open.Load() != 0 || handling.Load() != 0 || !listEnded {
					r.Errorf("left: %d responses, %d slots, %d request bodies, %d handlers; list ended: %v", responses, inFlight, open.Load(), handling.Load(), listEnded)
				}
			})
		})
	}
}

func TestPanicAnywhereGoesOnInTheCaller(t *testing.T) {
	for name, start := range map[string]func(*Rig) iter.Seq[*http.Request]{
		"the list": func(*Rig) iter.Seq[*http.Request] {
			return func(yield func(*http.Request) bool) {
				yield(pages(1, "a.test")[0])
				panic("oops")
			}
		},
		"the client": func(r *Rig) iter.Seq[*http.Request] {
			r.Client.Transport = BaseFunc(func(*http.Request) (*http.Response, error) { panic("oops") })
			return slices.Values(pages(5, "a.test"))
		},
		"the policy": func(r *Rig) iter.Seq[*http.Request] {
			r.Update(polite.Policy{Key: func(*http.Request) string { panic("oops") }}, nil)
			return slices.Values(pages(5, "a.test"))
		},
	} {
		Play(t, polite.Policy{}, Always(OK.After(Sec)), func(r *Rig) {
			defer func() {
				if p := recover(); p != "oops" {
					r.Errorf("%s: recovered %v", name, p)
				}
			}()
			_ = batch.Run(r.Context(), r.Client, start(r), ignore, batch.Options{})
		})
	}
}

func TestListThatBlocksDelaysNeitherItsRequestsNorTheEnd(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		ctx, cancel := context.WithTimeout(r.Context(), 10*Sec)
		defer cancel()
		var open atomic.Int64
		slow := func(yield func(*http.Request) bool) {
			for yield(upload(Site, "one", &open, true)) && yield(upload(Site, "two", &open, true)) {
				time.Sleep(time.Minute)
			}
		}
		if err := batch.Run(ctx, r.Client, slow, ignore, batch.Options{}); !errors.Is(err, context.DeadlineExceeded) {
			r.Errorf("got %v", err)
		}
		r.WantBetween("the run", r.Now(), 10*Sec, 10100*Ms)
		time.Sleep(time.Hour)
		if r.WantArrivals(0, Sec); open.Load() != 0 {
			r.Errorf("the body of the request that came too late is open")
		}
	})
}

func TestListIsReadNoFurtherThanLookahead(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(OK.After(RTT)), func(r *Rig) {
		var taken, done atomic.Int64
		list := func(yield func(*http.Request) bool) {
			for _, req := range pages(30, "a.test") {
				if taken.Add(1); !yield(req) {
					return
				}
			}
		}
		_ = batch.Run(r.Context(), r.Client, list, func(*batch.Result) error {
			if want := min(done.Add(1)+6, 30); taken.Load() != want {
				r.Errorf("%d requests are taken, want %d", taken.Load(), want)
			}
			return nil
		}, batch.Options{Lookahead: 7})
		r.WantHits(30)
	})
}

func TestAddNeverBlocksAndKeepsTheRunGoing(t *testing.T) {
	play(t, polite.Policy{Rate: 100}, Always(OK), func(r *Rig) {
		err := batch.Run(r.Context(), r.Client, slices.Values(pages(2, "a.test")), func(res *batch.Result) error {
			for i := 0; i < 10 && strings.Count(res.Request.URL.Path, "/") < 3; i++ {
				res.Add(get(res.Response.Request.Context(), fmt.Sprint(res.Request.URL, "/", i)))
			}
			return nil
		}, batch.Options{Workers: 1, Lookahead: 1})
		if distinct := len(slices.Compact(slices.Sorted(slices.Values(r.Paths())))); err != nil || distinct != 222 {
			r.Errorf("got %v after %d pages, want 222", err, distinct)
		}
		r.WantHits(222)
	})
}

func TestHandlersRunSideBySideAndCountAsWorkers(t *testing.T) {
	play(t, polite.Policy{}, Always(OK.With("page")), func(r *Rig) {
		_ = batch.Run(r.Context(), r.Client, slices.Values(pages(5, "a.test")), func(*batch.Result) error {
			time.Sleep(Sec)
			return nil
		}, batch.Options{Workers: 2})
		r.WantArrivals(0, 0, Sec, Sec, 2*Sec)
	})
}

func TestUnusableArgumentsNameTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		none := slices.Values([]*http.Request{})
		for want, err := range map[string]error{
			"Options.Workers is -2": batch.Run(t.Context(), nil, none, ignore, batch.Options{Workers: -2}),
			"as in 5 * time.Second": batch.Run(t.Context(), nil, none, ignore, batch.Options{Patience: 5}),
			"handle is nil":         batch.Run(t.Context(), nil, none, nil, batch.Options{}),
			"from http.NewRequest":  batch.Run(t.Context(), nil, slices.Values([]*http.Request{nil}), ignore, batch.Options{}),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if err := batch.Run(t.Context(), nil, none, ignore, batch.Options{}); err != nil {
			t.Errorf("an empty list gave %v", err)
		}
	})
}

func TestOffLiftsEachBound(t *testing.T) {
	play(t, polite.Policy{}, pausedFor("3000"), func(r *Rig) {
		runAll(r, pages(3, "paused.test", "fine.test"), batch.Options{Workers: polite.Off, Lookahead: polite.Off, Patience: polite.Off})
	})
}

func TestRequestWithoutAURLFailsAlone(t *testing.T) {
	play(t, polite.Policy{}, Always(OK), func(r *Rig) {
		all := run(r, append(pages(1, "a.test"), &http.Request{}), oneWorker)
		if r.WantStatus(all[0].Answer, 200); all[1].Err == nil {
			r.Errorf("got %+v, want an error", all[1])
		}
	})
}
