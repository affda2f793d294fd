package hostgate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

const (
	// A host asks the store this often whether its pause or the outage is over, and a few times more after a rest.
	pollEvery = 500 * time.Millisecond
	pollBurst = 4

	// rejoinTime is how long a process keeps to its share after an outage. The
	// others do not find the store at the same moment, and until they do it cannot count what they send.
	rejoinTime = 2 * time.Second

	// sameEnd is how much later the shared pause may seem to end only because its news took time to come.
	sameEnd = 50 * time.Millisecond
)

// pauseCauses are the store's words for the causes of a pause.
var pauseCauses = map[constraint.Cause]string{constraint.ByPause: "throttled", constraint.ByQuota: "quota", constraint.ByBan: "blocked"}

// Sharing says where a host's limits are shared with other processes.
type Sharing struct {
	Store fleet.Store
	Key   fleet.Key
	// OnParts, if set, is given what other processes tell of the host's parts. The host's gate is locked meanwhile.
	OnParts func(note string)
}

// A storeClient ties a Host to the same host in other processes. It is the gate's
// Remote, and also the constraint that holds the gate after the store has said no.
//
// Every exchange carries this process's news and brings back that of the others. The
// gate's lock guards the fields, and is never held while the store is asked.
type storeClient struct {
	Sharing
	host *Host

	denial constraint.Hold // the store's latest no, until it is worth asking again
	pollAt time.Time
	leases int64 // slots held at the store

	inFlight int64         // in the whole fleet, at the latest request for admission
	movedAt  time.Time     // when the fleet's admissions were last seen to change
	stalled  time.Duration // for how long they had not, if the latest exchange found no slot

	seen   int       // processes that shared this state at the latest exchange
	share  int       // during an outage and just after, the processes among which the limits are split
	backAt time.Time // when the store first answered after one

	pauses, pausesSent uint64 // times that the pause has grown, and how many of them the store knows of
	resumed            string // names the latest Resume
	pastQuota          bool   // the latest grant lay beyond the end of the quota
	notes              sharedNotes
	memo               fleet.Memo // of the quota, if the store has yet to hear of it
}

// split returns the number by which the limits are divided. s may be nil.
func (s *storeClient) split() int {
	if s == nil {
		return 1
	}
	return max(s.share, 1)
}

// processes returns how many have lately shared the state. s may be nil.
func (s *storeClient) processes() int {
	if s == nil {
		return 1
	}
	return s.seen
}

// Check implements [constraint.Constraint].
func (s *storeClient) Check(now time.Time, _ *constraint.Demand) (h constraint.Hold) {
	if now.Before(s.denial.Until) {
		h = s.denial
	}
	if s.watchingLocked(now) {
		h.Review = constraint.Later(s.pollAt, now.Add(pollEvery))
	}
	return h
}

// Charge implements [constraint.Constraint]. It adds the other processes' attempts to those alongside a.
// While the store cannot count them, each process is taken to do as this one does.
func (s *storeClient) Charge(now time.Time, a *constraint.Attempt) {
	if n := int64(s.share); n > 1 && s.backAt.IsZero() {
		s.inFlight = (a.Alongside + 1) * n
		s.host.learned.CountOthers(now, n-1, s.inFlight, s.host.gate.LoadLocked())
		a.Elsewhere += n - 1
	}
	a.Alongside = max(a.Alongside, s.inFlight-1)
}

// Report implements [constraint.Constraint].
func (*storeClient) Report(time.Time, *constraint.Attempt, *constraint.Outcome) {}

func (s *storeClient) forgetDenial() { s.denial = constraint.Hold{} }

// watchingLocked reports whether a pause or an outage holds the host back, of whose end only the store can tell.
func (s *storeClient) watchingLocked(now time.Time) bool {
	return s.share > 1 || !s.host.pause.State(now).Until.IsZero()
}

// Acquire implements [admit.Remote]. While the store is down it grants everything, or fails closed.
func (s *storeClient) Acquire(claim *admit.Claim) (bool, error) {
	granted, err := s.acquire(claim)
	if !granted && claim.Receipt > 0 {
		s.Return(claim)
	}
	return granted, err
}

// acquire is Acquire, but may decline a grant, whose receipt it then leaves in the claim.
func (s *storeClient) acquire(claim *admit.Claim) (bool, error) {
	h := s.host
	now := h.gate.Lock()
	settings, x := h.settings, s.beginLocked(now)
	x.Admit, x.Concurrency, x.Spacing = true, s.slotsLocked(now), h.spacing.Gap()
	x.Rate, x.Burst = s.wantedLocked(now)
	if s.pastQuota {
		gap := h.quota.FleetGap(now, s.notes.admissions)
		x.Spacing, s.pastQuota = max(x.Spacing, gap), gap > 0 // later answers may have moved the quota's end
	}
	if settings.Jitter > 0 {
		x.Jitter = rand.N(settings.Jitter)
	}
	h.gate.Unlock()

	reply := s.Store.Exchange(x.Request)

	now = h.gate.Lock()
	defer h.gate.Unlock()
	s.noteSlotsLocked(now, &reply)
	s.finishLocked(now, &x, &reply)
	switch {
	case reply.Down() && reply.Closed:
		return false, reply.Err
	case reply.Down():
		return true, nil
	case reply.Admitted && x.Concurrency > 0:
		s.leases++
	case reply.Admitted && h.learned.Concurrency(now) > 0:
		// The reply brought the limit, so this grant has no slot. Were the attempt refused, it would
		// seem to have been alone, and the fleet would take the limit for a rate. Ask again.
		return false, nil
	case !reply.Admitted && reply.Pause.For <= 0 && *h.settings == *settings:
		s.denial = constraint.Hold{Cause: constraint.ByRate, Until: now.Add(reply.Retry), Bound: now.Add(reply.Earliest)}
		if reply.Full {
			s.denial.Cause, s.denial.Share = constraint.ByConcurrency, 1/float64(max(x.Concurrency, 1))
		}
	}
	if !reply.Admitted {
		return false, nil
	}
	claim.Receipt = reply.Admissions
	gap, wasPast := h.quota.FleetGap(now, reply.Admissions-1), s.pastQuota
	if s.pastQuota = gap > 0; s.pastQuota && !wasPast { // the last of the quota may be in flight
		s.denial = constraint.Hold{Cause: constraint.ByQuota, Until: now.Add(gap)}
		return false, nil
	}
	return true, nil
}

// slotsLocked returns the lower of the set concurrency and the learned one, or zero if attempts need no slot.
// At a host that has pushed back they always take one, so that the store counts them.
func (s *storeClient) slotsLocked(now time.Time) int {
	h := s.host
	slots := constraint.Lower(max(h.settings.Concurrency, 0), h.learned.FleetConcurrency(now, s.stalled))
	if slots == 0 && h.learned.Active(now) {
		return math.MaxInt32
	}
	return slots
}

// noteSlotsLocked takes in what the reply to a request for admission says of the fleet's slots.
func (s *storeClient) noteSlotsLocked(now time.Time, reply *fleet.Reply) {
	if reply.Admissions != s.notes.admissions || s.movedAt.IsZero() {
		s.movedAt = now
	}
	s.inFlight, s.stalled = reply.InFlight, 0
	if reply.Full {
		s.stalled = now.Sub(s.movedAt)
	}
}

// wantedLocked returns the lowest of the set rate, the learned one and a ban's, and the burst that goes with it.
func (s *storeClient) wantedLocked(now time.Time) (rate float64, burst int) {
	h := s.host
	rate, burst = h.settings.Rate, max(h.settings.Burst, 1)
	if banned := h.ban.Rate(now); banned > 0 {
		rate, burst = constraint.Lower(rate, banned), 1
	}
	learned, slack := h.learned.Ceiling(now)
	switch {
	case constraint.Lower(rate, learned) == rate:
		return rate, burst
	case rate == 0:
		return learned, slack
	}
	return learned, min(burst, slack)
}

// Return implements [admit.Remote].
func (s *storeClient) Return(c *admit.Claim) { s.Release(c.Cost) }

// Release implements [admit.Remote]. It gives back a slot if the store counts more than are in use.
func (s *storeClient) Release(int64) {
	gate := &s.host.gate
	gate.Lock()
	spare := s.leases > gate.LoadLocked().InFlight
	if spare {
		s.leases--
	}
	gate.Unlock()
	if !spare {
		return
	}
	s.Store.Release(s.Key)

	gate.Lock()
	defer gate.Unlock()
	if s.denial.Cause == constraint.ByConcurrency {
		s.forgetDenial()
		gate.WakeLocked()
	}
}

// Poll implements [admit.Remote].
func (s *storeClient) Poll() {
	s.exchangeIf(func(now time.Time) bool {
		due := s.watchingLocked(now) && !now.Before(s.pollAt)
		if due {
			s.pollAt = constraint.Later(s.pollAt, now.Add(-pollBurst*pollEvery)).Add(pollEvery)
		}
		return due
	})
}

// flush tells the store at once of a new pause, note or refusal. s may be nil.
func (s *storeClient) flush() {
	if s != nil {
		s.exchangeIf(func(time.Time) bool {
			return s.pauses != s.pausesSent || s.notes.refused > 0 || s.memo.Text != "" || s.notes.unsent != fleet.Notes{}
		})
	}
}

// exchangeIf makes an exchange that asks for no admission, if due says so under the lock.
func (s *storeClient) exchangeIf(due func(now time.Time) bool) {
	gate := &s.host.gate
	now := gate.Lock()
	if !due(now) {
		gate.Unlock()
		return
	}
	x := s.beginLocked(now)
	gate.Unlock()

	reply := s.Store.Exchange(x.Request)

	now = gate.Lock()
	defer gate.Unlock()
	s.finishLocked(now, &x, &reply)
}

// An exchange is a request that is on its way to the store.
type exchange struct {
	fleet.Request
	pauses uint64
}

// beginLocked returns a request with this process's news.
func (s *storeClient) beginLocked(now time.Time) exchange {
	x := exchange{fleet.Request{Key: s.Key, News: s.pauses != s.pausesSent, Resumed: s.resumed, Notes: s.notes.unsent}, s.pauses}
	x.Refused, s.notes.refused = s.notes.refused, 0
	x.Quota, s.memo = s.memo, fleet.Memo{}
	if p := s.host.pause.State(now); !p.Until.IsZero() {
		x.Pause = fleet.Pause{For: p.Until.Sub(now), Cause: pauseCauses[p.Cause]}
	}
	return x
}

// finishLocked takes in the news of the other processes.
func (s *storeClient) finishLocked(now time.Time, x *exchange, reply *fleet.Reply) {
	h := s.host
	if share := s.nextShare(now, reply); share != s.share {
		s.share = share
		s.forgetDenial()
		h.applyLocked(now)
	}
	if reply.Down() {
		return
	}
	if s.pauses == x.pauses { // else a newer pause is on its way to the store
		s.pausesSent = s.pauses
		if reply.Resumed != s.resumed && reply.Resumed != "" && !x.News && x.Pause.For > 0 {
			h.resumeLocked(now)
		}
		s.resumed = reply.Resumed
	}
	h.recallLocked(now, reply.Quota)
	if h.quota != nil {
		h.quota.Processes = s.seen
	}
	s.adoptPauseLocked(now, reply.Pause)
	s.notes.countLocked(now, h, &x.Request, reply)
	if s.notes.unsent == x.Notes {
		s.notes.unsent = fleet.Notes{}
		s.notes.adoptLocked(now, h, reply)
	}
	if reply.Admitted && h.gate.LoadLocked().Started == 0 { // the notes' limits must not cost the first attempt its grant
		for _, b := range h.bucketsLocked(new([3]*constraint.Rate)) {
			b.Fill()
		}
	}
}

// nextShare returns the number of processes among which the limits are split after reply, or zero.
func (s *storeClient) nextShare(now time.Time, reply *fleet.Reply) int {
	if reply.Down() {
		s.backAt = time.Time{}
		return cmp.Or(s.seen, reply.Processes)
	}
	if s.share > 1 {
		s.backAt = constraint.Earlier(s.backAt, now)
		if now.Sub(s.backAt) < rejoinTime {
			return s.share
		}
	}
	s.seen = reply.Processes
	return 0
}

func (s *storeClient) adoptPauseLocked(now time.Time, p fleet.Pause) {
	if mine := s.host.pause.State(now).Until; p.For <= 0 || !mine.IsZero() && now.Add(p.For).Sub(mine) < sameEnd {
		return
	}
	cause := constraint.ByPause
	for c, name := range pauseCauses {
		if name == p.Cause {
			cause = c
		}
	}
	known := s.pauses == s.pausesSent
	s.host.extendPauseLocked(now, p.For, cause)
	if known { // the store's own pause is no news to it
		s.pausesSent = s.pauses
	}
}

// noteAnswerLocked has the store told of what an outcome changed.
func (s *storeClient) noteAnswerLocked(o *constraint.Outcome) {
	if o.Grew {
		s.pauses++
	}
	if o.Heeded || o.Tolerated {
		s.notes.refused++
	}
	if o.NewLesson {
		s.notes.writeLesson(s.host.learned.Lesson())
	}
}

// noteBanLocked has the store told of a ban, or of its pardon. s may be nil.
func (s *storeClient) noteBanLocked(now time.Time) {
	if s != nil {
		s.notes.writeBan(s.host.ban.Rate(now), s.host.ban.Length())
	}
}
