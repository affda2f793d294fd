package transport

import (
	"context"
	"sync"
	"sync/atomic"
)

// A leash is the context that a watch hands down. It does what
// context.WithCancelCause and context.WithValue would, in a fifth less time for
// the whole call, because it is part of the watch's allocation and shares the watch's
// one tie to the parent. For that the watch must call Err when the parent ends.
type leash struct {
	context.Context // the parent
	marks           marks

	ended atomic.Pointer[context.Context] // once l has ended, a context with its Err and Cause

	mu       sync.Mutex
	done     chan struct{} // made on demand
	child    func()        // of the one AfterFunc at a time that needs no goroutine
	children int           // that there have been
}

func (l *leash) Value(key any) any {
	if mark := l.marks.value(key); mark != nil {
		return mark
	}
	if ended := l.ended.Load(); ended != nil && ended != &released {
		return (*ended).Value(key) // which is how context.Cause finds the cause
	}
	return l.Context.Value(key)
}

func (l *leash) Err() error {
	if l.ended.Load() == nil {
		if l.Context.Err() == nil {
			return nil
		}
		l.end(&l.Context)
	}
	return (*l.ended.Load()).Err()
}

func (l *leash) Done() <-chan struct{} {
	_ = l.Err()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.done == nil {
		if l.done = make(chan struct{}); l.ended.Load() != nil {
			close(l.done)
		}
	}
	return l.done
}

// AfterFunc is how package context ties a child to l, as net/http does for each request.
func (l *leash) AfterFunc(f func()) (stop func() bool) {
	l.mu.Lock()
	if l.child != nil || l.ended.Load() != nil {
		l.mu.Unlock()
		return context.AfterFunc(struct{ context.Context }{l}, f) // the struct hides this method
	}
	defer l.mu.Unlock()
	l.children++
	l.child = f
	n := l.children
	return func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		waiting := l.children == n && l.child != nil
		if waiting {
			l.child = nil
		}
		return waiting
	}
}

// cut ends l for a cause.
func (l *leash) cut(cause error) {
	ctx, cancel := context.WithCancelCause(l.Context)
	cancel(cause)
	l.end(&ctx)
}

// release ends l because its work is done.
func (l *leash) release() { l.end(&released) }

var released = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (l *leash) end(as *context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ended.CompareAndSwap(nil, as) {
		return
	}
	if l.done != nil {
		close(l.done)
	}
	if l.child != nil {
		go l.child()
		l.child = nil
	}
}
