package batch

import (
	"errors"
	"io"
	"sync"
)

// A keptBody is a request body that cannot be had again. It stays open through a turn that ends in a hold.
type keptBody struct {
	io.ReadCloser

	mu     sync.Mutex
	held   bool // nobody has read it, and the turn is not over
	closed bool // Close was put off
}

func (b *keptBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	closed := b.closed
	b.held = b.held && closed
	b.mu.Unlock()
	if closed {
		return 0, errors.New("batch: read of a closed request body")
	}
	return b.ReadCloser.Read(p)
}

func (b *keptBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed = b.held; b.held {
		return nil
	}
	return b.ReadCloser.Close()
}

// settle ends the turn. Unless the body is to be kept, it is left to the transport, and settle returns true.
func (b *keptBody) settle(keep bool) (gone bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if keep {
		return false
	}
	if b.held = false; b.closed {
		closeBody(b.ReadCloser)
	}
	return true
}
