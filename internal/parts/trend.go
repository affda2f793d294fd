package parts

import (
	"math"
	"slices"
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
	run        []string // the credentials that have been throttled since the latest success
}

// note takes in an answer to an attempt with the given credential. Unless
// credentials are lasting, none can have met a limit of its own, so every throttle counts.
func (t *trend) note(credential string, lasting, throttled bool, sentAt, now time.Time) {
	if t.all++; credential == t.credential {
		t.own++
	}
	if t.between++; lasting && t.between > maxApart {
		t.wandered = 0
	}
	if !throttled {
		t.run = t.run[:0]
		return
	}
	if len(t.run) < wanderings && !slices.Contains(t.run, credential) {
		t.run = append(t.run, credential)
	}
	if t.between = 0; credential == t.credential {
		t.again++
		return
	}
	t.credential, t.again, t.own, t.all = credential, 0, 1, 1
	if !lasting || !sentAt.Before(t.heardAt) { // a wave counts once
		t.wandered, t.heardAt = t.wandered+1, now
	}
}

func (t *trend) singlesOut() bool {
	return t.again > 0 && math.Pow(float64(t.own)/float64(t.all), float64(t.again)) < chance
}

func (t *trend) wanders() bool { return t.wandered >= wanderings }

// hitsAll reports whether so many credentials have been throttled, with no success in between, that it can hardly be chance.
func (t *trend) hitsAll() bool { return len(t.run) >= wanderings }
