package transport

import (
	"errors"
	"io"
	"net/http"
	"time"
)

// wrap makes w the body of resp.
func (w *watch) wrap(resp *http.Response) {
	conn, writable := resp.Body.(io.Writer)
	upgraded := w.call.isUpgrade(resp)
	w.mu.Lock()
	w.body = resp.Body
	if upgraded {
		clear(w.limits[:])
	}
	w.enterLocked(idle)
	w.mu.Unlock()

	resp.Body = w
	if upgraded && writable {
		resp.Body = &tunnel{w, conn}
	}
}

func (w *watch) Read(p []byte) (int, error) {
	if err := w.step(reading); err != nil {
		return 0, err
	}
	n, err := w.body.Read(p)
	// A body that a timeout has cancelled may end in a clean EOF, so the timeout wins.
	if timeout := w.step(idle); timeout != nil {
		return n, timeout
	}
	if err != nil {
		w.finish()
	}
	return n, err
}

// step enters a phase of reading, or returns the timeout that has ended it.
func (w *watch) step(p phase) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.expired != nil {
		return w.call.fail(w.expired, time.Time{})
	}
	w.enterLocked(p)
	return nil
}

// Close closes the body before it frees the slot, so that the server never sees one too many.
func (w *watch) Close() error {
	w.mu.Lock()
	body := w.body
	first := body != nil && !w.closed
	w.closed = body != nil
	w.mu.Unlock()

	defer w.finish()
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
