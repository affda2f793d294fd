package parts

import "time"

// sameEnd is how far apart two answers may put the end of one wait, since servers round to seconds.
const sameEnd = 2 * time.Second

// An inference is the search for whether a host counts credentials apart or all together.
//
// While one credential is held and that is not known, the others go one at a time. If such a trial is
// throttled too, the host counts all together. If it is served, the others go on.
type inference struct {
	together, apart bool
	hold            hold
}

// A hold is a throttle or a spent quota of one credential.
type hold struct {
	owner        string
	since, until time.Time
	named        time.Time // the end that the host gave, if any
	spent        bool      // that is the reset of a quota
	lasting      bool      // the credential is no signature
}

// doubts reports whether a hold on another credential may apply to this one too.
func (i *inference) doubts(now time.Time, owner string) bool {
	return !i.together && !i.apart && now.Before(i.hold.until) && owner != i.hold.owner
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

// judge takes in the answer to a trial, as the hold that it would cause.
func (i *inference) judge(sentAt time.Time, answer hold, throttled bool) {
	held := i.hold
	if !i.doubts(sentAt, answer.owner) || sentAt.Before(held.since) {
		return
	}
	if !throttled {
		// So close to the end of the wait, a shared limit may have had room by chance.
		i.apart = !answer.spent && (held.lasting || held.until.Sub(answer.since) > sameEnd)
		i.hold = hold{}
		return
	}
	// One count has one reset, and no later refusal brings its end forward.
	shift, slack := answer.named.Sub(held.named), sameEnd+answer.since.Sub(sentAt)
	i.apart = !answer.named.IsZero() && !held.named.IsZero() && (shift < -slack || shift > slack && answer.spent && held.spent)
	i.together = !i.apart
}
