package deadline

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// smallUpload is a size that socket buffers take without blocking.
const smallUpload = 32 << 10

// smallReadTime is ample for a base to read a small body.
const smallReadTime = time.Second

// An upload is a request body that shows its timer whose turn it is. While the
// base is in Read the source is at work; between reads the base is writing.
//
// A base may go on reading after it has returned. Once an upload is closed no
// new read reaches the source, so the source can be rewound for a retry.
type upload struct {
	source io.ReadCloser
	timer  *timer

	mu      sync.Mutex
	begun   bool // it has been read from
	reading bool
	closed  bool
	broken  bool          // the source failed, which is no fault of the host
	rested  chan struct{} // if not nil, closed when reading ends
}

// isSmall reports whether req's body is best left unwrapped: net/http sends
// it in one packet with the headers, if it can tell that it is in memory.
func isSmall(req *http.Request) bool {
	_, inMemory := req.Body.(io.WriterTo)
	return inMemory && req.GetBody != nil && 0 < req.ContentLength && req.ContentLength <= smallUpload
}

func (u *upload) Read(p []byte) (int, error) {
	if !u.beginRead() {
		return 0, http.ErrBodyReadAfterClose
	}
	u.timer.uploadMoved(sourcing)
	n, err := u.source.Read(p)
	u.endRead(err)
	if err == nil {
		u.timer.uploadMoved(writing)
	} else {
		u.timer.uploadMoved(awaiting)
	}
	return n, err
}

func (u *upload) beginRead() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.closed {
		u.begun, u.reading = true, true
	}
	return !u.closed
}

func (u *upload) endRead(err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reading = false
	if err != nil && !errors.Is(err, io.EOF) && !u.closed {
		u.broken = true
	}
	if u.rested != nil {
		close(u.rested)
		u.rested = nil
	}
}

func (u *upload) Close() error {
	u.mu.Lock()
	first := !u.closed
	u.closed = true
	u.mu.Unlock()
	if !first || u.source == nil {
		return nil
	}
	u.timer.uploadEnded(u)
	return u.source.Close()
}

// detach closes u, and waits until no read of the source is under way.
func (u *upload) detach(ctx context.Context) error {
	_ = u.Close()
	u.mu.Lock()
	if u.reading && u.rested == nil {
		u.rested = make(chan struct{})
	}
	rested := u.rested
	u.mu.Unlock()
	if rested == nil {
		return nil
	}
	var gaveUp <-chan time.Time
	if u.source == nil { // HTTP/2 never reports the end of a request whose headers it failed to write
		gaveUp = time.After(smallReadTime)
	}
	select {
	case <-rested:
		return nil
	case <-gaveUp:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// isUsed reports whether the base has read from u or closed it.
func (u *upload) isUsed() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.begun || u.closed
}

func (u *upload) isBroken() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.broken
}
