package polite_test

import (
	"cmp"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

// A propSeen is the attempts that one host saw, in order of arrival.
type propSeen struct {
	*rapid.T
	polite.Policy
	attempts []*propAttempt
}

func (r *propRun) seenBy(host string) propSeen {
	r.mu.Lock()
	defer r.mu.Unlock()
	return propSeen{r.T, r.policy, slices.DeleteFunc(slices.Clone(r.attempts), func(a *propAttempt) bool { return a.call.Host != host })}
}

// earning returns the time in which Rate earns n tokens.
func (s propSeen) earning(n int) time.Duration {
	return time.Duration(float64(n) / float64(s.Rate) * float64(Sec))
}

// pauseEnd returns the end of the wait that a's response named.
func (s propSeen) pauseEnd(a *propAttempt) time.Duration { return a.answered + min(a.Wait, s.MaxPause) }

// mayThrottle reports whether a's response is a throttle, or a bare 503 that the client may take for one.
func (s propSeen) mayThrottle(a *propAttempt) bool {
	return a.throttled() || a.heard && a.Status == 503 && s.Adaptive != polite.Off
}

func (s propSeen) wantPace() {
	if s.Rate == polite.Off {
		return
	}
	for i, a := range s.attempts {
		for j, b := range s.attempts[i:] {
			if b.at-a.at+propRounding < s.earning(j+1-s.Burst) {
				s.Fatalf("%d attempts came between %v and %v", j+1, a.at, b.at)
			}
		}
	}
}

// wantOldestFirst looks at the attempts whose time in the queue is known:
// first ones, and retries that had only a pause to wait for.
func (s propSeen) wantOldestFirst() {
	previous, bare, broken := map[*propCall]*propAttempt{}, 0, false
	for i, a := range s.attempts {
		ready := a.call.start
		if p := previous[a.call]; p != nil {
			if ready = propNever; p.throttled() && p.Wait >= s.Retry.BaseDelay<<(p.n-1) {
				ready = p.answered
			}
		}
		previous[a.call] = a
		for _, b := range s.attempts[:i] {
			// A probe, or a try after two throttles without a wait, goes to the call with fewest attempts.
			// An open breaker may also hold one path and let others by, and here each call has its own.
			probe := b.n < a.n && bare > 1 || broken && s.Breaker.Failures != polite.Off
			if b.call.start > a.call.start && ready < b.at && b.at < a.at && !probe {
				s.Fatalf("%v overtook %v", b, a)
			}
		}
		if s.mayThrottle(a) && a.Wait == 0 {
			bare++
		}
		broken = broken || !a.throttled() && (a.Status != 200 || !a.heard)
	}
}

func (s propSeen) wantSlotsRespected() {
	for i, a := range s.attempts {
		open := 0
		for _, b := range s.attempts[:i+1] {
			if b.freed() > a.at {
				open++
			}
		}
		if open > s.Concurrency {
			s.Fatalf("%d attempts were in flight with %v", open, a)
		}
	}
}

func (s propSeen) wantPausesRespected() {
	throttles := 0
	for _, a := range slices.SortedStableFunc(slices.Values(s.attempts), func(a, b *propAttempt) int { return cmp.Compare(a.answered, b.answered) }) {
		end := s.pauseEnd(a)
		if s.mayThrottle(a) {
			throttles++
		}
		if throttles == 1 && a.throttled() && a.Wait == 0 && !s.hasTwin(a) {
			end += s.Retry.BaseDelay // the first throttle of all is sure to draw a step
		}
		for _, b := range s.attempts {
			bound := a.throttled() && b.at > a.answered || a.heard && b.call == a.call && b.n > a.n
			if bound && b.at < end {
				s.Fatalf("%v came inside the wait, until %v, of %v", b, end, a)
			}
		}
	}
}

// hasTwin reports whether another throttle came at the same moment as a.
func (s propSeen) hasTwin(a *propAttempt) bool {
	return slices.ContainsFunc(s.attempts, func(b *propAttempt) bool { return b != a && s.mayThrottle(b) && b.answered == a.answered })
}

func (s propSeen) wantNoBurstAfterPause() {
	for _, a := range s.attempts {
		if !a.throttled() || a.Wait == 0 {
			continue
		}
		end := s.pauseEnd(a)
		after := slices.DeleteFunc(slices.Clone(s.attempts), func(b *propAttempt) bool { return b.at < end })
		for n, b := range after {
			least := s.earning(n)
			if s.Rate == polite.Off {
				least = time.Duration(min(n, 1)) * propFirstGap
			}
			if b.at+propRounding < end+least {
				s.Fatalf("%d attempts came by %v, after a pause until %v", n+1, b.at, end)
			}
		}
	}
}

// wantNoIdleWait finds a cause, at the same host, for the moment at which each
// call that had to wait was let through. So neither a waiter that left nor
// another host has cost it anything, and no wake-up was lost.
func (s propSeen) wantNoIdleWait() {
	if s.Breaker.Failures != polite.Off || s.Adaptive != polite.Off {
		return // an open breaker or a learned rate is a cause that the server cannot see
	}
	gap := max(s.earning(1), 0) + max(s.Jitter, 0) + propRounding
	for i, a := range s.attempts {
		explained := a.n > 1 || a.at == a.call.start
		step, paused := s.Retry.BaseDelay, false
		for _, b := range s.attempts[:i] {
			if b.throttled() && b.answered <= a.at {
				paused = true
				if b.Wait == 0 {
					step = min(2*step, time.Minute)
				}
			}
		}
		for _, b := range s.attempts[:i] {
			latest := b.at + gap
			if paused && s.Rate == polite.Off {
				latest += propFirstGap
			}
			if b.throttled() && b.answered <= a.at {
				if latest = max(latest, s.pauseEnd(b)+propPauseJitter); b.Wait == 0 {
					latest = max(latest, b.answered+step+propPauseJitter)
				}
			}
			explained = explained || a.at <= latest || a.at == b.freed()
		}
		if !explained {
			s.Fatalf("nothing held %v back so long", a)
		}
	}
}
