package constraint

import (
	"testing"
	"time"
)

type fixedBreaker struct {
	opened, next     time.Time
	probing, failing bool
}

func (b fixedBreaker) Hold(time.Time) (since, until time.Time, early bool) {
	return b.opened, b.next, b.probing
}
func (b fixedBreaker) Failing() bool       { return b.failing }
func (fixedBreaker) Pass(time.Time) uint64 { return 7 }

func TestGuardFollowsItsBreaker(t *testing.T) {
	open := fixedBreaker{opened: at(0), next: at(10 * sec)}
	probing := fixedBreaker{opened: at(0), next: at(60 * sec), probing: true}
	for name, c := range map[string]struct {
		breaker   fixedBreaker
		now, wait time.Duration
		ahead     int64
		want      Hold
	}{
		"closed":           {},
		"failing":          {breaker: fixedBreaker{failing: true}, want: Hold{Wary: true}},
		"open":             {open, sec, 10 * sec, 0, Hold{Cause: ByGuard, Until: open.next, Bound: open.next}},
		"open too long":    {open, sec, 9 * sec, 0, Hold{Cause: ByGuard, Until: open.next, Bound: open.next, Refused: true}},
		"probe is due":     {open, 10 * sec, 0, 0, Hold{Trial: true}},
		"behind the probe": {open, 10 * sec, 20 * sec, 1, Hold{Cause: ByGuard, Until: open.next, Review: at(20 * sec)}},
		"probe too slow":   {probing, 20 * sec, 20 * sec, 0, Hold{Cause: ByGuard, Until: probing.next, Review: at(20 * sec), Refused: true}},
	} {
		d := demandAt(c.now, c.ahead)
		d.GuardWait = c.wait
		if got := (&Guard{c.breaker}).Check(at(c.now), d); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestGuardKeepsTheTicket(t *testing.T) {
	if a := startAt(&Guard{fixedBreaker{}}, 0, 1); a.Ticket != 7 {
		t.Errorf("ticket %d, want 7", a.Ticket)
	}
}
