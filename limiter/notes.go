package limiter

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/polite/polite/internal/fleet"
)

// Notes are read by other releases during a rolling upgrade: docs/fleet.md
// gives their format, to which fields may only be added at the end. The random
// number makes two notes differ even where their findings agree.

// noteLessonLocked has the store told that a cycle has ended. The other
// processes then start their next one with this, and so stay in step.
func (g *Gate) noteLessonLocked() {
	if l := g.link; l != nil {
		l.unsent.Lesson = fmt.Sprintf("%d %g %g %t", rand.Uint32(), g.learner.estimate, g.learner.span, g.learner.skeptic.doubting)
		l.notes.Lesson = l.unsent.Lesson
	}
}

// noteBanLocked has the store told of a ban, or of its pardon.
func (g *Gate) noteBanLocked() {
	if l := g.link; l != nil {
		l.unsent.Ban = fmt.Sprintf("%d %g %d", rand.Uint32(), g.ban.read().rate, g.ban.length.Milliseconds())
		l.notes.Ban = l.unsent.Ban
	}
}

// adoptNotesLocked takes in what other processes have found out, and counts
// their attempts into the cycle: the host's limit is on all of them together.
func (g *Gate) adoptNotesLocked(r *fleet.Reply, now time.Time) {
	l := g.link
	others := r.Admissions - l.admissions
	if r.Admitted {
		others--
	}
	l.admissions = r.Admissions
	changed := false

	var (
		id             uint32
		estimate, span float64
		doubting       bool
	)
	if r.Notes.Lesson != l.notes.Lesson && g.limits.Adaptive {
		if _, err := fmt.Sscan(r.Notes.Lesson, &id, &estimate, &span, &doubting); err == nil {
			if g.learner == nil {
				g.learner = newLearner(now)
			}
			g.learner.adopt(now, limitOrZero(estimate), limitOrZero(span), doubting)
			others = r.SinceLesson
		}
	}
	if g.learner != nil && (others > 0 || r.Notes.Lesson != l.notes.Lesson) {
		g.learner.cycle.accepted += int(min(max(others, 0), 1<<20))
		changed = true
	}

	var (
		rate   float64
		millis int64
	)
	if r.Notes.Ban != l.notes.Ban && g.limits.BanAfter > 0 {
		if _, err := fmt.Sscan(r.Notes.Ban, &id, &rate, &millis); err == nil {
			g.ban = &ban{rate: limitOrZero(rate), length: seconds(float64(millis) / 1000), end: later(g.ban.read().end, now)}
			changed = true
		}
	}
	if r.Notes.Ban == "" && l.notes.Ban != "" && now.Before(g.ban.read().end) {
		l.unsent.Ban, r.Notes.Ban = l.notes.Ban, l.notes.Ban // it cannot have expired yet, so the store has lost it
	}
	if l.notes = r.Notes; changed {
		g.retuneLocked(now)
	}
}
