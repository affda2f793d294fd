package constraint

import (
	"math"
	"slices"
	"time"
)

const (
	roundSize  = 64          // answers in a round,
	roundLeast = 4           // or this many
	roundTime  = time.Minute // once it has lasted so long

	queueHigh = 0.4 // of the mean latency: with more queueing the limit is cut
	queueLow  = 0.2 // with less it is raised
	headroom  = 1.3 // a cut aims at this multiple of the knee
	firstCut  = 0.5 // the least that a cut leaves, unless the one before it helped
	blindCut  = 0.6 // what a cut leaves when the knee is not known

	recheckRounds = 32 // between checks of the unloaded latency
	maxDoublings  = 6  // of a wait between trials
	stallFactor   = 4  // times the upper quartile of latency, after which attempts no longer count
)

// A Knee keeps the attempts that await an answer near the number at which the host starts to queue them.
//
// It works in rounds of answers. A standing queue delays every answer, so it shows as a lower
// quartile of latency above the unloaded one; a heavy tail or some slow URLs do not move that.
// Every cut is a trial: if latency does not fall with it, the slowness is not ours, and
// the cut is undone. The zero value has no limit and is ready for use.
type Knee struct {
	limit  int    // zero: none
	active int    // unanswered attempts that count
	first  uint64 // the number of the earliest attempt that counts

	unloaded    float64       // the lower quartile of latency without a queue, in seconds
	latest      time.Duration // that the latest answer took
	stall       time.Duration // for how long a full limit may hold calls while none starts
	latestCrowd int           // the attempts in flight as that one was sent
	givenUp     int           // attempts since the latest answer
	guessed     bool          // the limit has been cut since the latest round, for attempts given up
	proven      int           // the most attempts in flight in the latest round
	round       latencyRound

	before   latencySummary // the round that led to the cut on trial; zero if there is none
	restore  int            // the limit before that cut
	cuts     backoff        // after cuts that did not help
	raises   backoff        // after raises that were undone
	raised   int            // raises in a row
	sinceCut int            // rounds
}

// Limit returns the limit in force, or zero if there is none.
func (k *Knee) Limit() int { return k.limit }

// allowed returns the limit, which is not zero, or half of it while every attempt is given
// up. The host may still be working on those, and has to catch up before any can finish.
func (k *Knee) allowed() int {
	if k.givenUp > k.limit {
		return max(k.limit/2, 1)
	}
	return k.limit
}

// Check implements [Constraint].
func (k *Knee) Check(now time.Time, d *Demand) Hold {
	if k.limit == 0 || k.active+int(d.Ahead) < k.allowed() {
		return Hold{}
	}
	if stalled := d.Load.LastStart.Add(k.stall); now.Before(stalled) {
		return Hold{Cause: ByConcurrency, Until: stalled}
	}
	return Hold{}
}

// Charge implements [Constraint].
func (k *Knee) Charge(_ time.Time, a *Attempt) {
	// An attempt passes a full limit only after a stall. Those in flight are then taken for long polls.
	if k.first == 0 || k.limit > 0 && k.active >= k.allowed() {
		k.first, k.active = a.Number, 0
	}
	k.active++
	a.crowd = int32(k.active) //nolint:gosec // it counts goroutines
}

// Report implements [Constraint].
func (k *Knee) Report(now time.Time, a *Attempt, o *Outcome) {
	if a == nil || k.first == 0 || a.Number < k.first {
		return
	}
	k.active--
	was, took := k.limit, now.Sub(a.SentAt)
	switch {
	case o.Accepted && took > 0:
		if k.latest == 0 {
			k.round.skip = k.active // the first wave met an empty queue
		}
		k.latest, k.latestCrowd, k.givenUp = took, int(a.crowd), 0
		if k.stall == 0 { // until a round has ended, the fastest answer stands in
			k.unloaded = Lower(k.unloaded, took.Seconds())
		}
		if k.round.add(now, took, int(a.crowd)) {
			k.endRound()
		}
	case o.TimedOut || o.Expired:
		k.givenUp++
		if knee := k.guess(); k.queueExplains(took, int(a.crowd)) && knee < Lower(k.limit, int(a.crowd)) { // answers may never fill a round now
			k.stall = max(k.stall, stallFactor*took)
			k.before, k.guessed = latencySummary{}, true
			k.lower(knee)
		} else if k.latest > 0 && took > k.latest && k.round.add(now, took, int(a.crowd)) { // or the survivors would look too good
			k.endRound()
		}
	}
	if k.limit != was && k.limit > 0 {
		o.Concurrency = Lower(o.Concurrency, k.limit)
	}
}

// guess returns the knee as the latest answer alone shows it.
func (k *Knee) guess() int {
	if k.latest == 0 {
		return 1
	}
	return max(int(math.Round(float64(k.latestCrowd)*min(k.unloaded/k.latest.Seconds(), 1))), 1)
}

// queueExplains reports whether a queue of our own is the likely reason that an attempt was given up after so long.
func (k *Knee) queueExplains(took time.Duration, crowd int) bool {
	common := k.givenUp > min(crowd-3, 3) // among many attempts, a few always hang
	near := took/2 < k.latest && k.latest <= took
	roomy := took.Seconds() > headroom*k.unloaded // without a queue it would have finished
	slowed := k.latest.Seconds()*(1-queueHigh) > k.unloaded
	return !k.guessed && roomy && common && near && (slowed || crowd > k.proven)
}

func (k *Knee) endRound() {
	s, before := k.round.summarize(), k.before
	k.round, k.before, k.guessed = latencyRound{}, latencySummary{}, false
	k.stall, k.proven = Seconds(stallFactor*s.high), s.peak
	k.sinceCut++
	mayCut, mayRaise := k.cuts.tick(), k.raises.tick()

	free := false // the latest cut cost no throughput, so there may be more queue to remove
	if before.mean > 0 {
		// In a queue, latency falls in proportion to concurrency, and otherwise not at all.
		// The line is drawn halfway, on a logarithmic scale.
		line := math.Sqrt(min(s.crowd/before.crowd, 1))
		lowFell := s.low < line*before.low
		if !lowFell {
			k.unloaded = s.low
		}
		if !lowFell || s.mean >= line*before.mean {
			k.cuts.fail()
			k.raises = backoff{}
			k.set(k.restore)
			return
		}
		k.cuts, free = backoff{}, s.throughput() > 0.9*before.throughput()
	}
	k.unloaded = min(k.unloaded, s.low)

	queue := (s.low - k.unloaded) / s.mean
	binds := k.limit > 0 && s.peak >= k.limit
	recheck := (binds || k.cuts.failures > 0) && k.sinceCut >= recheckRounds<<k.cuts.failures
	switch {
	case free && queue > queueHigh:
		k.try(s, headroom*(1-queue))
	case mayCut && queue > queueHigh && s.least > k.unloaded*(1+queueLow): // no answer gets past a standing queue
		k.try(s, max(headroom*(1-queue), firstCut))
	case free || recheck:
		k.try(s, blindCut)
	case mayRaise && binds && queue < queueLow:
		k.raised++
		if k.raised > 2 {
			k.raises = backoff{}
		}
		k.set(k.limit + max(k.limit*min(k.raised, 8)/8, 1))
	default:
		k.raised = min(k.raised, 1)
	}
}

// try cuts the limit to a share of the round's concurrency, for the next round to judge.
func (k *Knee) try(s latencySummary, share float64) {
	k.sinceCut = 0
	if crowd := int(math.Round(s.crowd)); crowd > 1 {
		k.before, k.restore = s, k.limit
		k.lower(min(int(math.Round(s.crowd*share)), crowd-1))
	}
}

func (k *Knee) lower(limit int) {
	if k.raised > 0 {
		k.raises.fail()
	}
	k.raised = 0
	k.set(max(limit, 1))
}

// set changes the limit, and starts a round once the change has taken effect.
func (k *Knee) set(limit int) {
	k.limit, k.round = limit, latencyRound{skip: max(k.active, limit)}
}

// A backoff counts the rounds until something that failed may be tried again.
type backoff struct{ failures, wait int }

func (b *backoff) fail() {
	b.failures = min(b.failures+1, maxDoublings)
	b.wait = 1 << b.failures
}

// tick counts a round, and reports whether the wait is over.
func (b *backoff) tick() bool {
	b.wait = max(b.wait-1, 0)
	return b.wait == 0
}

// A latencyRound collects answers in the order of their arrival. To pick them by
// when they were sent would favour the fast ones.
type latencyRound struct {
	skip        int // answers to leave out first
	began       time.Time
	n           int
	crowd, peak int // the sum and the most of the attempts in flight as each was sent
	seconds     [roundSize]float32
}

// add takes in an answer, and reports whether the round is complete.
func (r *latencyRound) add(now time.Time, took time.Duration, crowd int) bool {
	if r.skip > 0 {
		r.skip--
		return false
	}
	if r.n == 0 {
		r.began = now
	}
	r.seconds[r.n] = float32(took.Seconds())
	r.n++
	r.crowd, r.peak = r.crowd+crowd, max(r.peak, crowd)
	return r.n == roundSize || r.n >= roundLeast && now.Sub(r.began) >= roundTime
}

func (r *latencyRound) summarize() latencySummary {
	all := r.seconds[:r.n]
	slices.Sort(all)
	s := latencySummary{least: float64(all[0]), low: float64(all[r.n/4]), high: float64(all[r.n*3/4]), crowd: float64(r.crowd) / float64(r.n), peak: r.peak}
	usual := all[:r.n-r.n/32] // one long poll must not decide the mean
	for _, took := range usual {
		s.mean += float64(took) / float64(len(usual))
	}
	return s
}

// A latencySummary describes a round.
type latencySummary struct {
	least, low, mean, high float64 // seconds; low and high are the quartiles
	crowd                  float64 // the mean of the attempts in flight
	peak                   int
}

// throughput returns the answers a second, by Little's law.
func (s latencySummary) throughput() float64 { return s.crowd / s.mean }
