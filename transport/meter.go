package transport

import (
	"time"

	"github.com/polite/polite/internal/verdict"
)

// count tells the state's meter of the call's latest attempt, unless it knows already, and of the call's end if done.
func (c *call) count(done bool) {
	if done {
		c.state.meter.CallEnded(c.answered, c.uncounted, c.outcome.Kind)
	} else {
		c.state.meter.AttemptEnded(c.answered, c.uncounted)
	}
	c.uncounted = verdict.Refused
}

// noteWait records time that the call was held back.
func (c *call) noteWait(cause string, d time.Duration) {
	c.waited += d
	c.state.meter.Waited(cause, d)
	if cause != backoff { // which EventRetry has announced
		c.note(Event{Kind: EventWait, Cause: cause, Wait: d})
	}
}
