package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite/internal/fleet"
)

// renewEvery is a fifth of the time for which Redis keeps a slot.
const renewEvery = time.Second

// leases are the slots that this process holds. Those of one state are all alike.
type leases struct {
	mu       sync.Mutex
	held     map[fleet.Key][]lease
	renewing bool
}

type lease struct {
	id      string
	renewed bool
}

func (s *store) hold(key fleet.Key, id string) {
	l := &s.leases
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.renewing {
		l.held, l.renewing = map[fleet.Key][]lease{}, true
		go s.renew()
	}
	l.held[key] = append(l.held[key], lease{id: id})
}

func (s *store) Release(key fleet.Key) {
	l := &s.leases
	l.mu.Lock()
	held := l.held[key]
	if len(held) > 1 {
		l.held[key] = held[1:]
	} else {
		delete(l.held, key)
	}
	l.mu.Unlock()
	if len(held) == 0 {
		return
	}
	free := func() bool {
		_, err := s.try(key, func(ctx context.Context) error { return s.release(ctx, key, held[0].id, held[0].renewed) }, nil)
		return err == nil
	}
	if !free() {
		go func() { // or a short outage would cost the fleet this slot until its lease runs out
			for range 5 * renewEvery / probeEvery {
				if time.Sleep(probeEvery); free() {
					return
				}
			}
		}()
	}
}

func (s *store) release(ctx context.Context, key fleet.Key, id string, renewed bool) error {
	return releaseScript.Run(ctx, s.rdb, s.keys(key)[:3], id, renewed).Err()
}

// renew runs while any slot is held.
func (s *store) renew() {
	for {
		time.Sleep(renewEvery)
		due := s.leases.due()
		if len(due) == 0 {
			return
		}
		_ = s.within(func(ctx context.Context) error {
			_, err := s.rdb.Pipelined(ctx, func(p redis.Pipeliner) error {
				for key, ids := range due {
					renewScript.Eval(ctx, p, s.keys(key)[:3], ids...) // not by hash: a pipeline cannot fall back
				}
				return nil
			})
			return err
		}, nil)
	}
}

// due returns the ids of all slots, as a script's arguments. If there are none, the renewing is over.
func (l *leases) due() map[fleet.Key][]any {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := make(map[fleet.Key][]any, len(l.held))
	for key, held := range l.held {
		for i := range held {
			held[i].renewed = true
			due[key] = append(due[key], held[i].id)
		}
	}
	l.renewing = len(due) > 0
	return due
}
