// Package hostgate puts together the constraints that guard one host, and keeps
// them in step with its settings, its answers and other processes.
package hostgate

import (
	"slices"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/place"
)

// Settings are a host's limits. Zero or less means no limit.
type Settings struct {
	Rate            float64 // finite, and not negative
	Burst           int
	Jitter          time.Duration
	Concurrency     int
	MaxQueue        int
	MaxPause        time.Duration
	Adaptive        bool // learn the host's rate from its throttles
	AutoConcurrency bool // find the concurrency at which it starts to queue
	IgnoreQuota     bool
	InferScope      bool // throttles and quotas may bind only a part of the host
	BanAfter        int  // calls turned away in a row that mean a ban
	BanPause        time.Duration
}

// A Host is a gate with the standard constraints, and the queue of calls that need no
// other gate. Most hosts never push back, so a constraint is made only once it has work to do.
//
// Call [Host.Init] first. It is then safe for concurrent use.
type Host struct {
	Queue admit.Queue

	gate     admit.Gate // its lock guards what follows
	settings *Settings
	served   place.Place // of the latest call that succeeded, where bans are watched for

	quota   *constraint.Quota
	pause   *constraint.Pause
	guard   constraint.Guard
	slots   constraint.Slots
	store   *storeClient
	rate    *constraint.Rate
	ban     *constraint.Ban
	learned *constraint.Learned
	spacing *constraint.Spacing
	ramp    *constraint.Ramp
	latency *latencyLimits
	part    *part
}

// listLocked gives the gate the constraints that exist, in the order in which they
// are asked. A new one goes here. Those that stop all traffic come before those that
// pace it, and the quota before the pause that carries out its waits.
func (h *Host) listLocked() {
	list := make([]constraint.Constraint, 0, 16)
	add := func(exists bool, c constraint.Constraint) {
		if exists {
			list = append(list, c)
		}
	}
	add(h.quota != nil, h.quota)
	add(h.part.budgetOrNil() != nil, h.part.budgetOrNil())
	add(h.pause != nil, h.pause)
	add(h.part != nil, h.part)
	add(h.guard.Breaker != nil, &h.guard)
	add(h.slots.Limit > 0, &h.slots)
	add(h.store != nil, h.store)
	add(h.rate != nil, h.rate)
	add(h.ban != nil, h.ban)
	add(h.learned != nil, h.learned)
	add(h.spacing != nil, h.spacing)
	add(h.ramp != nil, h.ramp)
	list = h.latency.appendTo(list)
	h.gate.Constraints = slices.Clone(list)
}

// Init readies a new host. The breaker and the sharing may be nil.
func (h *Host) Init(breaker constraint.Breaker, sharing *Sharing) {
	h.settings, h.guard.Breaker = new(Settings), breaker
	if sharing != nil {
		h.store = &storeClient{host: h, Sharing: *sharing}
		h.gate.Remote = h.store
	}
	h.Queue.Init(&h.gate)
	h.listLocked()
}

// Configure changes the settings, for waiting calls too. It grants no fresh burst.
// Hosts share their settings, which must not change afterwards.
func (h *Host) Configure(s *Settings) {
	now := h.gate.Lock()
	defer h.gate.Unlock()
	if h.store != nil && *s != *h.settings {
		h.store.forgetDenial()
	}
	h.settings, h.gate.MaxQueue = s, s.MaxQueue
	if !s.Adaptive {
		h.learned = nil
	}
	if s.BanAfter <= 0 {
		h.ban = nil
	}
	if h.part.budgetOrNil() != nil {
		h.pauseLocked(now)
	}
	if s.IgnoreQuota {
		h.dropQuotaLocked(now)
	}
	h.applyLocked(now)
}

// applyLocked gives each constraint its settings, and this process's share of each limit.
func (h *Host) applyLocked(now time.Time) {
	s, processes := h.settings, h.store.split()
	share := 1 / float64(processes)

	h.slots.Limit = 0
	if s.Concurrency > 0 {
		h.slots.Limit = int64(max(s.Concurrency/processes, 1))
	}
	if h.rate == nil && s.Rate > 0 {
		h.rate = new(constraint.Rate)
	}
	if h.rate != nil {
		h.rate.Set(now, s.Rate*share, s.Burst/processes, h.gate.LoadLocked().Started > 0)
	}
	if h.spacing != nil || s.Jitter > 0 {
		h.spacingLocked().Jitter = s.Jitter
	}
	if h.pause != nil {
		h.pause.MaxPause = s.MaxPause
		if h.ramp == nil && s.Rate == 0 {
			h.ramp = new(constraint.Ramp)
		}
	}
	if h.ban != nil {
		h.ban.Share(now, share)
	}
	if h.learned != nil {
		h.learned.Share(now, share)
	}
	h.applyKneeLocked()
	h.listLocked()
	if until := h.pause.State(now).Until; !until.IsZero() { // a new bucket has yet to hear of it
		h.gate.ReportLocked(nil, &constraint.Outcome{Resume: until})
	}
	h.gate.ChangedLocked()
}

func (h *Host) pauseLocked(now time.Time) *constraint.Pause {
	if h.pause == nil {
		h.pause = new(constraint.Pause)
		h.applyLocked(now)
	}
	return h.pause
}

func (h *Host) learnedLocked(now time.Time) *constraint.Learned {
	if h.learned == nil {
		h.learned = &constraint.Learned{Pause: h.pauseLocked(now)}
		h.applyLocked(now)
	}
	return h.learned
}

func (h *Host) banLocked(now time.Time) *constraint.Ban {
	if h.ban == nil {
		h.ban = new(constraint.Ban)
		h.applyLocked(now)
	}
	return h.ban
}

func (h *Host) spacingLocked() *constraint.Spacing {
	if h.spacing == nil {
		h.spacing = &constraint.Spacing{NextToken: h.nextTokenLocked}
		h.listLocked()
	}
	return h.spacing
}

// bucketsLocked returns the token buckets that exist.
func (h *Host) bucketsLocked(room *[3]*constraint.Rate) []*constraint.Rate {
	buckets := room[:0]
	if h.rate != nil {
		buckets = append(buckets, h.rate)
	}
	if h.ban != nil {
		buckets = append(buckets, h.ban.Bucket())
	}
	if h.learned != nil {
		buckets = append(buckets, h.learned.Bucket())
	}
	return buckets
}

func (h *Host) nextTokenLocked(now time.Time) time.Time {
	for _, b := range h.bucketsLocked(new([3]*constraint.Rate)) {
		now = b.Due(now, 1)
	}
	return now
}

// extendPauseLocked makes the pause last at least d, for a reason that is no answer of the host's.
func (h *Host) extendPauseLocked(now time.Time, d time.Duration, cause constraint.Cause) {
	var o constraint.Outcome
	h.pauseLocked(now).Extend(now, d, d, cause, &o)
	h.gate.ReportLocked(nil, &o)
	if h.store != nil {
		h.store.noteAnswerLocked(&o)
	}
}

func (h *Host) liftPauseLocked(now time.Time) {
	if h.pause != nil {
		var o constraint.Outcome
		h.pause.Lift(now, &o)
		h.gate.ReportLocked(nil, &o)
	}
}

// dropQuotaLocked forgets the count, and ends the part of the pause that only
// the quota asked for. A shared pause stays, since the store would still enforce it.
func (h *Host) dropQuotaLocked(now time.Time) {
	h.quota = nil
	if p := h.pause.State(now); h.store == nil && p.Cause == constraint.ByQuota {
		h.liftPauseLocked(now)
		h.extendPauseLocked(now, p.ThrottleEnd.Sub(now), constraint.ByPause)
	}
}

// Resume ends the pause, whatever caused it, and forgets the quota.
func (h *Host) Resume() {
	now := h.gate.Lock()
	defer h.gate.Unlock()
	h.resumeLocked(now)
}

func (h *Host) resumeLocked(now time.Time) {
	h.liftPauseLocked(now)
	if h.ban != nil {
		h.ban.Lift(now)
	}
	if h.quota != nil {
		h.quota.Forget()
	}
	if b := h.part.budgetOrNil(); b != nil {
		b.Forget()
	}
	h.gate.ChangedLocked()
}

// Recheck tells the host that its breaker has changed.
func (h *Host) Recheck() {
	h.gate.Lock()
	defer h.gate.Unlock()
	h.gate.ChangedLocked()
}

// Space keeps attempts at least gap apart, or MaxPause if that is less, and reports whether
// that is a change. Anyone can lengthen the gap; only the one that it was set for can shorten it.
func (h *Host) Space(gap time.Duration, forWhom string) bool {
	h.gate.LockAt(time.Time{})
	defer h.gate.Unlock()
	gap = min(gap, constraint.OrForever(h.settings.MaxPause))
	if was := h.spacing.Gap(); gap == was || gap < was && forWhom != h.spacing.Owner {
		return false
	}
	h.spacingLocked().Owner = forWhom
	h.spacing.SetGap(gap, h.gate.LoadLocked().LastStart)
	h.gate.ChangedLocked()
	return true
}
