// Package parts works out whose quota it is. It splits a host into the credentials and the buckets
// that its answers show, gives each a gate of its own, and says which of them a request must pass.
package parts

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/hostgate"
)

const (
	// maxParts bounds the parts of one host. Past it, the half that matter least are dropped.
	maxParts = 2048
	// maxDraws is how many buckets one request may draw on. Further quotas are kept as one.
	maxDraws = 6
	// idleLife is how long a part outlasts its use, its pause and its quota's reset.
	idleLife = 10 * time.Minute

	// anonymous stands for the credential of requests that have none, once others have had one.
	anonymous = "anonymous"
)

// A Request is what decides the parts that an attempt must pass.
type Request struct {
	Credential   string // a hash, or empty
	Method, Path string
}

// A Draw names a quota. The zero value is that of a credential as a whole.
type Draw struct{ Bucket, Unit string }

// A Key names a part of a host.
type Key struct {
	Credential string // a hash; empty where all requests are counted together
	Draw
}

// A Part is the gate of one credential, or of one of its buckets.
type Part struct {
	*hostgate.Part
	Key

	// The set's lock guards these.
	usedAt    time.Time
	keepUntil time.Time // the reset of its quota
}

// A Set is the parts of one host. It is safe for concurrent use. Its lock may be
// taken with gates locked, so no gate that others can reach is locked under it.
type Set struct {
	host    *hostgate.Host
	sharing *hostgate.Sharing // nil without a store
	trial   admit.Gate        // lets attempts go one at a time, where a hold may or may not apply to them

	mu           sync.Mutex
	settings     *hostgate.Settings
	parts        map[Key]*Part
	sweptAt      time.Time
	routes       routes
	inference    inference
	first        string // the first credential to have been answered
	several      bool   // another has been
	credentialed bool   // one has been answered here or in another process
	heldUntil    time.Time
	usedAt       time.Time
}

// New returns a set without parts. sharing is the host's, and may be nil.
func New(host *hostgate.Host, settings *hostgate.Settings, sharing *hostgate.Sharing) *Set {
	s := &Set{host: host, sharing: sharing, settings: settings, parts: map[Key]*Part{}}
	s.trial.Constraints = []constraint.Constraint{constraint.Trial{}}
	return s
}

// A Plan is the gates that an attempt must pass besides the host's. It is comparable, and the zero value has none.
type Plan struct {
	parts [1 + maxDraws]*Part // from the start
	trial *admit.Gate         // or nil
	guess bool                // the request may not draw on those buckets after all
}

// Parts returns the parts, whose gates are the first of [Plan.Gates].
func (p *Plan) Parts() []*Part {
	if end := slices.Index(p.parts[:], nil); end >= 0 {
		return p.parts[:end]
	}
	return p.parts[:]
}

// Gates returns the gates, which follow the host's in a queue.
func (p *Plan) Gates() (gates []*admit.Gate) {
	for _, part := range p.Parts() {
		gates = append(gates, part.Gate())
	}
	if p.trial != nil {
		gates = append(gates, p.trial)
	}
	return gates
}

// ByCost reports whether a part counts something other than requests.
func (p *Plan) ByCost() bool {
	return slices.ContainsFunc(p.Parts(), func(part *Part) bool { return part.Unit != "" })
}

// Guessed reports whether the plan rests on a guess at the request's buckets.
func (p *Plan) Guessed() bool { return p.guess }

// Plan returns the gates for a request, as far as is known now.
func (s *Set) Plan(r Request) (p Plan) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, found, held, doubtful := s.ownerLocked(r.Credential), p.parts[:0], false, false
	draws, sure := s.routes.find(r.Method, r.Path)
	if s.settings.IgnoreQuota || s.keptAsOneLocked(owner, draws) {
		draws = nil
	}
	for i := -1; i < len(draws); i++ {
		key, guessed := Key{Credential: owner}, false
		if i >= 0 {
			key.Draw, guessed = draws[i], !sure && r.Credential != ""
		}
		part := s.parts[key]
		if part == nil && s.sharing != nil && key != (Key{}) { // another process may have paused it
			part = s.addLocked(now, key, constraint.Load{}, time.Time{})
		}
		switch {
		case part == nil:
		case guessed && now.Before(part.PausedUntil()):
			doubtful = true
		default:
			part.usedAt, found = now, append(found, part)
			held, p.guess = held || now.Before(part.PausedUntil()), p.guess || guessed
		}
	}
	switch doubts := s.inference.doubts(now, owner); {
	case held:
	case doubts && s.inference.trialsAreVain():
		p = Plan{guess: true}
		p.parts[0] = s.inference.hold.part
	case doubts || doubtful:
		p.trial = &s.trial
	}
	return p
}

// Meet takes in the credential of a new call, and reports whether calls that wait on a guess should look again.
func (s *Set) Meet(credential string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.inference.meet(credential)
}

// ownerLocked returns the credential under which a request is counted.
func (s *Set) ownerLocked(credential string) string {
	if s.inference.counting == together || !s.credentialed && credential == "" {
		return ""
	}
	return cmp.Or(credential, anonymous)
}

// keptAsOneLocked reports whether a named quota is the host's own, since nothing shows that it has others.
func (s *Set) keptAsOneLocked(owner string, draws []Draw) bool {
	return owner == "" && len(draws) == 1 && draws[0].Unit == "" && !s.routes.distinct
}

// addLocked makes a part. See [hostgate.NewPart].
func (s *Set) addLocked(now time.Time, key Key, load constraint.Load, straysUntil time.Time) *Part {
	if len(s.parts) >= maxParts || now.Sub(s.sweptAt) > idleLife {
		s.sweepLocked(now)
	}
	var sharing *hostgate.Sharing
	if s.sharing != nil {
		sum := sha256.Sum256([]byte(key.Credential + "\x00" + key.Bucket + "\x00" + key.Unit))
		sharing = &hostgate.Sharing{Store: s.sharing.Store, Key: s.sharing.Key}
		sharing.Key.Tenant += "p" + hex.EncodeToString(sum[:16])
	}
	p := &Part{Part: hostgate.NewPart(s.settings, key.Unit != "", sharing, load, straysUntil), Key: key, usedAt: now}
	s.parts[key] = p
	return p
}

// sweepLocked drops the parts that have outlived their use and, if there are too many, those that matter least.
func (s *Set) sweepLocked(now time.Time) {
	s.sweptAt = now
	mattersUntil := func(p *Part) time.Time { return constraint.Later(p.usedAt, p.PausedUntil()) }
	maps.DeleteFunc(s.parts, func(_ Key, p *Part) bool { return now.Sub(constraint.Later(mattersUntil(p), p.keepUntil)) > idleLife })
	if len(s.parts) < maxParts*3/4 {
		return
	}
	all := slices.SortedFunc(maps.Values(s.parts), func(a, b *Part) int { return mattersUntil(b).Compare(mattersUntil(a)) })
	s.parts = make(map[Key]*Part, maxParts/2)
	for _, p := range all[:maxParts/2] {
		s.parts[p.Key] = p
	}
}

// All returns the parts, in no particular order. s may be nil.
func (s *Set) All() []*Part {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.parts))
}

// OfOnlyCredential returns the parts if the host has answered just one credential, so that they describe it whole. s may be nil.
func (s *Set) OfOnlyCredential() []*Part {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	several := s.several && s.inference.counting != together
	s.mu.Unlock()
	if several {
		return nil
	}
	return s.All()
}

// Worth reports whether a part is paused, and whether the set knows anything that still matters. s may be nil.
func (s *Set) Worth(now time.Time) (paused, learned bool) {
	if s == nil {
		return false, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return now.Before(s.heldUntil), now.Sub(s.usedAt) < idleLife || s.inference.counting == together && now.Sub(s.usedAt) < 24*time.Hour
}

// LongestPause returns the pause of the part that is held longest. s may be nil.
func (s *Set) LongestPause() (longest constraint.PauseState) {
	now := time.Now()
	if paused, _ := s.Worth(now); !paused {
		return longest
	}
	for _, p := range s.All() {
		if p.PausedUntil().After(constraint.Later(now, longest.Until)) {
			longest = p.Status().Pause
		}
	}
	return longest
}

// Configure gives the parts their host's new settings.
func (s *Set) Configure(settings *hostgate.Settings) {
	s.mu.Lock()
	s.settings = settings
	s.mu.Unlock()
	for _, p := range s.All() {
		p.Configure(settings)
	}
}

// Resume ends the pauses of all parts. s may be nil.
func (s *Set) Resume() {
	if s == nil {
		return
	}
	s.mu.Lock()
	s.heldUntil, s.inference.hold = time.Time{}, hold{}
	s.mu.Unlock()
	for _, p := range s.All() {
		p.Resume()
	}
}
