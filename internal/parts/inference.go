package parts

import (
	"time"

	"github.com/polite/polite/internal/setting"
)

const (
	// sameEnd is how far apart two answers may put the end of one wait, since servers round to seconds.
	sameEnd = 2 * time.Second
	// longWait is a wait that calls cannot sit out by default, so that sharing it by mistake would lose them.
	longWait = setting.MaxWait
	// maxTwins is how many credentials may share a spent quota, as the tokens of one account do, before it is taken to bind all.
	maxTwins = 32
	// maxMet bounds the credentials among which one that comes again is looked for.
	maxMet = 1024
)

// A counting is how a host counts credentials, as far as is known.
type counting int8

const (
	unknown counting = iota
	apart
	together
)

// An inference is the search for how a host counts credentials. docs/quotas.md has the method.
//
// While one credential is held and that is not known, the others go one at a time. If such a trial is
// throttled too, the host counts all together. If it is served, the others go on. Near the end of a
// wait a trial proves little, so where waits are short the [trend] of the throttles decides.
type inference struct {
	counting counting
	hold     hold
	trend    trend
	lucky    bool // a trial was served that proved nothing
	twins    int  // trials that have met the spent quota of another credential in a long wait
	proven   bool // a trial has shown the counting, and for "together" in a long wait

	met     map[string]bool // the credentials of recent calls, until one comes again
	lasting bool            // one has, so they are no signatures
}

// A hold is a throttle or a spent quota of one credential.
type hold struct {
	owner        string
	since, until time.Time
	part         *Part     // that is paused until then
	named        time.Time // the end that the host gave, if any
	spent        bool      // that is the reset of a quota
}

func (h hold) long() bool { return h.named.Sub(h.since) > longWait }

// doubts reports whether a hold on another credential may apply to this one too.
func (i *inference) doubts(now time.Time, owner string) bool {
	return i.counting == unknown && now.Before(i.hold.until) && owner != i.hold.owner
}

// trialsAreVain reports whether one has proved nothing, and each call seems to have a credential of its own.
func (i *inference) trialsAreVain() bool { return i.lucky && !i.lasting }

// meet takes in the credential of a new call, and reports whether it is the first to come again.
func (i *inference) meet(credential string) bool {
	switch {
	case i.lasting || credential == "":
		return false
	case i.met[credential]:
		if i.trialsAreVain() {
			i.hold = hold{}
		}
		i.met, i.lasting = nil, true
		return true
	case i.met == nil || len(i.met) >= maxMet:
		i.met = map[string]bool{}
	}
	i.met[credential] = true
	return false
}

// note takes in that a credential is held.
func (i *inference) note(h hold) {
	if h.since.Before(i.hold.until) {
		h.since = i.hold.since
	}
	if h.until.After(i.hold.until) {
		i.hold = h
	}
}

// trialServed takes in a trial's success, as the hold that it would cause.
func (i *inference) trialServed(answer hold) {
	if i.lucky = true; !answer.spent && i.hold.named.Sub(answer.since) > sameEnd {
		i.counting, i.proven = apart, true
	}
	if i.lasting || answer.spent {
		i.hold = hold{}
	}
}

// trialThrottled takes in a trial's throttle. It shows little if the credential has met a limit of its own before.
func (i *inference) trialThrottled(answer hold, sentAt time.Time, heldBefore bool) {
	// One count has one reset, and no later refusal brings its end forward.
	held := i.hold
	shift, slack := answer.named.Sub(held.named), sameEnd+answer.since.Sub(sentAt)
	switch {
	case !answer.named.IsZero() && !held.named.IsZero() && (shift < -slack || shift > slack && answer.spent && held.spent):
		i.counting, i.proven = apart, true
	case answer.long() && answer.spent && i.lasting && i.twins < maxTwins:
		i.twins++
	case !heldBefore || answer.named.Sub(answer.since) > sameEnd:
		i.counting, i.proven = together, answer.long()
	}
}

// reopen puts "together" in doubt again if an answer names a long wait, and only short ones have shown it.
func (i *inference) reopen(answer hold) {
	if i.counting == together && i.lasting && !i.proven && answer.long() {
		i.counting, i.trend = unknown, trend{}
	}
}

// follow takes in any answer. With signatures "apart" would mean no pause at all, so there it stays open to doubt.
func (i *inference) follow(credential string, throttled bool, sentAt, now time.Time) {
	trusted := i.counting == apart && i.lasting
	if trusted && i.proven {
		return
	}
	switch i.trend.note(credential, i.lasting, throttled, sentAt, now); {
	case !throttled:
	case i.trend.singlesOut():
		i.suppose(apart)
	case i.trend.hitsAll() || i.trend.wanders() && !trusted:
		i.suppose(together)
	}
}

// suppose notes a finding that no trial has shown.
func (i *inference) suppose(c counting) {
	if c != i.counting {
		i.counting, i.proven = c, false
	}
}
