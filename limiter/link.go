package limiter

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/polite/polite/internal/fleet"
)

// A gate asks the store this often whether its pause or the outage is over, and a few times more after a rest.
const (
	peekEvery = 500 * time.Millisecond
	peekBurst = 4
)

// A link ties a Gate to the gates of other processes.
//
// The gate keeps its own queue and limits. When those would let the head
// through, the head asks the store, so that the store's load follows the
// admitted rate and not the number of calls that wait.
type link struct {
	store fleet.Store
	key   fleet.Key

	asking   bool      // the store is being asked for an admission
	retryAt  time.Time // before which asking again is useless,
	cause    Cause     // and why
	earliest time.Time // the store's next token
	peekAt   time.Time
	leases   int       // slots held at the store
	seen     int       // processes that shared this state at the latest exchange
	share    int       // during an outage and just after, the processes among which the limits are split
	backAt   time.Time // when the store first answered after one

	news       bool        // the store has yet to hear of the pause
	unsent     fleet.Notes // likewise
	notes      fleet.Notes // as last written or read
	resumed    string
	admissions int64
}

// Share makes the gate share its limits through a store. Call it before first use.
func (g *Gate) Share(store fleet.Store, key fleet.Key) { g.link = &link{store: store, key: key} }

var pauseCauses = map[Cause]string{ByPause: "throttled", ByQuota: "quota", ByBan: "blocked"}

// ask gets the head admitted by the store, if it can. It runs on a goroutine
// of its own while link.asking is set, so that the head stays free to give up.
func (g *Gate) ask() {
	g.mu.Lock()
	defer g.mu.Unlock()
	l, limits := g.link, g.limits
	req := fleet.Request{Admit: true, Concurrency: max(g.limits.Concurrency, 0), Spacing: g.bucket.spacing}
	req.Rate, req.Burst = g.wantedLocked()
	if g.limits.Jitter > 0 {
		req.Jitter = rand.N(g.limits.Jitter)
	}
	reply, now := g.exchangeLocked(req, time.Now())
	l.asking = false
	g.queue.wakeHead()

	head := g.queue.head // not the one that asked, if that has left or a retry has come
	switch {
	case reply.Down() && reply.Closed:
		if head != nil {
			g.turnOutLocked(head, &Refusal{Cause: ByStore, RetryAt: now.Add(unknownWait), Err: reply.Err})
		}
	case reply.Down() || reply.Admitted:
		if reply.Admitted && req.Concurrency > 0 {
			l.leases++
		}
		if head != nil && g.admitLocked(head, now) {
			head.nudge()
		}
		g.releaseLocked()
	case reply.Pause.For <= 0 && g.limits == limits:
		l.retryAt, l.earliest, l.cause = now.Add(reply.Retry), now.Add(reply.Earliest), ByRate
		if reply.Full {
			l.cause = ByConcurrency
		}
		if head != nil && head.misses(l.earliest) {
			g.sweepLocked(now)
		}
	}
}

// releaseLocked gives back a slot if the store counts more than are in use. It unlocks meanwhile.
func (g *Gate) releaseLocked() {
	l := g.link
	if l.leases <= g.inFlight {
		return
	}
	l.leases--
	g.unlocked(func() { l.store.Release(l.key) })
	if l.cause == ByConcurrency {
		l.retryAt = time.Time{}
		g.queue.wakeHead()
	}
}

// unlocked runs f without the lock.
func (g *Gate) unlocked(f func()) {
	g.mu.Unlock()
	defer g.mu.Lock()
	f()
}

// watchingLocked reports whether a pause or an outage holds the gate back, of whose end only the store can tell.
func (g *Gate) watchingLocked(now time.Time) bool {
	return g.link != nil && (g.pause.holds(now) || g.link.share > 1)
}

// peekLocked asks, if it is time to, whether that is over. It unlocks meanwhile, and returns the time after.
func (g *Gate) peekLocked(now time.Time) time.Time {
	l := g.link
	if !g.watchingLocked(now) || now.Before(l.peekAt) {
		return now
	}
	l.peekAt = later(l.peekAt, now.Add(-peekBurst*peekEvery)).Add(peekEvery)
	_, now = g.exchangeLocked(fleet.Request{}, now)
	return now
}

// publishLocked tells the store at once of a new pause or note. It unlocks meanwhile.
func (g *Gate) publishLocked(now time.Time) {
	if l := g.link; l != nil && (l.news || l.unsent != fleet.Notes{}) {
		g.exchangeLocked(fleet.Request{}, now)
	}
}

// exchangeLocked sends req with this gate's news, and takes in that of the others.
func (g *Gate) exchangeLocked(req fleet.Request, now time.Time) (reply fleet.Reply, after time.Time) {
	l := g.link
	req.Key, req.News, req.Resumed, req.Notes = l.key, l.news, l.resumed, l.unsent
	if g.pause.holds(now) {
		req.Pause = fleet.Pause{For: g.pause.until().Sub(now), Cause: pauseCauses[g.pauseCauseLocked(now)]}
	}
	waves, end := g.pause.waves, g.pause.end
	g.unlocked(func() { reply = l.store.Exchange(req) })
	now = time.Now()
	g.waitsLocked(now)

	if share := l.nextShare(&reply, now); share != l.share {
		l.share, l.retryAt, l.earliest = share, time.Time{}, time.Time{}
		g.retuneLocked(now)
	}
	if reply.Down() {
		return reply, now
	}

	if g.pause.waves == waves && g.pause.end.Equal(end) { // else a newer pause is on its way to the store
		l.news = false
		if reply.Resumed != l.resumed && reply.Resumed != "" && g.pause.holds(now) && !req.News {
			g.resumeLocked(now)
		}
		l.resumed = reply.Resumed
	}
	g.adoptPauseLocked(reply.Pause, now)
	if l.unsent == req.Notes {
		l.unsent = fleet.Notes{}
		g.adoptNotesLocked(&reply, now)
	}
	return reply, now
}

// rejoinTime is how long a process keeps to its share after an outage. The
// others do not find the store at the same moment, and until they do it cannot count what they send.
const rejoinTime = 2 * time.Second

// nextShare returns the number of processes among which the limits are split after reply, or zero.
func (l *link) nextShare(reply *fleet.Reply, now time.Time) int {
	if reply.Down() {
		l.backAt = time.Time{}
		return cmp.Or(l.seen, reply.Processes)
	}
	if l.share > 1 {
		if l.backAt.IsZero() {
			l.backAt = now
		}
		if now.Sub(l.backAt) < rejoinTime {
			return l.share
		}
	}
	l.seen = reply.Processes
	return 0
}

// sameEnd is how much later the shared pause may seem to end only because its news took time to come.
const sameEnd = 50 * time.Millisecond

func (g *Gate) adoptPauseLocked(p fleet.Pause, now time.Time) {
	until := now.Add(p.For)
	if p.For <= 0 || g.pause.holds(now) && until.Sub(g.pause.until()) < sameEnd {
		return
	}
	from := Status{PausedUntil: until, PauseCause: ByPause}
	for cause, name := range pauseCauses {
		if name == p.Cause {
			from.PauseCause = cause
		}
	}
	news := g.link.news
	g.inheritLocked(from, now)
	g.link.news = news
}
