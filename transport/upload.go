package transport

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// smallUpload is a size that socket buffers take without blocking.
const smallUpload = 32 << 10

// An upload is a request body that shows its watch whose turn it is. While the
// base is in Read the source is at work; between reads the base is writing.
type upload struct {
	source io.ReadCloser
	watch  *watch
	broken atomic.Bool // the source failed, which is no fault of the host
	closed atomic.Bool
}

// watchUpload returns the body to send in place of body.
func (w *watch) watchUpload(body io.ReadCloser) io.ReadCloser {
	if body == nil || body == http.NoBody {
		return body
	}
	// net/http sends a small body in one packet with the headers, if it can tell that it is in memory.
	req := w.req
	if _, inMemory := body.(io.WriterTo); inMemory && req.GetBody != nil && 0 < req.ContentLength && req.ContentLength <= smallUpload {
		return body
	}
	u := &upload{source: body, watch: w}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.upload, w.uploading = u, true
	return u
}

// watchRewinds returns a GetBody whose bodies are watched too, since the base
// calls it to start again on a fresh connection.
func (w *watch) watchRewinds(getBody func() (io.ReadCloser, error)) func() (io.ReadCloser, error) {
	if getBody == nil || w.upload == nil {
		return getBody
	}
	return func() (io.ReadCloser, error) {
		body, err := getBody()
		if err != nil {
			return nil, err
		}
		return w.watchUpload(body), nil
	}
}

func (u *upload) Read(p []byte) (int, error) {
	u.watch.sending(sourcing, u)
	n, err := u.source.Read(p)
	if err == nil {
		u.watch.sending(writing, u)
		return n, nil
	}
	if !errors.Is(err, io.EOF) && !u.closed.Load() {
		u.broken.Store(true)
	}
	u.watch.sending(awaiting, u)
	return n, err
}

func (u *upload) Close() error {
	if u.closed.Swap(true) {
		return nil
	}
	u.watch.mu.Lock()
	if w := u.watch; w.upload == u && w.body == nil {
		if w.uploading = false; w.phase == writing {
			w.enterLocked(awaiting)
		}
	}
	u.watch.mu.Unlock()
	return u.source.Close()
}

// sending enters a phase of the upload, unless the response has come already.
func (w *watch) sending(p phase, u *upload) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.body != nil {
		return
	}
	w.upload, w.uploading = u, p != awaiting
	// HTTP/2 reads to the end before it writes the last piece. A base that traces will say when that is out.
	if p == awaiting && w.connected {
		p = writing
	}
	w.enterLocked(p)
}

func (w *watch) wroteRequest(httptrace.WroteRequestInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.phase == writing && !w.uploading {
		w.enterLocked(awaiting)
	}
}

func (w *watch) getConn(string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.traced = true; w.body == nil {
		w.enterLocked(connecting)
	}
}

func (w *watch) gotConn(httptrace.GotConnInfo) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connected = true
	switch {
	case w.body != nil:
	case w.uploading:
		w.enterLocked(writing)
	default:
		w.enterLocked(awaiting)
	}
}

// connection reports whether the base told of wanting a connection, and of getting one.
func (w *watch) connection() (traced, connected bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.traced, w.connected
}
