// Package brooker repeats the experiment of Marc Brooker's "Exponential Backoff
// And Jitter" through polite's retry layer: 100 clients each update one row, by
// a read and a conditional write, and try again when another got there first.
//
//	go test -v ./brooker
package brooker
