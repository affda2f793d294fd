package constraint

import (
	"testing"
	"time"
)

// readAtStart tells q of an accepted attempt with the given number, of the three that have started.
func readAtStart(q *Quota, number uint64, r QuotaReading) *Outcome {
	o := &Outcome{Answer: Answer{Accepted: true, HasQuota: true, Quota: r}, Load: &Load{Started: 3}}
	q.Report(at(0), &Attempt{Number: number, SentAt: at(0)}, o)
	return o
}

// wantRoom checks how many attempts q lets be unanswered at once, and when it looks again.
func wantRoom(t *testing.T, q *Quota, now time.Duration, room int64, next time.Duration) {
	t.Helper()
	d := demandAt(now, 0)
	d.Load.Unanswered = room - 1
	last := q.Check(at(now), d)
	d.Load.Unanswered = room
	if over := q.Check(at(now), d); last != (Hold{}) || over != (Hold{Cause: ByQuota, Until: at(next)}) {
		t.Errorf("at %v: got %+v and then %+v, want room for %d until %v", now, last, over, room, next)
	}
}

func TestQuotaWindowCountsTheUnanswered(t *testing.T) {
	q := &Quota{Pause: new(Pause)}
	readAtStart(q, 1, QuotaReading{Remaining: 3, Reset: 10 * sec})
	wantRoom(t, q, sec, 3, 10*sec)
	wantRoom(t, q, 10*sec, 1, 10*sec+quotaLife)
	if left, _ := q.Left(at(10*sec + quotaLife)); left != -1 {
		t.Errorf("a stale count of %d is still believed", left)
	}
}

func TestQuotaBucketRefills(t *testing.T) {
	q := &Quota{Pause: new(Pause)}
	readAtStart(q, 1, QuotaReading{Remaining: 2, Limit: 10, Reset: 8 * sec, Refills: true, Requests: true})
	wantRoom(t, q, 0, 2, sec)
	wantRoom(t, q, 3500*ms, 5, 4*sec)
	wantRoom(t, q, 30*sec, 10, 31*sec)
}

func TestQuotaIgnoresAnOvertakenAnswer(t *testing.T) {
	q := &Quota{Pause: new(Pause)}
	readAtStart(q, 2, QuotaReading{Remaining: 4, Reset: 10 * sec})
	readAtStart(q, 1, QuotaReading{Remaining: 5, Reset: 10 * sec})
	wantRoom(t, q, 0, 4, 10*sec)
	readAtStart(q, 4, QuotaReading{Remaining: 9, Reset: 10 * sec})
	wantRoom(t, q, 0, 9, 10*sec)
}

func TestSpentQuotaBecomesAPause(t *testing.T) {
	q := &Quota{Pause: &Pause{MaxPause: 30 * sec}}
	q.Pause.Report(at(0), new(Attempt), readAtStart(q, 1, QuotaReading{Reset: time.Hour}))
	if got := q.Pause.State(at(0)); got != (PauseState{Until: at(30 * sec), Cause: ByQuota}) {
		t.Errorf("got %+v, want a quota's pause of 30s", got)
	}
	wantRoom(t, q, 30*sec, 1, 30*sec+quotaLife)
}
