package testserver

import (
	"math"
	"strconv"
	"time"
)

// A Limit is a server's rate limiter. Given the time of a request, it returns
// zero to accept it, or how long it would have had to wait.
type Limit func(at time.Duration) time.Duration

// TokenBucket accepts rate requests a second, and burst at once.
func TokenBucket(rate float64, burst int) Limit {
	tokens, last := float64(burst), time.Duration(0)
	return func(at time.Duration) time.Duration {
		tokens, last = min(tokens+(at-last).Seconds()*rate, float64(burst)), at
		if tokens < 1-1e-9 {
			return time.Duration(math.Ceil((1 - tokens) / rate * float64(time.Second)))
		}
		tokens--
		return 0
	}
}

// FixedWindow accepts n requests in each window on the clock.
func FixedWindow(n int, window time.Duration) Limit {
	var used int
	var end time.Duration
	return func(at time.Duration) time.Duration {
		if at >= end {
			used, end = 0, at.Truncate(window)+window
		}
		if used == n {
			return end - at
		}
		used++
		return 0
	}
}

// SlidingWindow accepts n requests in any span of the window's length.
func SlidingWindow(n int, window time.Duration) Limit {
	var accepted []time.Duration
	return func(at time.Duration) time.Duration {
		for len(accepted) > 0 && accepted[0] <= at-window {
			accepted = accepted[1:]
		}
		if len(accepted) == n {
			return accepted[0] + window - at
		}
		accepted = append(accepted, at)
		return 0
	}
}

// Handler answers 200 within the limit and 429 beyond it, after the given round
// trip, and with a Retry-After in whole seconds if tell is set.
func (l Limit) Handler(rtt time.Duration, tell bool) Handler {
	return func(h Hit) Reply {
		switch wait := l(h.At); {
		case wait == 0:
			return Reply{Delay: rtt}
		case tell:
			return Status(429, "Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds())))).After(rtt)
		}
		return Status(429).After(rtt)
	}
}
