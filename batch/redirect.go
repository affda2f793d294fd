package batch

import (
	"errors"
	"net/http"
	"net/url"
)

// A hop is a redirect that a job has been given.
//
// If the next request must wait, the job's next turn starts from the first request again, and is answered from
// its hops. So nothing is sent twice, and http.Client stays in charge of methods, bodies and credentials.
type hop struct {
	resp http.Response // without its body
	next *http.Request // as CheckRedirect left it; nil until that has agreed
}

// remember keeps resp if the client may follow it.
func (v *visit) remember(resp *http.Response) {
	if resp.StatusCode/100 == 3 && resp.Header.Get("Location") != "" {
		h := hop{resp: *resp}
		h.resp.Body, h.resp.Request = http.NoBody, nil
		v.job.hops, v.job.requeued = append(v.job.hops, h), false
		v.replayed++
	}
}

// replay returns the response that req got in an earlier turn, or nil.
func (v *visit) replay(req *http.Request) *http.Response {
	if v.replayed == len(v.job.hops) {
		return nil
	}
	closeBody(req.Body)
	resp := v.job.hops[v.replayed].resp
	resp.Request = req
	v.replayed++
	return &resp
}

// maxRedirects is http.Client's own limit.
const maxRedirects = 10

// checkRedirect asks the client's CheckRedirect once for each hop, however often that is replayed.
func (v *visit) checkRedirect(req *http.Request, via []*http.Request) error {
	h := &v.job.hops[len(via)-1]
	if was := h.next; was != nil {
		req.Method, req.URL, req.Host, req.Header = was.Method, was.URL, was.Host, was.Header.Clone()
		return nil
	}
	if check := v.run.client.CheckRedirect; check != nil {
		if err := check(req, via); err != nil {
			return err
		}
	} else if len(via) >= maxRedirects {
		return errors.New("stopped after 10 redirects")
	}
	h.next = &http.Request{Method: req.Method, URL: req.URL, Host: req.Host, Header: req.Header.Clone()}
	return nil
}

// A quietJar does not take the cookies of a replayed hop, which may be out of date by now.
type quietJar struct {
	http.CookieJar
	visit *visit
}

func (j quietJar) SetCookies(u *url.URL, cookies []*http.Cookie) {
	if j.visit.sent {
		j.CookieJar.SetCookies(u, cookies)
	}
}
