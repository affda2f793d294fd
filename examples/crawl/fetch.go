package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/polite/polite"
)

// A result is one line of output.
type result struct {
	Line        int       `json:"line"`
	URL         string    `json:"url"`
	Status      int       `json:"status,omitzero"` // of the last response, if any came
	Bytes       int64     `json:"bytes,omitzero"`
	Disallowed  bool      `json:"disallowed,omitzero"` // by robots.txt
	Error       string    `json:"error,omitzero"`
	RetryAt     time.Time `json:"retry_at,omitzero"` // when the host may be called again
	Requeues    int       `json:"requeues,omitzero"`
	Interrupted bool      `json:"interrupted,omitzero"`

	again bool // the answer was "not now"
}

func (r *result) ok() bool { return r.Error == "" && r.Status < http.StatusBadRequest }

// answered reports whether the host did its job, if only with a 404.
func (r *result) answered() bool {
	return r.Error == "" && !r.again && !r.Disallowed && r.Status < http.StatusInternalServerError
}

func (r *result) interrupt() { r.Error, r.Interrupted, r.again = "interrupted", true, false }

// result returns the line to print for j.
func (j *job) result() result {
	shown := *j.url
	if shown.User != nil {
		shown.User = url.User("xxxxx") // a name alone is often a token
	}
	r := j.last
	r.Line, r.URL, r.Requeues = j.line, shown.String(), j.requeues
	return r
}

// fetch makes one call for u. last is the result of the call before, if any.
func fetch(ctx context.Context, client *http.Client, u *url.URL, last result) result {
	if last.Status != 0 {
		// The server has turned this URL away before, so spare it another
		// full round of retries.
		ctx = polite.WithOverride(ctx, polite.Override{Attempts: 1})
	}
	r := result{Status: last.Status}
	resp, err := get(ctx, client, u.String())
	if err == nil {
		// A throttle carries no RetryAt. If it paused the host for long, the
		// next call brings one without touching the server.
		r.Status, r.again = resp.StatusCode, throttled(resp)
		r.Bytes, err = io.Copy(io.Discard, resp.Body) // your crawler reads the page here
		_ = resp.Body.Close()
	}
	if err == nil {
		return r
	}
	if ctx.Err() != nil {
		r.interrupt()
		return r
	}
	if refusal, ok := errors.AsType[*polite.Error](err); ok && !refusal.RetryAt.IsZero() {
		r.RetryAt, r.again = refusal.RetryAt, true
	} else if errors.Is(err, polite.ErrDisallowed) {
		// Without a RetryAt it is the site's own word, not an unreachable robots.txt.
		return result{Disallowed: true}
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // the wrapper only adds the URL, user name included
	}
	r.Error = err.Error()
	return r
}

func get(ctx context.Context, client *http.Client, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return client.Do(req)
}

func throttled(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusTooManyRequests:
		return true
	case http.StatusServiceUnavailable, http.StatusForbidden:
		return resp.Header.Get("Retry-After") != ""
	}
	return false
}
