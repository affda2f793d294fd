package transport

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/credential"
	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/parts"
	"github.com/polite/polite/internal/verdict"
)

// This file ties a queue to the credentials and buckets of its host, which package parts works out.
// A host has none until an answer shows a throttle or a quota, so other calls pay nothing for them.

// partSet returns the state's parts, which it makes if need be.
func (s *queueState) partSet() *parts.Set {
	ls := s.makeLanes()
	if ls.parts.Load() == nil {
		ls.parts.CompareAndSwap(nil, parts.New(&s.host, s.queue.Load().limits, s.host.Sharing()))
	}
	return ls.parts.Load()
}

// knownParts returns the state's parts, or nil if it has none.
func (s *queueState) knownParts() *parts.Set {
	if ls := s.lanes.Load(); ls != nil {
		return ls.parts.Load()
	}
	return nil
}

// inferring is knownParts, but nil too if they must not be used.
func (s *queueState) inferring() *parts.Set {
	if set := s.knownParts(); set != nil && s.queue.Load().limits.InferScope {
		return set
	}
	return nil
}

// longestPause returns the host's own pause, or that of a part if it ends later.
func (s *queueState) longestPause(own constraint.PauseState) constraint.PauseState {
	if p := s.inferring().LongestPause(); p.Until.After(own.Until) {
		return p
	}
	return own
}

// status describes the host. Where it has met only one credential, that one's pauses, quotas and learned limits count as its own.
func (s *queueState) status() hostgate.Status {
	all := s.host.Status()
	for _, p := range s.inferring().OfOnlyCredential() {
		part := p.Status()
		if part.Pause.Until.After(all.Pause.Until) {
			all.Pause = part.Pause
		}
		if p.Unit == "" && uint64(part.QuotaLeft) < uint64(all.QuotaLeft) { // unsigned puts unknown last
			all.QuotaLeft, all.QuotaReset = part.QuotaLeft, part.QuotaReset
		}
		if constraint.Lower(all.SetRate, part.LearnedRate) != all.SetRate {
			all.LearnedRate = constraint.Lower(all.LearnedRate, part.LearnedRate)
		}
		all.Rate, all.LearnedConcurrency = constraint.Lower(all.Rate, part.Rate), constraint.Lower(all.LearnedConcurrency, part.LearnedConcurrency)
	}
	return all
}

// identify hashes the call's credential, once.
func (e *queueEntry) identify(c *call) string {
	if !e.identified {
		e.credential, e.identified = credential.Of(c.req, c.current.scope.splitBy), true
	}
	return e.credential
}

// introduce tells the parts of the entry's host, if it has any, of the call's credential, once. No gate may be locked.
func (e *queueEntry) introduce(c *call) {
	if set := e.state.inferring(); set != nil && !e.introduced {
		if e.introduced = true; set.Meet(e.identify(c)) {
			e.state.lanes.Load().recallGuesses()
		}
	}
}

// request returns what decides the parts of the call's attempts.
func (e *queueEntry) request(c *call) parts.Request {
	return parts.Request{Credential: e.identify(c), Method: methodOf(c.req), Path: pathOf(c.req)}
}

// plan returns the parts that the call must pass, as far as is known now.
func (e *queueEntry) plan(c *call) (p parts.Plan) {
	if set := e.state.inferring(); set != nil {
		return set.Plan(e.request(c))
	}
	return p
}

// planHolds reports whether the call's lane is still the one for its parts.
func (e *queueEntry) planHolds(c *call) bool { return e.plan(c) == *e.lane.plan() }

// sizeOf returns a call's measure at a part with the given unit. Where it has no Cost in that,
// four bytes count as one, as tokens about do. How much a measure draws is learned.
func sizeOf(c *call, cost Cost, unit string) int64 {
	const overhead = 50
	switch {
	case unit == "":
		return 1
	case cost[unit] > 0:
		return min(cost[unit], constraint.MaxCost)
	}
	return min(max(c.req.ContentLength, 0)/4, constraint.MaxCost) + overhead
}

// shareOut tells the parts of the entry's host what came of its attempt. The verdict has what is left for the host's own gate.
func (e *queueEntry) shareOut(c *call, r *result, said constraint.Answer, quotas hint.Quotas, at time.Time) parts.Verdict {
	plan, notable := e.lane.plan(), said.Throttled || said.Wait > 0 || len(quotas) > 0
	switch {
	case *plan != parts.Plan{}, e.state.inferring() != nil:
	case notable && e.state.queue.Load().limits.InferScope && (e.identify(c) != "" || parts.Concerns(quotas)):
	default:
		return parts.Verdict{Host: parts.WithQuotas(said, quotas)}
	}
	var cost Cost
	if slices.ContainsFunc(quotas, func(q hint.Named) bool { return !q.Requests }) {
		cost, _ = priceOf(c) // one that is wrong is reported at the next attempt
	}
	set := e.state.partSet()
	e.introduce(c)
	v := set.Answered(&parts.Answer{
		Request: e.request(c), Plan: plan, Call: &e.Call, At: at, Status: verdict.Status(r.resp), Quotas: quotas,
		Cost: func(unit string) int64 { return sizeOf(c, cost, unit) },
	}, said)
	if ls := e.state.lanes.Load(); ls != nil && v.Revised {
		ls.recallGuesses()
	}
	return v
}

// BucketStats describes a credential, or one of its buckets, that a host has shown to count apart.
// It holds no secret, and may gain fields.
type BucketStats struct {
	Host   string // as in HostStats
	Group  bool
	Tenant string

	// Credential is a label that holds for this transport. It is empty where the host counts all requests together.
	Credential string
	Bucket     string // the host's name for it; empty for the credential as a whole
	Unit       string // empty for requests

	Limit     int64     // zero if unknown
	Remaining int64     // -1 if unknown
	Reset     time.Time // zero if unknown

	InFlight, Queued   int       // InFlight is zero where there is a Unit
	PausedUntil        time.Time // zero if it is not paused
	PauseCause         string    // throttled or quota
	LearnedRate        Rate      // zero if there is none
	LearnedConcurrency int       // likewise
}

// bucketStats describes the parts of a state that have anything to show.
func (r *Router) bucketStats(s *state, host *HostStats) (all []BucketStats) {
	for _, q := range s.queueStates() {
		for _, p := range q.inferring().All() {
			status := p.Status()
			if !status.Learned && status.Pause.Until.IsZero() {
				continue
			}
			b := BucketStats{
				Host: host.Host, Group: host.Group, Tenant: host.Tenant, Credential: r.label(p.Credential), Bucket: p.Bucket, Unit: p.Unit,
				Limit: status.QuotaLimit, Remaining: status.QuotaLeft, Reset: status.QuotaReset, Queued: status.Queued,
				PausedUntil: status.Pause.Until, PauseCause: pauseName(status.Pause.Cause),
				LearnedRate: Rate(status.LearnedRate), LearnedConcurrency: status.LearnedConcurrency,
			}
			if p.Unit == "" {
				b.InFlight = status.InFlight
			}
			all = append(all, b)
		}
	}
	slices.SortFunc(all, func(a, b BucketStats) int {
		return cmp.Or(strings.Compare(a.Credential, b.Credential), strings.Compare(a.Bucket, b.Bucket), strings.Compare(a.Unit, b.Unit))
	})
	return all
}
