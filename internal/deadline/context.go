package deadline

import (
	"context"
	"net/http/httptrace"
)

// An attemptContext carries an attempt's values to the base. Unlike those of
// context.WithValue, it can be part of a larger allocation.
type attemptContext struct {
	context.Context
	tracer   tracer
	retrying bool
}

type (
	retryingKey struct{}
	tracerKey   struct{}
)

// No hook tells a wait for the connection pool from a dial, but net/http's use of
// the context does, whatever the dialer. It asks for Done before it wants a
// connection, and then asks for nothing until it starts to dial.

func (c *attemptContext) Done() <-chan struct{} {
	if !c.tracer.mayPool.Load() {
		c.tracer.mayPool.Store(true)
	}
	return c.Context.Done()
}

func (c *attemptContext) Value(key any) any {
	c.tracer.dialing()
	switch {
	case key == traceKey:
		return c.tracer.hooks(c.Context)
	case key == tracerKey{}:
		return &c.tracer
	case key == retryingKey{} && c.retrying:
		return c
	}
	return c.Context.Value(key)
}

// RetriedAbove reports whether ctx is that of an attempt whose failure will be retried.
func RetriedAbove(ctx context.Context) bool { return ctx.Value(retryingKey{}) != nil }

// traceKey is the key that httptrace asks a context for, and does not export.
var traceKey = func() any {
	var asked keyRecorder
	httptrace.ContextClientTrace(&asked)
	return asked.key
}()

// A keyRecorder is a context that notes what it is asked for.
type keyRecorder struct {
	context.Context
	key any
}

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return nil
}
