// Package soak holds a long test of one client against many hosts that misbehave:
//
//	POLITE_LONG=1 go test -race -v ./soak -length 2m
//
// A starved machine can put any delay between a request's turn and its arrival,
// and between a cancellation and the server's noticing. So no check has a margin
// of time. Each allows instead for the requests that can be on their way, which
// all hold a slot:
//
//   - Concurrency, at the server: the requests being served that the client has
//     not given up are within the limit, or one in force since the youngest was ready.
//   - Rate: in any span T at most Burst + Rate*T requests, plus the most slots that
//     a host can have, leave the client; so too for those that arrive and are not given up.
//   - Retry-After, at the server: from the client's report of a 429 to the end of
//     its wait, only requests that could have had another slot already arrive.
//   - A POST is applied at most once, and once if its call ends in a 200.
//   - A body that ends without an error or a cancellation is whole and is the call's
//     own, and no timeout comes before its time.
//   - Afterwards no slot, waiter, connection or goroutine is left, and the heap
//     is within 1 MiB of its size after a warm-up.
//
// An attempt may send its request once more if a kept-alive connection dies or
// sends GOAWAY. That resend is not paced, so it is exempt from the checks of rate
// and Retry-After but not from the others. A second one fails the test.
package soak
