package parts

import (
	"math"
	"time"
)

const (
	// chance is how unlikely it must be that a shared limit has singled out one credential.
	chance = 1.0 / 500
	// Throttles wander once so many in a row have each hit another credential than the last, at most maxApart answers later.
	wanderings, maxApart = 6, 10
)

// A trend is where the latest throttles have fallen. A limit for each credential hits the busiest
// again and again. A shared one hits whoever comes, and no credential's own pause relieves it.
type trend struct {
	credential string    // that had the latest
	heardAt    time.Time // of the latest that counted as wandering
	again      int       // further throttles that it has had in a row
	own, all   int       // answers to it, and to anyone, since the first of those
	between    int       // answers since the latest
	wandered   int
}

// note takes in an answer to an attempt with the given credential.
func (t *trend) note(credential string, throttled bool, sentAt, now time.Time) {
	if t.all++; credential == t.credential {
		t.own++
	}
	if t.between++; t.between > maxApart {
		t.wandered = 0
	}
	if !throttled {
		return
	}
	if t.between = 0; credential == t.credential {
		t.again++
		return
	}
	t.credential, t.again, t.own, t.all = credential, 0, 1, 1
	if !sentAt.Before(t.heardAt) { // a wave counts once
		t.wandered, t.heardAt = t.wandered+1, now
	}
}

func (t *trend) singlesOut() bool {
	return t.again > 0 && math.Pow(float64(t.own)/float64(t.all), float64(t.again)) < chance
}

func (t *trend) wanders() bool { return t.wandered >= wanderings }
