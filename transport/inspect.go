package transport

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/httpdate"
	"github.com/polite/polite/internal/peek"
	"github.com/polite/polite/internal/verdict"
)

// A Signal is what a response says about pacing. An Inspect hook is given what has been
// read from the status and the headers, and may change it. It may gain fields.
type Signal struct {
	// Throttled says that the response is a refusal that means "slow down".
	Throttled bool
	// Wait is how long to hold further requests. Without Throttled, the response itself is good.
	Wait time.Duration
	// Unapplied says that the request had no effect, so that any method may be repeated.
	Unapplied bool
	// Final says that waiting will not cure the refusal. There is no retry and no pause.
	Final bool
	// Cost is what the request really cost. Each unit in it corrects the limits that count that unit.
	Cost Cost
	// Quotas are those that the response shows. A throttle holds only the spent ones, if there are any.
	Quotas []Quota
}

// A Quota is what a response says about one of the server's quotas. It may gain fields.
type Quota struct {
	// Bucket is the server's name for it. It is empty for the quota of the credential as a whole.
	// It shows in statistics, so it must hold no secret.
	Bucket string
	// Unit is what it counts, such as tokens. It is empty for requests.
	Unit string
	// Limit is its size. Zero or less is unknown.
	Limit int64
	// Remaining is what is left. A negative number is unknown.
	Remaining int64
	// Reset is the time until there is more. A negative one is unknown.
	Reset time.Duration
	// Refills says that Reset is when a bucket is full again, and not the end of a window.
	Refills bool
}

// inspect shows a response to the hook, revises the verdict on it, and returns the quotas as the hook has left them.
func inspect(c *call, r *result, quotas hint.Quotas, hook func(*http.Response, *Signal)) (_ hint.Quotas, wait time.Duration) {
	s := Signal{Throttled: r.Kind == verdict.Throttled}
	if s.Throttled {
		s.Wait = r.Wait
	}
	for _, q := range quotas {
		s.Quotas = append(s.Quotas, Quota{q.Bucket, q.Unit, q.Limit, q.Remaining, q.Reset, q.Refills})
	}
	peek.At(r.resp, func(shown *http.Response) { hook(shown, &s) })

	r.Unapplied, r.Final, r.cost = s.Unapplied, s.Final, s.Cost
	wait = min(max(s.Wait, 0), httpdate.MaxWait)
	switch {
	case s.Final:
		c.log.revise(r, verdict.Unwanted)
		return nil, 0
	case s.Throttled:
		if r.Kind != verdict.Throttled { // the hook has not been shown the server's wait
			wait = cmp.Or(wait, r.Wait)
		}
		c.log.revise(r, verdict.Throttled)
		r.Wait = wait
	case r.Kind == verdict.Throttled && r.resp.StatusCode >= 500:
		c.log.revise(r, verdict.ServerError)
	case r.Kind == verdict.Throttled:
		c.log.revise(r, verdict.Answered)
	}
	return readBack(s.Quotas, quotas), wait
}

// readBack converts a hook's quotas, given those that it was shown.
func readBack(given []Quota, shown hint.Quotas) (quotas hint.Quotas) {
	for _, q := range given {
		if q.Unit == "requests" {
			q.Unit = ""
		}
		reading := hint.Quota{
			Remaining: min(max(q.Remaining, -1), hint.MaxCount), Limit: min(q.Limit, hint.MaxCount),
			Reset: min(max(q.Reset, -1), httpdate.MaxWait), Refills: q.Refills, Requests: q.Unit == "",
		}
		rounded := slices.ContainsFunc(shown, func(n hint.Named) bool { return n.Rounded && n.Quota == reading })
		quotas = append(quotas, hint.Named{Quota: reading, Bucket: q.Bucket, Unit: q.Unit, Rounded: rounded})
	}
	slices.SortStableFunc(quotas, func(a, b hint.Named) int {
		return cmp.Or(strings.Compare(a.Bucket, b.Bucket), strings.Compare(a.Unit, b.Unit), cmp.Compare(a.Remaining, b.Remaining))
	})
	return quotas
}
