package polite_test

import (
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

type countedBody struct {
	io.Reader
	closes *int
}

func (b countedBody) Close() error {
	*b.closes++
	return nil
}

func TestRequestIsUnchangedAndEveryBodyIsClosedOnce(t *testing.T) {
	h := Script(Status(500), OK, Status(500, "Retry-After", "5"), Status(429, "Retry-After", "600"))
	Play(t, polite.Policy{UserAgent: "bot/1"}, h, func(r *Rig) {
		send := func(ctx context.Context) {
			var opens, closes int
			req := r.Request(ctx, "PUT", Site, nil)
			req.GetBody = func() (io.ReadCloser, error) {
				opens++
				return countedBody{strings.NewReader("x"), &closes}, nil
			}
			req.Body, _ = req.GetBody()
			body := req.Body
			resp, err := r.Transport.RoundTrip(req)
			if opens != closes || req.Body != body || len(req.Header) != 0 || err == nil && resp.Request != req {
				r.Errorf("%d bodies opened, %d closed; request %+v", opens, closes, req)
			}
		}
		send(r.Context())    // retried
		go send(r.Context()) // its retry is refused
		synctest.Wait()
		r.Get(Site)
		time.Sleep(time.Minute)
		send(r.Context()) // refused
		send(polite.WithOverride(r.Context(), polite.Override{Attempts: -5}))
		r.WantHits(4)
	})
}

func TestUserAgentIsSetOnlyWhereThereIsNone(t *testing.T) {
	Play(t, polite.Policy{UserAgent: "bot/1"}, Always(OK), func(r *Rig) {
		r.Get(Site)
		req := r.Request(r.Context(), "GET", Site, nil)
		req.Header.Set("User-Agent", "mine")
		r.Do(req)
		if hits := r.Hits(); hits[0].Header.Get("User-Agent") != "bot/1" || hits[1].Header.Get("User-Agent") != "mine" {
			r.Fatalf("the server saw %+v", hits)
		}
	})
}

func TestBaseErrorsComeBackUnwrapped(t *testing.T) {
	Play(t, polite.Policy{}, Always(Reply{Err: ErrReset}), func(r *Rig) {
		if _, err := r.Transport.RoundTrip(r.Request(r.Context(), "GET", Site, nil)); err != ErrReset { //nolint:errorlint // identity is the point
			r.Fatalf("got %#v", err)
		}
	})
}

func TestPanicLeaksNoSlotOrProbe(t *testing.T) {
	for _, where := range []string{"base", "Check", "OnEvent"} {
		synctest.Test(t, func(t *testing.T) {
			var armed bool
			trap := func(here string) {
				if armed && here == where {
					panic(here)
				}
			}
			code := 500
			base := BaseFunc(func(*http.Request) (*http.Response, error) {
				trap("base")
				return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader("x"))}, nil
			})
			cfg := polite.Config{OnEvent: func(context.Context, polite.Event) { trap("OnEvent") }}
			cfg.Default = polite.Policy{Concurrency: 1, Breaker: polite.Breaker{Failures: 1}}
			cfg.Default.Retry.Check = func(context.Context, *http.Response, error) (bool, error) {
				trap("Check")
				return false, nil
			}
			r := &Rig{T: t, Client: polite.Must(polite.NewTransport(base, cfg)).Client()}
			r.Get(Site) // opens the breaker
			code, armed = 200, true
			func() {
				defer func() { armed = recover() != where }()
				r.Get(Site)
			}()
			a := r.Get(Site)
			r.WantStatus(a, 200)
			r.WantBetween("the call after a panic in "+where+" took", a.Elapsed, 0, 0)
		})
	}
}

func TestWrapCopiesTheClient(t *testing.T) {
	base := &http.Transport{}
	original := &http.Client{Transport: base, Jar: polite.Must(cookiejar.New(nil)), Timeout: Sec}
	original.CheckRedirect = func(*http.Request, []*http.Request) error { return nil }
	c := polite.Must(polite.Wrap(original, polite.Config{}))
	transport, isPolite := c.Transport.(*polite.Transport)
	if !isPolite || transport.Unwrap() != base || original.Transport != base || c.Jar != original.Jar || c.Timeout != Sec || c.CheckRedirect == nil {
		t.Fatalf("got %+v", c)
	}
}

func TestRootImportsOnlyItsStatedDependencies(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	got := slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
	want := []string{
		"github.com/dunglas/httpsfv",
		"github.com/hashicorp/go-cleanhttp", // by way of go-retryablehttp
		"github.com/hashicorp/go-retryablehttp",
		"github.com/polite/polite",
		"github.com/sony/gobreaker/v2",
		"golang.org/x/net",
		"golang.org/x/text", // by way of x/net/idna
		"golang.org/x/time",
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the root package depends on\n%v, want\n%v", got, want)
	}
}
