package transport

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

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
	After int
	// Pause is the length of the first pause. The default is 1h.
	Pause time.Duration `off:"no"`
}

func (l Blocked) over(next step, r *Route) step {
	if l.After <= 0 {
		return next
	}
	if r.paced == nil {
		r.errs = append(r.errs, errors.New("Blocked has nothing to pause: put a RateLimit layer after it"))
		return next
	}
	r.paced.limits.BanAfter, r.paced.limits.BanPause = l.After, cmp.Or(l.Pause, setting.BlockedPause)
	return &banWatcher{r.paced, next}
}

type banWatcher struct {
	queue *queue
	next  step
}

func (b *banWatcher) roundTrip(ctx context.Context, c *call) (*http.Response, error) {
	resp, err := b.next.roundTrip(ctx, c)
	if err != nil {
		return nil, err
	}
	away := verdict.TurnedAway(resp)
	if away && c.outcome.Kind == verdict.Answered {
		c.revise(verdict.Unwanted)
	}
	if away || c.outcome.Kind == verdict.Answered {
		if pause := c.lanes[b.queue.index].gate.Ended(away); pause > 0 {
			c.forwardPause()
			c.note(Event{Kind: EventBlocked, Status: resp.StatusCode, Wait: pause})
		}
	}
	return resp, nil
}
