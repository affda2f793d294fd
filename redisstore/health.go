package redisstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite/internal/fleet"
)

const (
	probeEvery = 250 * time.Millisecond
	// Without a call for this long the probing stops, and the next call finds out for itself.
	probeFor = 10 * time.Second
	// censusLife is how long the largest number of processes stands for states that have not been seen.
	censusLife = time.Minute
)

// health is what the store knows of Redis.
type health struct {
	mu      sync.Mutex
	outage  uint64 // see fleet.Reply
	err     error  // not nil while it is down
	probing bool
	wanted  time.Time // when a call last found it down

	most   int // processes
	mostAt time.Time
}

// try runs op unless Redis is known to be down, and returns the count of
// outages with the error. If op ends only after the timeout, late is run then.
func (s *store) try(key fleet.Key, op func(context.Context) error, late func()) (uint64, error) {
	return s.tryOrProbe(op, late, func(ctx context.Context) error {
		_, err := s.exchange(ctx, s.newID(), fleet.Request{Key: key})
		return err
	})
}

// tryOrProbe is try for any keys. If op begins an outage, check is run on them until that ends.
func (s *store) tryOrProbe(op func(context.Context) error, late func(), check func(context.Context) error) (uint64, error) {
	h := &s.health
	h.mu.Lock()
	outage, err, down := h.outage, h.err, h.probing && h.err != nil
	if down {
		h.wanted = time.Now()
	}
	h.mu.Unlock()
	if down {
		return outage, err
	}

	err = s.within(op, late)

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage == outage { // else this result is older than what is known
		h.noteLocked(err)
		if h.err != nil && !h.probing {
			h.probing, h.wanted = true, time.Now()
			go s.probe(check)
		}
	}
	if isOutage(err) {
		return outage | 1, err
	}
	return (outage + 1) &^ 1, err
}

// isOutage reports whether err concerns all states. TRYAGAIN does not: a cluster
// gives it only for the keys of a slot that is moving to another node.
func isOutage(err error) bool { return err != nil && !redis.IsTryAgainError(err) }

func (h *health) noteLocked(err error) {
	if !isOutage(err) {
		err = nil
	}
	if (err == nil) != (h.err == nil) {
		h.outage++
	}
	h.err = err
}

// within gives op the store's timeout. That takes a goroutine, since go-redis
// keeps a context's deadline off the socket unless ContextTimeoutEnabled is set.
func (s *store) within(op func(context.Context) error, late func()) error {
	ctx, cancel := context.WithTimeout(context.Background(), s.Timeout)
	defer cancel()
	result := make(chan error)
	go func() {
		select {
		case result <- op(ctx):
		case <-ctx.Done():
			if late != nil {
				late()
			}
		}
	}()
	select {
	case err := <-result:
		if err != nil {
			return fmt.Errorf("redisstore: %w", err)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("redisstore: no answer from Redis within %v: see that it runs, or raise Options.Timeout", s.Timeout)
	}
}

// probe waits for Redis to serve the key that failed: a PING would not show a read-only replica or one dead shard.
func (s *store) probe(check func(context.Context) error) {
	for h, done := &s.health, false; !done; {
		time.Sleep(probeEvery)
		err := s.within(check, nil)
		h.mu.Lock()
		h.noteLocked(err)
		done = h.err == nil || errors.Is(err, redis.ErrClosed) || time.Since(h.wanted) > probeFor
		h.probing = !done
		h.mu.Unlock()
	}
}

func (h *health) saw(processes int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now := time.Now(); processes >= h.most || now.Sub(h.mostAt) > censusLife {
		h.most, h.mostAt = processes, now
	}
}

func (h *health) processes() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.most
}
