package transport

import (
	"strconv"
	"time"
)

// An EventKind says what an [Event] is about.
type EventKind int8

// The kinds of event. More may be added.
const (
	// EventAttempt is a request that went to the base. Wait is how long it was held back, Elapsed how long the
	// response headers took, and Cause is empty or one of throttled, status, error, timeout and canceled.
	EventAttempt EventKind = iota + 1
	// EventRetry is the decision to try again after at least Wait. Cause, Status and Err are the last attempt's.
	EventRetry
	// EventWait is time that a call spent in the queue. Cause is rate, concurrency, limit, pause, blocked, breaker, quota, robots or store.
	EventWait
	// EventPause is a pause of the whole host for Wait. Cause is throttled or quota.
	EventPause
	// EventBreakerOpen is a breaker that opens, or stays open after a failed probe. The next probe is after Wait.
	EventBreakerOpen
	// EventBreakerClose is a breaker that closes.
	EventBreakerClose
	// EventRefused is an attempt that was not made, because its wait would be in vain. Cause is as for EventWait.
	EventRefused
	// EventDone ends every call. Attempt is the number made and Elapsed the time since the call began. Cause is
	// empty if it succeeded, and otherwise as for EventAttempt, or refused.
	EventDone
	// EventBlocked is a ban, and a pause of the whole host for Wait.
	EventBlocked
	// EventLearned is a new estimate of the host's limit. Traffic goes on at Rate or with Concurrency attempts in flight; the other is zero.
	EventLearned
	// EventStoreDown is a Store that cannot be reached, for the reason in Err.
	EventStoreDown
	// EventStoreUp is a Store that is back.
	EventStoreUp
)

var kindNames = [...]string{
	EventAttempt: "attempt", EventRetry: "retry", EventWait: "wait", EventPause: "pause",
	EventBreakerOpen: "breaker_open", EventBreakerClose: "breaker_close", EventRefused: "refused", EventDone: "done",
	EventBlocked: "blocked", EventLearned: "learned", EventStoreDown: "store_down", EventStoreUp: "store_up",
}

func (k EventKind) String() string {
	if k > 0 && int(k) < len(kindNames) {
		return kindNames[k]
	}
	return "EventKind(" + strconv.Itoa(int(k)) + ")"
}

// An Event is something that happened to a call. It holds no userinfo, query
// string or header value. It may gain fields.
type Event struct {
	Kind               EventKind
	Host, Method, Path string
	Attempt            int // the attempts that the call has made so far
	Status             int // of the response, or zero
	Wait, Elapsed      time.Duration
	Err                error
	Cause              string // a word that depends on Kind
	Rate               Rate   // attempts a second
	Concurrency        int    // attempts in flight
	Limit              string // where Cause is limit, its name
}
