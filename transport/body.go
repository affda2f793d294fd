package transport

import (
	"errors"
	"io"
	"net/http"

	"github.com/polite/polite/internal/hostname"
)

// wrap makes w the body of resp.
func (w *watch) wrap(c *call, resp *http.Response) {
	conn, writable := resp.Body.(io.Writer)
	upgraded := c.isUpgrade(resp)
	w.mu.Lock()
	w.body, w.attempts = resp.Body, int32(c.attempts)
	if upgraded {
		w.limits = slotOnly
	}
	w.phase, w.since = idle, c.answered.Sub(w.start)
	w.coverLocked()
	w.mu.Unlock()

	resp.Body = w
	if upgraded && writable {
		resp.Body = &tunnel{w, conn}
	}
}

func (w *watch) Read(p []byte) (int, error) {
	if err := w.step(reading, true); err != nil {
		return 0, err
	}
	n, err := w.body.Read(p)
	// A body that a timeout has cancelled may end in a clean EOF, so the timeout wins.
	if timeout := w.step(idle, err == nil); timeout != nil {
		return n, timeout
	}
	if err != nil {
		w.finish()
	}
	return n, err
}

// step enters a phase of reading, if there is more to read, or returns the timeout that has ended it.
func (w *watch) step(p phase, more bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.expired != nil {
		return &Error{Host: hostname.Canonical(w.req.URL.Host), Attempts: int(w.attempts), Err: w.expired}
	}
	if more {
		w.enterLocked(p)
	}
	return nil
}

// Close closes the body before it frees the slot, so that the server never sees one too many.
func (w *watch) Close() error {
	w.mu.Lock()
	body := w.body
	first := body != nil && !w.closed
	w.closed = body != nil
	done := w.done
	w.mu.Unlock()

	if !done {
		defer w.finish()
	}
	if !first {
		return nil
	}
	return body.Close()
}

// A tunnel is the writable body of an upgraded connection.
type tunnel struct {
	io.ReadCloser
	io.Writer
}

// CloseWrite passes on a half-close, which httputil.ReverseProxy looks for.
func (t *tunnel) CloseWrite() error {
	if c, ok := t.Writer.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}
