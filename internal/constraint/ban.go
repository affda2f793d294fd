package constraint

import (
	"math"
	"time"

	"github.com/polite/polite/internal/place"
)

const (
	// The rate is restored after this many successes, over at least this long.
	amnestySuccesses = 100
	amnestyTime      = time.Minute
	// banLife is how long after its end a ban is remembered without them.
	banLife = 24 * time.Hour
	// minBanRate is where further bans stop halving the rate: one attempt a minute.
	minBanRate = 1.0 / 60
	// closedFolderFactor is how many times longer a run must be where it may only be a closed folder.
	closedFolderFactor = 10
)

// A Ban notices that the host has shut us out: so many calls in a row were turned
// away. Its owner then pauses the host. The Ban halves the rate until calls succeed
// again, and a further one doubles the pause and halves the rate once more.
type Ban struct {
	bucket Rate
	share  float64 // of the rate that is this process's

	streak    int         // consecutive calls that were turned away
	where     place.Place // covers them
	length    time.Duration
	end       time.Time
	rate      float64 // at which to come back; zero: there has been no ban
	successes int     // since end
}

// BanSettings say what counts as a ban, and how long its pause is.
type BanSettings struct {
	After           int
	First, MaxPause time.Duration
}

// Check implements [Constraint].
func (b *Ban) Check(now time.Time, d *Demand) Hold {
	if b.Rate(now) == 0 {
		return Hold{}
	}
	return b.bucket.Check(now, d)
}

// Charge implements [Constraint].
func (b *Ban) Charge(now time.Time, a *Attempt) {
	if b.Rate(now) > 0 {
		b.bucket.Charge(now, a)
	}
}

// Report implements [Constraint]. Bans are judged by whole calls: see TurnedAway and Succeeded.
func (b *Ban) Report(now time.Time, a *Attempt, o *Outcome) { b.bucket.Report(now, a, o) }

// TurnedAwayAt is TurnedAway for a call to a place. A run within one path or folder may only mean
// that this is closed to us, so it must be far longer. That does not hold if the latest success,
// at lastServed, was in there too, or if there has been none since a ban.
func (b *Ban) TurnedAwayAt(now time.Time, s BanSettings, rate float64, at, lastServed place.Place) time.Duration {
	if b.streak == 0 {
		b.where = at
	}
	b.where = b.where.Join(at)
	stillBanned := b.Rate(now) > 0 && b.successes == 0
	if !b.where.Covers(lastServed) && !stillBanned {
		s.After = min(s.After, math.MaxInt/closedFolderFactor) * closedFolderFactor
	}
	return b.TurnedAway(now, s, rate)
}

// TurnedAway counts a call that ended in a 403 or 429 at the given rate, which may be
// zero for none. If that makes a ban, it returns the length of the pause.
func (b *Ban) TurnedAway(now time.Time, s BanSettings, rate float64) time.Duration {
	if b.rate > 0 && b.Rate(now) == 0 {
		b.Set(now, 0, 0)
	}
	b.streak++
	if b.streak < s.After {
		return 0
	}
	rate /= 2
	if rate == 0 {
		rate = 1
	}
	length := max(s.First, min(2*b.length, OrForever(s.MaxPause)))
	b.Set(now, max(rate, min(b.rate, minBanRate)), length) // b.rate is zero at a first ban, which always halves
	b.end = now.Add(length)
	return length
}

// Succeeded counts a call that succeeded, and reports whether that lifts the ban's rate.
func (b *Ban) Succeeded(now time.Time) bool {
	b.streak = 0
	b.successes++
	if b.rate == 0 || b.successes < amnestySuccesses || now.Sub(b.end) < amnestyTime {
		return false
	}
	b.Set(now, 0, 0)
	return true
}

// Set takes on the rate and the length of a ban, such as another process's.
func (b *Ban) Set(now time.Time, rate float64, length time.Duration) {
	b.rate, b.length, b.end, b.streak, b.successes = rate, length, Later(b.end, now), 0, 0
	b.Share(now, b.share)
}

// Lift notes that the ban's pause has ended early.
func (b *Ban) Lift(now time.Time) { b.end = Earlier(b.end, now) }

// Share sets the part of the rate that is this process's.
func (b *Ban) Share(now time.Time, share float64) {
	b.share = share
	b.bucket.Set(now, b.rate*share, 1, true)
}

// Rate returns the ceiling that a ban has set, or zero. b may be nil.
func (b *Ban) Rate(now time.Time) float64 {
	if b == nil || now.Sub(b.end) >= banLife {
		return 0
	}
	return b.rate
}

// Length returns the length of the latest ban's pause.
func (b *Ban) Length() time.Duration { return b.length }

// Bucket returns the bucket that keeps the rate.
func (b *Ban) Bucket() *Rate { return &b.bucket }
