package hostgate

import (
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/place"
)

// Answered tells the constraints what came of c's attempt at the given time. Where pauses,
// learning or quotas are wanted, it must follow every admission, before the slot is freed.
func (h *Host) Answered(c *admit.Call, a *constraint.Answer, at time.Time) constraint.News {
	defer h.store.flush()
	now := h.gate.LockAt(at)
	defer h.gate.Unlock()
	h.watchLatencyLocked(c)
	return h.answeredLocked(now, c.Attempt(0), c.Outcome(a))
}

func (h *Host) answeredLocked(now time.Time, a *constraint.Attempt, o *constraint.Outcome) constraint.News {
	if h.settings.IgnoreQuota { // the call may have begun under other settings
		o.HasQuota, o.Reset = false, 0
	}
	if h.quota == nil && h.part.budgetOrNil() == nil && (o.HasQuota || o.Reset > 0) {
		h.quota = h.newQuotaLocked(now)
		h.listLocked()
	}
	if h.quota != nil {
		h.quota.Weigh(now, a, o)
	}
	if o.Overloaded && h.settings.Adaptive {
		h.judgeOverloadLocked(now, a, o)
	}
	if o.Throttled || o.Wait > 0 {
		h.pauseLocked(now)
	}
	if o.Throttled && h.settings.Adaptive && !o.Explained() {
		h.learnedLocked(now).Judge(now, a, o)
	}
	if a.Strayed() {
		h.gate.AmendLocked(a, o)
	} else {
		h.gate.ReportLocked(a, o)
	}
	if o.Measured != nil && h.settings.Adaptive && h.learned.Rate(now) == 0 {
		h.learnedLocked(now).Adopt(now, *o.Measured, 0, h.gate.LoadLocked())
		o.Rate, o.NewLesson = o.Measured.Rate, true
	}
	o.Concurrency = h.belowSetLocked(o.Concurrency)
	if h.store != nil {
		h.store.noteAnswerLocked(o)
		if o.HasQuota {
			h.store.memoLocked(now)
		}
	}
	if o.Rate > 0 {
		o.Rate = h.learnedRateLocked(now)
	}
	return o.News
}

// judgeOverloadLocked makes a bare 503 a throttle, unless the host has answered nothing else or its breaker is open.
// The breaker is spared it only amid successes: right after one, or while other attempts may yet be.
func (h *Host) judgeOverloadLocked(now time.Time, a *constraint.Attempt, o *constraint.Outcome) {
	load := h.gate.LoadLocked()
	busy := load.Unanswered > a.Cost
	o.Throttled = busy || load.Served
	o.PushedBack = busy || load.Served && (h.pause.FollowsSuccess(a) || h.learned.Explains(now))
	if h.guard.Breaker != nil {
		if opened, _, _ := h.guard.Breaker.Hold(now); !opened.IsZero() {
			o.PushedBack = false
		}
	}
	if !o.PushedBack {
		o.Step = 0
	}
}

// Ended tells how a call to a place ended: turned away, or with a success. If that makes a ban, it returns the pause.
func (h *Host) Ended(turnedAway bool, at place.Place) time.Duration {
	defer h.store.flush()
	now := h.gate.Lock()
	defer h.gate.Unlock()
	s := h.settings
	if !turnedAway {
		h.served = at
	}
	if s.BanAfter <= 0 || h.ban == nil && !turnedAway || h.pause.State(now).Cause == constraint.ByBan {
		return 0
	}
	if !turnedAway {
		if h.ban.Succeeded(now) {
			h.gate.WakeLocked()
			h.store.noteBanLocked(now)
		}
		return 0
	}
	length := h.banLocked(now).TurnedAwayAt(now, constraint.BanSettings{After: s.BanAfter, First: s.BanPause, MaxPause: s.MaxPause}, h.ceilingLocked(now), at, h.served)
	if length > 0 {
		h.learned = nil // what was measured as the ban began says nothing of the limit
		h.extendPauseLocked(now, length, constraint.ByBan)
		h.applyLocked(now)
		h.store.noteBanLocked(now)
	}
	return length
}
