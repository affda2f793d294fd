package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/polite/polite/internal/fleet"
)

// exchangeCount is Exchange for the count of a limit.
func (s *store) exchangeCount(c *fleet.Count, admit bool) fleet.Reply {
	var got fleet.Reply
	outage, err := s.tryOrProbe(func(ctx context.Context) (err error) {
		got, err = s.count(ctx, c, admit)
		return err
	}, nil, func(ctx context.Context) error {
		_, err := s.count(ctx, &fleet.Count{ID: c.ID, Terms: c.Terms}, false)
		return err
	})
	if err != nil {
		return s.failure(outage, err)
	}
	got.Outage = outage
	return got
}

func (s *store) count(ctx context.Context, c *fleet.Count, admit bool) (fleet.Reply, error) {
	t, cost := &c.Terms, c.Cost
	if !admit {
		cost = 0
	}
	args := []any{
		t.Max, microsUp(t.Window), t.Burst, microsUp(t.Margin()), t.Quantum().Microseconds(),
		microsUp(fleet.LeaseLife), microsUp(fleet.ActiveLife), microsUp(fleet.SenderLife),
		s.newID(), c.Sender, c.Number, c.Held, cost, -microsUp(-c.Patience), c.Earlier,
	}
	for _, change := range c.Changes {
		args = append(args, change.Stamp, change.Take, change.Add, microsUp(change.After))
	}
	values, err := countScript.Run(ctx, s.rdb, s.countKeys(c.ID), args...).Slice()
	if err != nil {
		return fleet.Reply{}, err
	}
	if len(values) != 6 {
		return fleet.Reply{}, fmt.Errorf("the script gave %d values", len(values))
	}
	number := func(i int) int64 { n, _ := values[i].(int64); return n }
	micros := func(i int) time.Duration { return time.Duration(number(i)) * time.Microsecond }
	born, _ := values[5].(string)
	return fleet.Reply{
		Admitted: number(0) > 0, Retry: micros(1), Earliest: micros(2), Full: t.Window == 0 && number(1) > 0,
		Processes: int(number(4)), Count: fleet.CountReply{Stamp: number(0), Used: number(3), Born: born},
	}, nil
}

// microsUp returns d in microseconds, rounded up.
func microsUp(d time.Duration) int64 {
	if d%time.Microsecond > 0 {
		return d.Microseconds() + 1
	}
	return d.Microseconds()
}

// countKeys returns the Redis keys of a count, in the order that its script takes them.
func (s *store) countKeys(id string) []string {
	key := s.Prefix + format + ":{limit:" + id + "}"
	return []string{key, key + ":entries", key + ":senders", key + ":seen", key + ":leases", key + ":line"}
}
