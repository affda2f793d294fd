// Package polite makes a program a good citizen of the servers it calls.
//
// [NewClient] returns an ordinary [net/http.Client] that, for each host, limits
// the rate and the concurrency, pauses when told to, retries what is safe to
// retry, stops calling a host that is down, and times out what has stalled:
//
//	client, err := polite.NewClient(polite.Config{
//		Default: polite.Policy{Rate: 2, Concurrency: 3},
//	})
//
// The zero [Config] leaves a healthy host alone and turns polite when it pushes
// back. A [Policy] is plain data in which zero inherits and [Off] lifts a limit.
//
// A call is one RoundTrip, so each redirect hop is one; an attempt is one
// request to the base transport. A call that has a response returns it as the
// server sent it. One that would wait in vain fails at once with an [*Error],
// whose RetryAt says when to come back.
//
// The client keeps no goroutine of its own and runs inside [testing/synctest].
// It reuses its timers, so a client that was used in a bubble must not be used outside it.
package polite
