package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
)

// A result is one line of output.
type result struct {
	Line        int       `json:"line"`
	URL         string    `json:"url"`
	FinalURL    string    `json:"final_url,omitzero"` // after any redirects
	Status      int       `json:"status,omitzero"`
	Type        string    `json:"type,omitzero"`
	Bytes       int64     `json:"bytes,omitzero"`
	Seconds     float64   `json:"seconds,omitzero"` // from the last request to the end of its body
	File        string    `json:"file,omitzero"`
	Disallowed  bool      `json:"disallowed,omitzero"` // by robots.txt
	Error       string    `json:"error,omitzero"`
	RetryAt     time.Time `json:"retry_at,omitzero"` // when the host may be called again
	Requeues    int       `json:"requeues,omitzero"`
	Interrupted bool      `json:"interrupted,omitzero"`

	sent time.Time // the last request
}

type resultKey struct{}

func resultOf(ctx context.Context) *result {
	r, _ := ctx.Value(resultKey{}).(*result)
	return r
}

func shown(u url.URL) string {
	if u.User != nil {
		u.User = url.User("xxxxx") // a name alone is often a token
	}
	return u.String()
}

// noteEvent gives a result what only the client knows.
func noteEvent(ctx context.Context, e polite.Event) {
	switch r := resultOf(ctx); {
	case r == nil:
	case e.Kind == polite.EventAttempt:
		r.sent, r.RetryAt = time.Now().Add(-e.Elapsed), time.Time{}
	case e.Kind == polite.EventPause && e.Status >= http.StatusBadRequest:
		r.RetryAt = time.Now().Add(e.Wait)
	}
}

// read fills in r, and saves a good body in dir if that is set. An error from it stops the crawl.
func (r *result) read(call *batch.Result, dir string) error {
	r.Requeues = call.Requeues
	resp, err := call.Response, call.Err
	if err == nil {
		r.Status, r.FinalURL = resp.StatusCode, shown(*resp.Request.URL)
		r.Type, _, _ = mime.ParseMediaType(resp.Header.Get("Content-Type"))
		if dir != "" && r.Status < http.StatusMultipleChoices {
			err = r.save(resp.Body, dir, call.Request.URL)
		} else {
			r.Bytes, err = io.Copy(io.Discard, resp.Body) // your crawler reads the page here
		}
		r.Seconds = float64(time.Since(r.sent).Microseconds()) / 1e6
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk {
		return fmt.Errorf("saving a body: %w; give -out a folder with room that you can write to", err)
	}
	if err != nil && call.Request.Context().Err() != nil {
		r.Error, r.Interrupted = "interrupted", true
	} else if err != nil {
		r.fail(err)
	}
	return nil
}

func (r *result) fail(err error) {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // the wrapper only adds the URL, user name included
	}
	switch refusal, ok := errors.AsType[*polite.Error](err); {
	case ok && !refusal.RetryAt.IsZero():
		r.RetryAt, r.Error = refusal.RetryAt, err.Error()+"; raise -patience to have the crawl wait"
	case errors.Is(err, polite.ErrDisallowed): // without a RetryAt it is the site's own word, not an unreachable robots.txt
		r.Disallowed = true
	default:
		r.Error = err.Error()
	}
}

// save writes a body under a hash of its URL. Only a whole one gets that name.
func (r *result) save(body io.Reader, dir string, u *url.URL) error {
	name := filepath.Join(dir, fmt.Sprintf("%.12x", sha256.Sum256([]byte(u.String()))))
	if ext := "." + path.Base(r.Type); mime.TypeByExtension(ext) != "" {
		name += ext
	}
	file, err := os.Create(name + "." + rand.Text()[:8] + ".part") // a run alongside may be saving the same URL
	if err != nil {
		return err
	}
	r.Bytes, err = io.Copy(file, body)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	r.File = name
	return nil
}
