package parts

import "time"

const (
	// sameEnd is how far apart two answers may put the end of one wait, since servers round to seconds.
	sameEnd = 2 * time.Second
	// luckyTrials is how many trials must be served, if each came so near the end of a wait that it proves little.
	luckyTrials = 3
	// firstStreak is how many throttles must single out one credential before it is doubted that all count together.
	firstStreak = 3
	// maxMet bounds the credentials among which one that comes again is looked for.
	maxMet = 1024
)

// An inference is the search for whether a host counts credentials apart or all together.
//
// While one credential is held and that is not known, the others go one at a time. If such a trial is
// throttled too, the host counts all together. If it is served, the others go on.
type inference struct {
	together, apart bool
	hold            hold
	served          int // trials that may have been lucky

	met     map[string]bool // the credentials of recent calls, until one comes again
	lasting bool            // one has, so they are no signatures

	streak   streak
	reopened int // how often together has been doubted
}

// A streak is the latest throttles, as far as they have all hit one credential while others were served.
type streak struct {
	credential string
	length     int
	heardAt    time.Time // of the latest
	others     bool      // have been served since
}

// A hold is a throttle or a spent quota of one credential.
type hold struct {
	owner        string
	since, until time.Time
	named        time.Time // the end that the host gave, if any
	spent        bool      // that is the reset of a quota
	part         *Part     // that is paused until then
}

// doubts reports whether a hold on another credential may apply to this one too.
func (i *inference) doubts(now time.Time, owner string) bool {
	return !i.together && !i.apart && now.Before(i.hold.until) && owner != i.hold.owner
}

// meet takes in the credential of a new call, and reports whether it is the first to come again.
func (i *inference) meet(credential string) bool {
	switch {
	case i.lasting || credential == "":
		return false
	case i.met[credential]:
		i.met, i.lasting, i.together = nil, true, i.together && i.served == 0
		return true
	case i.met == nil || len(i.met) >= maxMet:
		i.met = map[string]bool{}
	}
	i.met[credential] = true
	return false
}

// signed reports whether a trial has proved nothing and each call seems to have a credential of its own, so that more trials would be in vain.
func (i *inference) signed() bool { return i.served > 0 && !i.lasting && !i.apart }

// note takes in that a credential is held.
func (i *inference) note(h hold) {
	if h.since.Before(i.hold.until) {
		h.since = i.hold.since
	}
	if h.until.After(i.hold.until) {
		i.hold = h
	}
}

// judge takes in the answer to a trial, as the hold that it would cause. Its own credential was last held until the given time.
func (i *inference) judge(sentAt time.Time, answer hold, throttled bool, ownHold time.Time) {
	held := i.hold
	if !i.doubts(sentAt, answer.owner) || sentAt.Before(held.since) {
		return
	}
	if !throttled {
		i.served++
		i.apart = !answer.spent && (i.served >= luckyTrials && i.lasting || held.named.Sub(answer.since) > sameEnd)
		if i.lasting || answer.spent {
			i.hold = hold{}
		}
		return
	}
	// One count has one reset, and no later refusal brings its end forward.
	shift, slack := answer.named.Sub(held.named), sameEnd+answer.since.Sub(sentAt)
	i.apart = !answer.named.IsZero() && !held.named.IsZero() && (shift < -slack || shift > slack && answer.spent && held.spent)
	i.together = !i.apart && ownHold.Before(held.since)
	i.served = 0
}

// watch takes in an answer while all count together. Two credentials that each reach a limit of
// their own can fail a trial, so the search begins again if the throttles keep to one of them.
func (i *inference) watch(credential string, sentAt, now time.Time, throttled bool) {
	s := &i.streak
	switch {
	case !throttled:
		s.others = s.others || credential != s.credential
	case credential != s.credential:
		*s = streak{credential: credential, length: 1, heardAt: now}
	case s.others && sentAt.After(s.heardAt):
		if *s = (streak{credential: credential, length: s.length + 1, heardAt: now}); s.length >= firstStreak<<i.reopened {
			*i = inference{lasting: true, reopened: i.reopened + 1}
		}
	}
}
