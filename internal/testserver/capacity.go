package testserver

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// A Capacity is a server that refuses what it has no room for. It needs a Limit or Slots.
type Capacity struct {
	Limit Limit // on its rate
	Slots int   // requests at work at once

	RTT    time.Duration
	Jitter time.Duration // the most by which a request is late on its way in
	Work   time.Duration // the mean for a request that is accepted
	Spread float64       // of the work: the deviation of its logarithm

	Status int  // of a refusal
	Tell   bool // a refusal has a Retry-After in whole seconds
	Seed   uint64
}

// Handler returns the server's handler.
func (c Capacity) Handler() Handler {
	dice := rand.New(rand.NewPCG(c.Seed, 1))
	var arrived time.Duration
	var busy []time.Duration // until when
	return func(h Hit) Reply {
		arrived = max(arrived, h.At+time.Duration(dice.Float64()*float64(c.Jitter)))
		trip := c.RTT + arrived - h.At
		busy = slices.DeleteFunc(busy, func(until time.Duration) bool { return until <= arrived })
		var wait time.Duration
		if c.Limit != nil {
			wait = c.Limit(arrived)
		} else if len(busy) >= c.Slots {
			wait = c.Work
		}
		switch {
		case wait > 0 && c.Tell:
			return Status(c.Status, "Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds())))).After(trip)
		case wait > 0:
			return Status(c.Status).After(trip)
		}
		work := time.Duration(float64(c.Work) * math.Exp(c.Spread*dice.NormFloat64()-c.Spread*c.Spread/2))
		busy = append(busy, arrived+work)
		return Reply{Delay: trip + work}
	}
}

// Banning returns l with a ban of the given length for any excess. If restart is set, so does a request during a ban.
func (l Limit) Banning(length time.Duration, restart bool) Limit {
	var end time.Duration
	return func(at time.Duration) time.Duration {
		if banned := at < end; banned && restart || !banned && l(at) > 0 {
			end = at + length
		}
		return max(end-at, 0)
	}
}

// Beside returns l shared with a neighbour who sends at the given rate in every other period, from the first.
func (l Limit) Beside(rate float64, period time.Duration) Limit {
	var next time.Duration
	return func(at time.Duration) time.Duration {
		for ; next <= at; next += time.Duration(float64(time.Second) / rate) {
			if next/period%2 == 0 {
				l(next)
			}
		}
		return l(at)
	}
}

// AtRandom refuses the given share of requests, whatever their pace, and asks for a second's wait.
func AtRandom(share float64, seed uint64) Limit {
	dice := rand.New(rand.NewPCG(seed, 2))
	return func(time.Duration) time.Duration {
		if dice.Float64() < share {
			return time.Second
		}
		return 0
	}
}
