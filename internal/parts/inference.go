package parts

import "time"

const (
	// sameEnd is how far apart two answers may put the end of one wait, since servers round to seconds.
	sameEnd = 2 * time.Second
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
		i.counting = apart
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
		i.counting = apart
	case !heldBefore || answer.named.Sub(answer.since) > sameEnd:
		i.counting = together
	}
}

// follow takes in any answer. With signatures "apart" would mean no pause at all, so there it stays open to doubt.
func (i *inference) follow(credential string, throttled bool, sentAt, now time.Time) {
	if i.counting == apart && i.lasting {
		return
	}
	switch i.trend.note(credential, i.lasting, throttled, sentAt, now); {
	case !throttled:
	case i.trend.singlesOut():
		i.counting = apart
	case i.trend.wanders():
		i.counting = together
	}
}
