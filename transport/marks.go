package transport

import (
	"context"
	"net/http/httptrace"
)

// marks are the context values that an attempt carries to the base.
type marks struct {
	retrying bool
	trace    *httptrace.ClientTrace
}

// retryingKey marks the context beneath a Retry layer, so that a second one down there does not multiply the attempts.
type retryingKey struct{}

// set adds trace to any that parent has.
func (m *marks) set(parent context.Context, retrying bool, trace *httptrace.ClientTrace) {
	if httptrace.ContextClientTrace(parent) != nil {
		trace = httptrace.ContextClientTrace(httptrace.WithClientTrace(parent, trace))
	}
	*m = marks{retrying, trace}
}

// value returns the mark for a context key, or nil.
func (m *marks) value(key any) any {
	switch {
	case m.retrying && key == retryingKey{}:
		return true
	case m.trace != nil && key == traceKey:
		return m.trace
	}
	return nil
}

// traceKey is the key that httptrace asks a context for, and does not export.
var traceKey = func() any {
	var asked lastKey
	httptrace.ContextClientTrace(&asked)
	return asked.key
}()

// A lastKey is a context that notes what it is asked for.
type lastKey struct {
	context.Context
	key any
}

func (l *lastKey) Value(key any) any {
	l.key = key
	return nil
}
