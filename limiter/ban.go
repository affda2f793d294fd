package limiter

import "time"

const (
	// The rate is restored after this many successes, over at least this long.
	amnestySuccesses = 100
	amnestyTime      = time.Minute
	// banLife is how long after its end a ban is remembered without them.
	banLife = 24 * time.Hour
	// minBanRate is where further bans stop halving the rate: one attempt a minute.
	minBanRate = 1.0 / 60
)

// A ban is the suspicion that the host has shut us out.
type ban struct {
	streak    int // consecutive calls that were turned away
	length    time.Duration
	end       time.Time
	rate      float64 // at which to come back; zero: there has been no ban
	successes int     // since end
}

// read returns b, or the zero ban for nil.
func (b *ban) read() ban {
	if b == nil {
		return ban{}
	}
	return *b
}

func (g *Gate) banLocked() *ban {
	if g.ban == nil {
		g.ban = new(ban)
	}
	return g.ban
}

// Ended tells the gate how a call ended: turned away, or with a success.
// After as many of the first kind in a row as [Limits.BanAfter], it pauses for
// the time that it returns, and halves the rate until calls succeed again.
// Further bans do not take the rate below one attempt a minute.
func (g *Gate) Ended(turnedAway bool) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ban == nil && !turnedAway {
		return 0
	}
	now, b := time.Now(), g.banLocked()
	switch {
	case now.Before(b.end) || g.limits.BanAfter <= 0:
		return 0
	case !turnedAway:
		b.streak = 0
		if b.successes++; b.rate > 0 && b.successes >= amnestySuccesses && now.Sub(b.end) >= amnestyTime {
			*b = ban{}
			g.retuneLocked(now)
			g.noteBanLocked()
		}
		return 0
	}
	if b.streak++; b.streak < g.limits.BanAfter {
		return 0
	}
	rate := g.ceilingLocked() / 2
	if rate == 0 {
		rate = 1
	}
	rate = max(rate, min(b.rate, minBanRate)) // b.rate is zero at a first ban, which always halves
	length := max(g.limits.BanPause, min(2*b.length, orForever(g.limits.MaxPause)))
	*b = ban{length: length, end: now.Add(length), rate: rate}
	g.learner = nil // what was measured as the ban began says nothing of the limit
	g.retuneLocked(now)
	g.pauseLocked(now, length, length, ByBan)
	g.sweepLocked(now) // the cause is new even if the pause is no longer
	g.noteBanLocked()
	g.publishLocked(now)
	return length
}

func orForever(d time.Duration) time.Duration {
	if d > 0 {
		return d
	}
	return forever
}
