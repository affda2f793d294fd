package transport

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/polite/polite/internal/place"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/verdict"
)

// Blocked is the layer that notices a ban. It goes above [Retry], since it
// counts calls, and needs a [RateLimit] beneath it.
//
// On a ban it pauses the host, with [ErrBlocked], and comes back at half the set
// or learned rate, or with neither at 1 a second. A further ban doubles the
// pause, up to MaxPause, and halves the rate again, down to 1 a minute. The
// rate is restored after 100 successes over at least a minute.
type Blocked struct {
	// After is how many calls in a row must end in 403 or 429. The default is Off.
	// It takes ten times as many 403s from one path or folder, unless the latest success was in there too.
	After int
	// Pause is the length of the first pause. The default is 1h.
	Pause time.Duration `off:"no"`
}

func (l Blocked) over(next step, b *builder) step {
	if l.After <= 0 {
		return next
	}
	if b.paced == nil {
		b.errs = append(b.errs, errors.New("Blocked has nothing to pause: put a RateLimit layer after it"))
		return next
	}
	b.paced.limits.BanAfter, b.paced.limits.BanPause = l.After, cmp.Or(l.Pause, setting.BlockedPause)
	return &blockedStep{b.paced, next}
}

// A blockedStep tells the host's gate how each call ended.
type blockedStep struct {
	queue *queue
	next  step
}

func (s *blockedStep) roundTrip(c *call, req *http.Request) result {
	r := s.next.roundTrip(c, req)
	if r.err != nil {
		return r
	}
	away := verdict.TurnedAway(r.resp)
	if away && r.Kind == verdict.Answered {
		c.log.revise(&r, verdict.Unwanted)
	}
	if away || r.Kind == verdict.Answered {
		var at place.Place // a 429 concerns the whole site, and so does a closed front page
		if path := pathOf(c.req); !away || r.resp.StatusCode == http.StatusForbidden && path != "/" {
			at = place.Of(path)
		}
		if pause := c.queues[s.queue.index].host.Ended(away, at); pause > 0 {
			c.router.pauseGrew(c, c.binding)
			c.log.note(Event{Kind: EventBlocked, Status: r.resp.StatusCode, Wait: pause})
		}
	}
	return r
}
