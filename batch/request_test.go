package batch_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
)

func bodies(r *Rig) (seen []string) {
	for _, h := range r.Hits() {
		seen = append(seen, h.Method+" "+h.Host+" "+h.Body)
	}
	return seen
}

func TestBodiesArriveWholeAfterWaitsRetriesAndRedirects(t *testing.T) {
	serve := Script(OK, OK, Status(500), Status(307, "Location", "http://a.test/moved"), OK)
	play(t, polite.Policy{Rate: 1}, serve, func(r *Rig) {
		r.Get("http://a.test")
		var open atomic.Int64
		runAll(r, []*http.Request{upload("http://a.test", "once", &open, false)}, oneWorker)
		runAll(r, []*http.Request{upload("http://a.test", "again", &open, true)}, oneWorker)
		want := []string{"PUT a.test once", "PUT a.test again", "PUT a.test again", "PUT a.test again"}
		if got := bodies(r)[1:]; !slices.Equal(got, want) || open.Load() != 0 {
			r.Errorf("the server saw %q, want %q; %d bodies are open", got, want, open.Load())
		}
	})
}

func TestBodyWithoutGetBodyWaitsWithoutAWorker(t *testing.T) {
	Play(t, polite.Policy{Rate: 0.1}, Always(OK), func(r *Rig) {
		var open atomic.Int64
		all := runAll(r, append([]*http.Request{upload(Site, "1", &open, false), upload(Site, "2", &open, false)}, pages(1, "b.test")...), oneWorker)
		wantDoneBy(r, all[2:], 0)
		if got := bodies(r)[2]; got != "PUT site.test 2" || open.Load() != 0 {
			r.Errorf("the server saw %q; %d bodies are open", got, open.Load())
		}
	})
}

func TestRequestThatMayNotBeRepeatedIsSentOnce(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(Status(500)), func(r *Rig) {
		var open atomic.Int64
		for _, out := range run(r, []*http.Request{r.Request(r.Context(), "POST", Site, strings.NewReader("order")), upload(Site, "stream", &open, false)}, oneWorker) {
			r.WantStatus(out.Answer, 500)
		}
		r.WantHits(2)
	})
}

func TestFailedGetBodyIsTheRequestsError(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(OK), func(r *Rig) {
		r.Get(Site)
		req := r.Request(r.Context(), "PUT", Site, strings.NewReader("text"))
		req.GetBody = func() (io.ReadCloser, error) { return nil, io.ErrClosedPipe }
		if out := run(r, []*http.Request{req}, oneWorker)[0]; !errors.Is(out.Err, io.ErrClosedPipe) {
			r.Errorf("got %+v", out)
		}
	})
}

func TestRedirectToABusyHostWaitsWithoutAWorkerAndRepeatsNoHop(t *testing.T) {
	serve := func(h Hit) Reply {
		if h.Host != "busy.test" {
			return Status(303, "Location", "http://busy.test/from/"+h.Host, "Set-Cookie", "seen=1")
		}
		return OK
	}
	play(t, polite.Policy{Rate: 0.1}, serve, func(r *Rig) {
		checks := 0
		r.Client.Jar = polite.Must(cookiejar.New(nil))
		r.Client.CheckRedirect = func(req *http.Request, via []*http.Request) error {
			checks++
			req.Header.Set("Via", via[0].URL.Host)
			return nil
		}
		var list []*http.Request
		for _, host := range names("h%d.test", 4) {
			list = append(list, r.Request(r.Context(), "POST", "http://"+host, strings.NewReader("order")))
			list[len(list)-1].Header.Set("Authorization", "secret")
		}
		all := runAll(r, list, oneWorker)
		r.WantArrivals(0, 0, 0, 0, 0, 10*Sec, 20*Sec, 30*Sec)
		for _, h := range r.Hits()[5:] {
			if h.Method != "GET" || h.Body != "" || h.Path != "/from/"+h.Header.Get("Via") || h.Header.Get("Authorization") != "" {
				r.Errorf("after the redirect, the server saw %+v", h)
			}
		}
		if all[3].final != "http://busy.test/from/h3.test" || checks != 4 || len(r.Client.Jar.Cookies(list[3].URL)) != 1 {
			r.Errorf("got %+v after %d checks, and the cookies %v", all[3], checks, r.Client.Jar.Cookies(list[3].URL))
		}
	})
}

func TestRedirectLoopEndsAsInAnyClient(t *testing.T) {
	play(t, polite.Policy{Rate: 1}, Always(Status(302, "Location", "/again").With("moved")), func(r *Rig) {
		if out := run(r, pages(1, "a.test"), oneWorker)[0]; out.Err == nil || !strings.Contains(out.Err.Error(), "stopped after 10 redirects") {
			r.Errorf("got %+v", out)
		}
		r.WantHits(10)
		r.Client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		if out := run(r, pages(1, "a.test"), oneWorker)[0]; out.Status != 302 || out.Body != "moved" {
			r.Errorf("got %+v", out)
		}
	})
}

func TestWaitThatComesWithARedirectHoldsNoWorker(t *testing.T) {
	play(t, polite.Policy{}, Script(Status(302, "Location", "/later", "Retry-After", "300"), OK), func(r *Rig) {
		runAll(r, pages(2, "a.test"), oneWorker)
		r.WantArrivals(0, 0, 5*time.Minute)
	})
}

func TestRetryCarriesTheCookiesOfTheFailedAttemptOnce(t *testing.T) {
	Play(t, polite.Policy{}, Script(Status(503, "Set-Cookie", "n=1"), Status(503, "Set-Cookie", "n=2"), OK), func(r *Rig) {
		r.Client = polite.Must(polite.Wrap(&http.Client{Transport: r.Server, Jar: polite.Must(cookiejar.New(nil))}, polite.Config{}))
		list := pages(1, "a.test")
		runAll(r, list, oneWorker)
		if got := r.Hits()[2].Header["Cookie"]; !slices.Equal(got, []string{"n=2"}) || len(list[0].Header) != 0 {
			r.Errorf("the retry had the cookies %q, and the caller's request has the headers %v", got, list[0].Header)
		}
	})
}

func TestBatchOverRealConnections(t *testing.T) {
	var hits atomic.Int64
	echo := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case hits.Add(1)%7 == 0:
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path != "/new":
			http.Redirect(w, r, "/new", http.StatusPermanentRedirect)
		default:
			_, _ = w.Write(body)
		}
	}
	OverPipes(t, echo, func(w *Wire) {
		var list []*http.Request
		for range 30 {
			list = append(list, w.Request(http.MethodPut, "/old", strings.NewReader(strings.Repeat("text", 1<<14))))
		}
		var whole atomic.Int64
		w.Must(batch.Run(w.Context(), w.Client(polite.Policy{Rate: 100, Concurrency: 2, Retry: polite.Retry{Attempts: 20}}), slices.Values(list), func(res *batch.Result) error {
			if res.Err != nil {
				return res.Err
			}
			n, err := io.Copy(io.Discard, res.Response.Body)
			whole.Add(n >> 16)
			return err
		}, batch.Options{}))
		if whole.Load() != 30 {
			w.Errorf("%d of 30 bodies came back whole", whole.Load())
		}
	})
}
