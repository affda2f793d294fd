package parts

import (
	"maps"
	"slices"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hint"
)

// maxName bounds the name of a bucket or a unit. A quota with a longer one is kept as if it had none.
const maxName = 200

// An Answer is what came of an attempt.
type Answer struct {
	Request
	Plan *Plan // that it passed
	Call *admit.Call
	At   time.Time

	Status int         // zero without a response
	Quotas hint.Quotas // sorted
	// Cost returns the attempt's cost at a part with the given unit.
	Cost func(unit string) int64
}

// A Verdict is what the parts made of an answer.
type Verdict struct {
	Host    constraint.Answer // what is left of it for the host's own gate
	News    []constraint.News // of the parts
	Revised bool              // calls that wait on a guess should look again
}

// Concerns reports whether an answer to a request without a credential has anything for a part.
func Concerns(quotas hint.Quotas) bool { return slices.ContainsFunc(quotas, hasPart) }

func hasPart(q hint.Named) bool {
	return q.Remaining >= 0 && len(q.Bucket)+len(q.Unit) <= maxName && (q.Requests && q.Bucket != "" || !q.Requests && q.Limit > 0)
}

// WithQuotas returns a with quotas that are kept as one.
func WithQuotas(a constraint.Answer, quotas hint.Quotas) constraint.Answer {
	q, ok := quotas.Binding()
	a.Quota, a.HasQuota = constraint.QuotaReading(q), ok && q.Remaining >= 0
	if a.Throttled {
		a.Reset = quotas.RefusalReset()
	}
	return a
}

// A share is one part's share of an answer.
type share struct {
	key    Key
	part   *Part
	answer constraint.Answer
}

// Answered shares an answer out among the parts. said is what the host said, without its quotas.
func (s *Set) Answered(a *Answer, said constraint.Answer) (v Verdict) {
	shares, hold, forget := s.shareOut(a, said, &v)
	if forget {
		s.host.ForgetLimits()
	}
	passed := a.Plan.Parts()
	for _, part := range passed {
		if !slices.ContainsFunc(shares, func(sh share) bool { return sh.part == part }) {
			shares = append(shares, share{part.Key, part, bystander(said)})
		}
	}
	for _, sh := range shares {
		var record *constraint.Attempt
		if i := slices.Index(passed, sh.part); i >= 0 {
			record = a.Call.Attempt(1 + i)
		} else {
			record = new(a.Call.Attempt(0).Stray(a.Cost(sh.key.Unit)))
		}
		if said.Throttled || a.Status == 0 {
			sh.answer.Correction = -record.Cost
		}
		if news := sh.part.Answered(record, a.Call.Outcome(&sh.answer), a.At); news != (constraint.News{Cause: news.Cause}) {
			v.News, v.Revised = append(v.News, news), v.Revised || news.Pause > 0
		}
		if until := sh.part.PausedUntil(); (sh.answer.Throttled || sh.answer.Spent()) && until.After(hold.until) {
			hold.until, hold.part = until, sh.part
		}
	}
	if note := s.finish(shares, hold); note != "" {
		s.host.ShareParts(note)
	}
	if trial := a.Plan.trial; trial != nil {
		trial.Lock()
		defer trial.Unlock()
		trial.ReportLocked(a.Call.Attempt(1+len(passed)), a.Call.Outcome(&constraint.Answer{}))
	}
	return v
}

// bystander returns what a gate hears of an answer whose throttle and quotas belong to others.
func bystander(said constraint.Answer) constraint.Answer {
	return constraint.Answer{Accepted: said.Accepted}
}

// shareOut learns from an answer, and returns the parts that it speaks of and the hold that it may cause.
// It reports whether what the host's own gate has learned belongs to parts from now on.
func (s *Set) shareOut(a *Answer, said constraint.Answer, v *Verdict) (shares []share, h hold, forget bool) {
	load := s.host.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usedAt = a.At
	s.noteCredentialLocked(a.Credential)

	own, draws, rest := split(a.Quotas)
	if wasDistinct := s.routes.distinct; len(draws) > 0 || a.Credential != "" && said.Accepted && a.Status < 400 {
		v.Revised = s.routes.learn(a.Method, a.Path, draws)
		forget = s.routes.distinct != wasDistinct
	}
	// A 503 says that the server is unwell, whoever asks.
	refused := said.Throttled && a.Status != 503
	was := s.inference.counting
	h = s.inferLocked(a, said, refused)
	switch is := s.inference.counting; {
	case is == was:
	case is == together:
		said.MinWait = max(said.MinWait, s.inference.hold.until.Sub(a.At))
		s.poolLocked(a.At)
	case was == together:
		s.routes.changed, forget = true, true
	}
	owner := s.ownerLocked(a.Credential)
	if s.keptAsOneLocked(owner, draws) {
		own, rest = nil, a.Quotas
	}

	whole := WithQuotas(said, rest)
	blamed := false
	for _, q := range own {
		answer := bystander(said)
		answer.Quota, answer.HasQuota = constraint.QuotaReading(q.Quota), true
		if said.Throttled && (q.Remaining == 0 || !q.Requests && q.Remaining < q.Limit/2 && !h.spent) {
			answer.Throttled, answer.Wait, answer.MinWait, answer.Step, answer.Reset = true, said.Wait, said.MinWait, said.Step, max(q.Reset, 0)
			blamed = true
		}
		shares = append(shares, share{key: Key{owner, Draw{q.Bucket, q.Unit}}, answer: answer})
	}
	if blamed && !whole.Spent() {
		whole.Throttled, whole.Wait, whole.MinWait, whole.Reset = false, 0, 0, 0
	}
	v.Host = whole
	if owner != "" && (refused || !whole.Throttled) {
		v.Host = constraint.Answer{Accepted: said.Accepted, Overloaded: said.Overloaded, Step: said.Step, TimedOut: said.TimedOut, Expired: said.Expired}
		whole.Overloaded = false
		if key := (Key{Credential: owner}); whole.Throttled || whole.HasQuota || whole.Wait > 0 || s.parts[key] != nil {
			shares = append(shares, share{key: key, answer: whole})
		}
	}
	for i := range shares {
		shares[i].part = s.partLocked(a, &shares[i], load)
	}
	return shares, h, forget
}

// inferLocked learns from an answer how the host counts credentials, and returns the hold that it may cause.
func (s *Set) inferLocked(a *Answer, said constraint.Answer, refused bool) hold {
	i, h, sentAt := &s.inference, holdOf(a, said), a.Call.Attempt(0).SentAt
	telling := a.Status != 0 && a.Status < 500
	if telling {
		i.reopen(h)
	}
	if h.owner = s.ownerLocked(a.Credential); !telling {
		return h
	}
	switch own := s.parts[Key{Credential: h.owner}]; {
	case a.Plan.trial == nil || !i.doubts(sentAt, h.owner) || sentAt.Before(i.hold.since):
	case refused:
		i.trialThrottled(h, sentAt, own != nil && own.WasPaused())
	default:
		i.trialServed(h)
	}
	i.follow(a.Credential, refused && !h.spent, sentAt, a.At)
	return h
}

// poolLocked drops what has been learned of single credentials, apart from pauses that outlast the host's.
func (s *Set) poolLocked(now time.Time) {
	s.routes.changed = true
	maps.DeleteFunc(s.parts, func(key Key, p *Part) bool {
		return key.Credential != "" && !p.PausedUntil().After(constraint.Later(s.inference.hold.until, now).Add(sameEnd))
	})
}

// split returns the quotas that have parts of their own, their names, and the rest.
func split(quotas hint.Quotas) (own hint.Quotas, draws []Draw, rest hint.Quotas) {
	for _, q := range quotas {
		switch draw := (Draw{q.Bucket, q.Unit}); {
		case slices.Contains(draws, draw): // the tighter one came first
		case hasPart(q) && len(draws) < maxDraws:
			own, draws = append(own, q), append(draws, draw)
		default:
			rest = append(rest, q)
		}
	}
	return own, draws, rest
}

// holdOf describes the hold that an answer would cause, but for its owner and its end.
func holdOf(a *Answer, said constraint.Answer) hold {
	h, wait := hold{since: a.At}, said.Wait
	if q, ok := a.Quotas.Binding(); ok && q.Remaining == 0 && q.Requests {
		if h.spent = true; q.Reset > 0 {
			wait = q.Reset
		}
	}
	if wait > 0 {
		h.named = a.At.Add(wait)
	}
	return h
}

func (s *Set) noteCredentialLocked(credential string) {
	switch {
	case s.first == "" && credential != "":
		s.first, s.credentialed, s.routes.changed = credential, true, true
	case credential != s.first:
		s.several = true
	}
}

// partLocked returns the part for a share, which it makes if need be. The host has the given load.
func (s *Set) partLocked(a *Answer, sh *share, load constraint.Load) *Part {
	first := a.Call.Attempt(0)
	p := s.parts[sh.key]
	if p == nil {
		key := Key{sh.key.Credential, cloneDraws([]Draw{sh.key.Draw})[0]}
		p = s.addLocked(a.At, key, load, a.At.Add(2*a.At.Sub(first.SentAt)))
	}
	p.usedAt = a.At
	if sh.answer.HasQuota {
		p.keepUntil = a.At.Add(min(sh.answer.Quota.Reset, constraint.OrForever(s.settings.MaxPause)))
	}
	return p
}

// finish notes the pauses that an answer has caused, and returns any news for other processes.
func (s *Set) finish(shares []share, h hold) (note string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sh := range shares {
		s.heldUntil = constraint.Later(s.heldUntil, sh.part.PausedUntil())
	}
	if h.owner != "" && h.until.After(h.since) {
		s.inference.note(h)
	}
	return s.noteLocked()
}
