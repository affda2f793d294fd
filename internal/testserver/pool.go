package testserver

import (
	"slices"
	"time"
)

// Pool is a server that never refuses: its workers take requests from one queue, in
// order, and finish even those that the client has given up. work says how long each takes.
func Pool(workers int, work func() time.Duration) Handler {
	free := make([]time.Duration, workers)
	return func(h Hit) Reply {
		next := slices.Index(free, slices.Min(free))
		free[next] = max(free[next], h.At) + work()
		return Reply{Delay: free[next] - h.At}
	}
}
