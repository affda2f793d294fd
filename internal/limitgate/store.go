package limitgate

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

const (
	// pollEvery is how often calls that an outage holds back ask whether it is over.
	pollEvery = 500 * time.Millisecond
	// renewEvery is how often the store is told what is in flight, if nothing else tells it.
	renewEvery = fleet.LeaseLife / 5
	// maxRetell is the longest between two tries to tell a store that is down of what it has missed.
	maxRetell = time.Minute
)

// A storeClient ties a Gate to the same count in other processes. It is the gate's Remote, and
// also the constraint that holds the gate after the store has said no, or while it is down.
//
// The gate's own ledger goes on counting this process's part, which is put back if the store loses the count.
// The gate's lock guards the fields, and is never held while the store is asked.
type storeClient struct {
	store      fleet.Store
	gate       *Gate
	id, sender string
	turn       chan struct{} // full during an exchange: there is one at a time, and it carries all news

	terms      *constraint.Terms // of the latest claim
	number     uint64            // of the latest request
	changes    changeLog
	held, told int64 // the cost of what has been granted and not freed; and what the store takes for that

	denial denial
	seen   sighting
	outage *outage // nil unless the store is down, or has only just come back
	pollAt time.Time

	timer   *time.Timer // for news that no call will carry
	timerAt time.Time   // zero unless it is set
}

// A denial is the store's latest no. It stands for dearer attempts too, until it is worth asking again.
type denial struct {
	terms      constraint.Terms
	cost       int64
	until, due time.Time
}

// A sighting is what the store said of the count in its latest reply.
type sighting struct {
	fleet.CountReply
	processes int
	at        time.Time
}

func newStoreClient(g *Gate, store fleet.Store, id string) *storeClient {
	sum := sha256.Sum256([]byte(id)) // it has the user's own words in it
	return &storeClient{store: store, gate: g, id: hex.EncodeToString(sum[:16]), sender: rand.Text()[:16], turn: make(chan struct{}, 1)}
}

// Check implements [constraint.Constraint].
func (s *storeClient) Check(now time.Time, d *constraint.Demand) constraint.Hold {
	if d.Cost == 0 {
		return constraint.Hold{}
	}
	if h := s.outage.check(now, d); h.Cause != "" {
		return h
	}
	no, t := &s.denial, d.Terms
	if !now.Before(no.until) || d.Cost < no.cost || *t != no.terms {
		return constraint.Hold{}
	}
	// Each process spreads the calls that it refuses by itself, so each does that at its share of the pace.
	h, processes := constraint.Hold{Cause: constraint.ByLimit, Until: no.until}, max(s.seen.processes, 1)
	if t.Window == 0 {
		h.Share = float64(d.Cost) * float64(processes) / float64(t.Max)
		return h
	}
	h.Bound, h.Gap, h.Refused = no.due, t.Gap(times(d.Cost, processes)), no.due.Sub(now)-t.Slack() > d.MaxWait
	if d.NoWait { // other processes may be ahead
		h.Bound = constraint.Later(no.due, no.until)
	}
	return h
}

// Charge implements [constraint.Constraint].
func (s *storeClient) Charge(now time.Time, a *constraint.Attempt) { s.outage.charge(now, a) }

// Report implements [constraint.Constraint]. It comes after that of the gate's own ledger.
func (s *storeClient) Report(now time.Time, a *constraint.Attempt, o *constraint.Outcome) {
	if a == nil || a.Terms.Window == 0 {
		return
	}
	move := change{stamp: a.Receipt, take: a.Cost, add: a.Cost, from: a.CountsFrom()}
	switch t := a.Terms; {
	case o.Correction != 0:
		s.outage.correct(now, a, o.Correction)
		s.correctLocked(now, t, a.Receipt, o.Correction)
	case a.Receipt <= 0 || t.Burst > 0:
	case move.from.UnixNano()-t.Stamp(a.SentAt) > int64(t.Margin()/4): // it was slow to get its connection
		s.changes.add(now, move)
		s.tellByLocked(now, now)
	case o.Loosened && !t.ByCost && t.Margin() > t.Window/25:
		// Only a short window gains enough by an early answer. A cost stays where settle will look for it.
		s.changes.add(now, move)
		s.tellByLocked(now, now.Add(t.Window/4))
	}
}

// correctLocked adds to the cost of a grant, or takes from it. Its receipt is the
// store's stamp, the negative of one among the outage's debts, or zero if it cost nothing.
func (s *storeClient) correctLocked(now time.Time, t *constraint.Terms, receipt, by int64) {
	switch {
	case by > 0 && s.outage.down():
		s.outage.owe(now, t, by)
	case by > 0:
		s.changes.add(now, change{add: by, from: now.Add(t.Margin())})
	case receipt > 0:
		s.changes.add(now, change{stamp: receipt, take: -by})
	default:
		s.outage.forgive(now, t, -receipt, -by)
	}
	s.scheduleLocked(now)
}

// Acquire implements [admit.Remote]. While the store is down it leaves the decision to Check, or fails closed.
func (s *storeClient) Acquire(c *admit.Claim) (granted bool, err error) {
	s.gate.Lock()
	s.terms = c.Terms
	s.gate.Unlock()
	if c.Cost == 0 {
		return true, nil
	}
	s.exchange(c, nil, func(now time.Time, reply *fleet.Reply) {
		switch {
		case reply.Down() && reply.Closed:
			err = reply.Err
			return
		case reply.Down():
			c.Receipt = -s.outage.owe(now, c.Terms, c.Cost)
		case reply.Admitted:
			c.Receipt = reply.Count.Stamp
		default:
			s.denyLocked(now, c, reply)
			return
		}
		granted, s.denial = true, denial{}
		s.held += c.Cost
	})
	return granted, err
}

func (s *storeClient) denyLocked(now time.Time, c *admit.Claim, reply *fleet.Reply) {
	known := constraint.Later(s.denial.due, now)
	s.denial = denial{*c.Terms, c.Cost, now.Add(reply.Retry), now.Add(reply.Earliest)}
	if s.denial.due.Sub(known) > pollEvery { // a short wait is not worth waking every tenant for
		s.gate.ChangedLocked()
	}
}

// Return implements [admit.Remote].
func (s *storeClient) Return(c *admit.Claim) {
	if c.Terms.Window > 0 && c.Cost > 0 {
		now := s.gate.Lock()
		s.correctLocked(now, c.Terms, c.Receipt, -c.Cost)
		s.gate.Unlock()
		s.flush()
	}
	s.Release(c.Cost)
}

// Release implements [admit.Remote].
func (s *storeClient) Release(cost int64) {
	s.gate.Lock()
	s.held -= cost
	leased := s.told > 0
	s.gate.Unlock()
	if leased {
		s.flush()
	}
}

// Poll implements [admit.Remote].
func (s *storeClient) Poll() {
	now := s.gate.Lock()
	due := s.outage != nil && !now.Before(s.pollAt)
	if due {
		s.pollAt = now.Add(pollEvery)
	}
	s.gate.Unlock()
	if due {
		s.exchange(nil, nil, nil)
	}
}

// flush tells the store of any changes and freed slots, unless another exchange has done so meanwhile.
func (s *storeClient) flush() {
	s.exchange(nil, func() bool { return len(s.changes.pending) > 0 || s.told > s.leasedLocked() }, nil)
}

// leasedLocked returns what the store should count as in flight.
func (s *storeClient) leasedLocked() int64 {
	if s.terms.Window > 0 {
		return 0
	}
	return s.held
}

// exchange tells the store this process's news, and asks for c unless that is nil. It does nothing if
// wanted says so when its turn has come. Both functions are optional, and run with the gate locked.
func (s *storeClient) exchange(c *admit.Claim, wanted func() bool, then func(time.Time, *fleet.Reply)) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()

	now := s.gate.Lock()
	if wanted != nil && !wanted() {
		s.gate.Unlock()
		return
	}
	count := s.requestLocked(now, c)
	s.gate.Unlock()

	reply := s.store.Exchange(fleet.Request{Count: count, Admit: c != nil})

	now = s.gate.Lock()
	defer s.gate.Unlock()
	if reply.Down() {
		s.noteFailureLocked(now, count, &reply)
	} else {
		s.noteReplyLocked(now, count, &reply)
	}
	if then != nil {
		then(now, &reply)
	}
	s.scheduleLocked(now)
}

func (s *storeClient) requestLocked(now time.Time, c *admit.Claim) *fleet.Count {
	s.number++
	count := &fleet.Count{ID: s.id, Sender: s.sender, Number: s.number}
	if c != nil {
		s.terms, count.Cost, count.Patience = c.Terms, c.Cost, patienceOf(now, c)
	}
	count.Terms, count.Held = *s.terms, s.leasedLocked()
	count.Changes, count.Earlier = s.changes.send(now)
	s.told = max(s.told, count.Held) // so that a slot that is freed meanwhile is told of next
	return count
}

// patienceOf returns how long a claim would wait for room.
func patienceOf(now time.Time, c *admit.Claim) time.Duration {
	p := &c.Patience
	if p.NoWait {
		return -1
	}
	patience := min(p.MaxWait, constraint.Forever) + c.Terms.Slack()
	if !p.Deadline.IsZero() {
		patience = min(patience, p.Deadline.Sub(now))
	}
	return patience
}

func (s *storeClient) noteFailureLocked(now time.Time, count *fleet.Count, reply *fleet.Reply) {
	if s.outage == nil || s.outage.over(now) {
		s.outage = newOutage(now, &count.Terms, &s.seen, reply)
	}
	s.outage.backAt, s.denial = time.Time{}, denial{}
}

func (s *storeClient) noteReplyLocked(now time.Time, count *fleet.Count, reply *fleet.Reply) {
	loosened := len(count.Changes) > 0 || count.Held < s.told
	s.changes.confirm(len(count.Changes))
	s.told = count.Held
	if reply.Admitted && count.Terms.Window == 0 {
		s.told += count.Cost
	}

	waiting, lost := len(s.changes.pending), s.seen.Born != "" && s.seen.Born != reply.Count.Born
	s.seen = sighting{reply.Count, reply.Processes, now}
	if lost { // the gate's own ledger has the debts in it too
		s.changes.pending = nil
		s.changes.addLedger(now, &count.Terms, &s.gate.limit.Ledger, 1)
	}
	if o := s.outage; o != nil {
		if !lost {
			s.changes.addLedger(now, &count.Terms, &o.debts, o.processes)
		}
		o.debts, o.backAt = constraint.Ledger{}, constraint.Earlier(o.backAt, now)
		if o.over(now) {
			s.outage, loosened = nil, true
		}
	}
	if len(s.changes.pending) > waiting || lost {
		s.tellByLocked(now, now)
	}
	if loosened {
		s.denial.until = time.Time{}
		s.gate.WakeLocked()
	}
}

// scheduleLocked sees to it that the store hears all news, and that leases are renewed, even if no call comes.
func (s *storeClient) scheduleLocked(now time.Time) {
	switch o := s.outage; {
	case s.leasedLocked() > 0:
		s.tellByLocked(now, now.Add(renewEvery))
	case o.down() && s.newsLocked(now):
		s.tellByLocked(now, now.Add(min(max(now.Sub(o.since)/8, pollEvery), maxRetell)))
	}
}

// newsLocked reports whether the store has yet to hear of something that still counts.
func (s *storeClient) newsLocked(now time.Time) bool {
	if s.terms.Window == 0 {
		return s.told > 0 && now.Sub(s.seen.at) < fleet.LeaseLife
	}
	untold := len(s.changes.pending) > 0 && now.Sub(s.changes.latest) < s.terms.Window+s.terms.Slack()
	return untold || s.outage.down() && s.outage.debts.Used(now, s.terms) > 0
}

func (s *storeClient) tellByLocked(now, at time.Time) {
	if !s.timerAt.IsZero() && !at.Before(s.timerAt) {
		return
	}
	s.timerAt = at
	if s.timer == nil {
		s.timer = time.AfterFunc(at.Sub(now), s.tell)
	} else {
		s.timer.Reset(at.Sub(now))
	}
}

func (s *storeClient) tell() {
	s.exchange(nil, func() bool {
		s.timerAt = time.Time{}
		return s.leasedLocked() > 0 || s.newsLocked(time.Now())
	}, nil)
}
