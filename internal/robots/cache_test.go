package robots_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/robots"
)

var origin = robots.Origin{Scheme: "https", Host: "a.test", Agent: agent}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// serving answers with status, a Retry-After of an hour and a Crawl-delay of 5 seconds.
func serving(status int) robots.Source {
	return robots.Source{MaxWait: 10 * time.Minute, Via: roundTripper(func(*http.Request) (*http.Response, error) {
		body := io.NopCloser(strings.NewReader(all + "Crawl-delay: 5"))
		return &http.Response{StatusCode: status, Header: http.Header{"Retry-After": {"3600"}}, Body: body}, nil
	})}
}

func fetch(t *testing.T, c *robots.Cache, src robots.Source) *robots.File {
	t.Helper()
	file, err := c.Fetch(t.Context(), origin, src)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestFetchIsSharedAndOutlivesTheCallerThatStartedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			c    robots.Cache
			wg   sync.WaitGroup
			hits int
		)
		src := robots.Source{Via: roundTripper(func(req *http.Request) (*http.Response, error) {
			hits++
			if !robots.IsFetch(req.Context()) || req.URL.Path != robots.Path || req.UserAgent() != agent {
				t.Errorf("sent %+v", req)
			}
			time.Sleep(time.Minute)
			return serving(200).Via.RoundTrip(req)
		})}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wg.Go(func() {
			if _, err := c.Fetch(ctx, origin, src); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the impatient caller got %v", err)
			}
		})
		synctest.Wait()
		file := fetch(t, &c, src)
		wg.Wait()
		if hits != 1 || c.Fresh(origin, time.Now()) != file || c.Delay(time.Now()) != 5*time.Second {
			t.Errorf("%d fetches gave %+v", hits, file)
		}
	})
}

func TestLastGoodRulesOutlastAFailedFetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c robots.Cache
		good := fetch(t, &c, serving(200))
		time.Sleep(robots.Life)
		if c.Fresh(origin, time.Now()) != nil || !c.Holds(time.Now()) {
			t.Error("an expired file should be held, but not fresh")
		}
		file := fetch(t, &c, serving(503))
		if file.Rules != good.Rules || file.Problem != nil || time.Until(file.Expires) != 10*time.Minute {
			t.Errorf("got %+v", file)
		}
		if c.Holds(time.Now().Add(2 * robots.Life)) {
			t.Error("the copy is held for ever")
		}
	})
}

func TestFailureIsKeptUntilForgottenButARefusalIsNot(t *testing.T) {
	var c robots.Cache
	if file := fetch(t, &c, serving(503)); file.Problem == nil || c.Fresh(origin, time.Now()) != file {
		t.Errorf("got %+v", file)
	}
	c.ForgetFailures()
	paused := errors.New("paused")
	_, err := c.Fetch(t.Context(), origin, robots.Source{
		Via:     roundTripper(func(*http.Request) (*http.Response, error) { return nil, paused }),
		Refused: func(err error) bool { return errors.Is(err, paused) },
	})
	if !errors.Is(err, paused) || c.Holds(time.Now()) {
		t.Errorf("got %v, and holds a file: %v", err, c.Holds(time.Now()))
	}
}

func TestPanicOfAFetchReachesItsCaller(t *testing.T) {
	defer func() {
		if got := recover(); got != "boom" {
			t.Errorf("recovered %v", got)
		}
	}()
	fetch(t, new(robots.Cache), robots.Source{Via: roundTripper(func(*http.Request) (*http.Response, error) { panic("boom") })})
}
