package transport

import (
	"context"
	"net/http/httptrace"
)

// marks is a context with the values that an attempt carries to the base.
// Unlike those of context.WithValue, it can be part of a larger allocation.
type marks struct {
	context.Context
	retrying bool // a Retry layer is above, so that a second one in the base does not multiply the attempts
	trace    *httptrace.ClientTrace
}

type retryingKey struct{}

func (m *marks) Value(key any) any {
	switch {
	case m.retrying && key == retryingKey{}:
		return m
	case m.trace != nil && key == traceKey:
		return m.trace
	}
	return m.Context.Value(key)
}

// set returns parent with the marks.
func (m *marks) set(parent context.Context, retrying bool, trace *httptrace.ClientTrace) context.Context {
	if httptrace.ContextClientTrace(parent) != nil { // only httptrace can join two traces
		parent, trace = httptrace.WithClientTrace(parent, trace), nil
	}
	*m = marks{parent, retrying, trace}
	return m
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
