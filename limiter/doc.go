// Package limiter decides when an attempt to one host may start.
//
// A [Gate] joins a token bucket, a semaphore and a pause behind one queue,
// oldest call first. Only the head of the queue looks at them, and it takes
// its slot and its token in one step at the moment that it leaves. Nothing is
// booked ahead, so a call that gives up costs the others nothing, a new pause
// or rate applies to all who wait, and no stall is followed by a flood.
//
// It is the admission that package transport uses, for programs that have no
// HTTP in them. It starts goroutines only to ask a shared store.
package limiter
