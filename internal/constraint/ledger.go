package constraint

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// maxEntries is about how many entries a ledger needs for one window.
	maxEntries = 100
	// MaxCost bounds a cost and a limit's size, so that no sum of them overflows.
	MaxCost = 1e15
	// maxTotal bounds what corrections can add to a ledger, which is far more than any limit has room for.
	maxTotal = 1000 * MaxCost
)

// A Ledger records what has been spent under a limit, and answers for it as a sliding window or as a
// token bucket. Its size does not grow with the limit. Its fields are exported for a store that saves it.
type Ledger struct {
	Entries []Entry // the oldest first, and none older than a window or, for a bucket, the time that it takes to fill
	Total   int64   // of the entries
	Bucket  Bucket  // after all that has been spent
	Expired Bucket  // after the entries that have been dropped
}

// An Entry is the cost of the attempts that count from one stamp, which is a time in Unix nanoseconds.
type Entry struct{ Stamp, Cost int64 }

// A Bucket is how many tokens a token bucket lacked at a time in Unix nanoseconds.
type Bucket struct {
	Lacks float64
	At    int64
}

func (b Bucket) lacksAt(at int64, t *Terms) float64 {
	return max(b.Lacks-float64(max(at-b.At, 0))*float64(t.Max)/float64(t.Window), 0)
}

func (b *Bucket) take(at int64, t *Terms, cost int64) {
	*b = Bucket{b.lacksAt(at, t) + float64(cost), max(at, b.At)}
}

// Used returns how much of the limit's size is taken at now.
func (l *Ledger) Used(now time.Time, t *Terms) int64 {
	if t.Burst > 0 {
		return int64(math.Ceil(l.Bucket.lacksAt(now.UnixNano(), t)))
	}
	_, expired := l.expired(now, t)
	return l.Total - expired
}

// expired returns how many entries no longer matter, and their cost.
func (l *Ledger) expired(now time.Time, t *Terms) (n int, cost int64) {
	for oldest := now.Add(-t.memory()).UnixNano(); n < len(l.Entries) && l.Entries[n].Stamp <= oldest; n++ {
		cost += l.Entries[n].Cost
	}
	return n, cost
}

// Due returns the earliest time, from now on, by which the limit has had room for a further cost.
// One above its size is taken for many attempts, each of which goes as soon as it can.
func (l *Ledger) Due(now time.Time, t *Terms, cost int64) time.Time {
	if t.Burst > 0 {
		over := l.Bucket.lacksAt(now.UnixNano(), t) + float64(cost-t.Burst)
		wait := math.Ceil(over*float64(t.Window)/float64(t.Max) - roundingSlack)
		return now.Add(time.Duration(min(max(wait, 0), float64(Forever))))
	}
	windows, due := (cost-1)/t.Max, now
	over := l.Total + (cost - windows*t.Max) - t.Max
	for i := 0; over > 0; i++ {
		if over -= l.Entries[i].Cost; over <= 0 {
			due = now.Add(max(time.Duration(l.Entries[i].Stamp-now.UnixNano())+t.Window, 0))
		}
	}
	return due.Add(time.Duration(min(float64(windows)*float64(t.Window), float64(Forever))))
}

// Add counts an attempt that leaves now, and returns its stamp.
func (l *Ledger) Add(now time.Time, t *Terms, cost int64) int64 {
	if n, expired := l.expired(now, t); n > 0 {
		for _, e := range l.Entries[:n] {
			l.Expired.take(e.Stamp, t, e.Cost)
		}
		l.Entries, l.Total = slices.Delete(l.Entries, 0, n), l.Total-expired
	}
	l.Bucket.take(now.UnixNano(), t, cost)
	stamp := t.Stamp(now)
	l.change(stamp, cost)
	return stamp
}

// Move has an attempt count from another time than its stamp, and returns the new stamp.
func (l *Ledger) Move(t *Terms, stamp int64, to time.Time, cost int64) int64 {
	moved := stampOf(to, t)
	if moved != stamp {
		l.change(moved, -l.change(stamp, -cost))
	}
	return moved
}

// Correct adds to the cost of the attempt with the given stamp, or takes from it, and returns the stamp of the latest
// part of that cost. What is added counts from now, since the server may have counted it at any time until then.
func (l *Ledger) Correct(now time.Time, t *Terms, stamp, by int64) int64 {
	if by > 0 {
		return l.Add(now, t, by)
	}
	// A bucket that has been full since has had those tokens back already. So the history is played again.
	by = l.change(stamp, by)
	at, replayed := now.UnixNano(), l.Expired
	for _, e := range l.Entries {
		replayed.take(min(e.Stamp, at), t, e.Cost)
	}
	lacks := l.Bucket.lacksAt(at, t)
	l.Bucket = Bucket{max(lacks+float64(by), min(lacks, replayed.lacksAt(at, t))), at}
	return stamp
}

// change adds to the cost at a stamp, which stays at zero or above, and returns by how much it changed.
func (l *Ledger) change(stamp, by int64) int64 {
	by = min(by, maxTotal-l.Total)
	i, found := len(l.Entries)-1, true
	if i < 0 || l.Entries[i].Stamp != stamp {
		i, found = slices.BinarySearchFunc(l.Entries, stamp, func(e Entry, stamp int64) int { return cmp.Compare(e.Stamp, stamp) })
	}
	switch {
	case found:
		by = max(by, -l.Entries[i].Cost)
		if l.Entries[i].Cost += by; l.Entries[i].Cost == 0 {
			l.Entries = slices.Delete(l.Entries, i, i+1)
		}
	case by <= 0:
		return 0
	default:
		if n := len(l.Entries); n == cap(l.Entries) { // append would double it
			l.Entries = append(make([]Entry, 0, n+min(n+2, 16)), l.Entries...)
		}
		l.Entries = slices.Insert(l.Entries, i, Entry{stamp, by})
	}
	l.Total += by
	return by
}

// Stamp returns the stamp that [Ledger.Add] gives an attempt that leaves at the given time.
func (t *Terms) Stamp(sent time.Time) int64 { return stampOf(sent.Add(t.Margin()), t) }

func stampOf(at time.Time, t *Terms) int64 {
	stamp := at.UnixNano()
	if q := int64(t.Quantum()); q > 0 {
		stamp = (stamp + q - 1) / q * q
	}
	return stamp
}
