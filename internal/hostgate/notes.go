package hostgate

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

// sharedNotes are what processes tell each other of a host's learned limit and bans.
//
// Other releases read them during a rolling upgrade: docs/fleet.md gives their
// format, to which fields may only be added at the end. The random number makes
// two notes differ even where their findings agree.
type sharedNotes struct {
	unsent     fleet.Notes // the store has yet to hear of these
	known      fleet.Notes // as last written or read
	admissions int64       // the fleet's count at the latest exchange
	refusals   int64       // likewise
	refused    int64       // this process's, of which the store has yet to hear
}

// writeLesson has the other processes take up a lesson, and so stay in step.
func (n *sharedNotes) writeLesson(l constraint.Lesson) {
	// Few digits, because a value of over 64 bytes costs a Redis hash its compact form.
	n.unsent.Lesson = fmt.Sprintf("%d %.4g %.4g %t %d %.4g %.3g %.3g %.3g %d",
		rand.Uint32(), l.Rate, l.Span, l.Doubting, l.Concurrency, l.Start, l.Burst, l.Noise, l.Goodput, l.Alongside)
	n.known.Lesson = n.unsent.Lesson
}

// readLesson parses a note. One from the first release ends after four fields.
func readLesson(note string) (l constraint.Lesson, ok bool) {
	var id int64
	fields, _ := fmt.Sscan(note, &id, &l.Rate, &l.Span, &l.Doubting, &l.Concurrency, &l.Start, &l.Burst, &l.Noise, &l.Goodput, &l.Alongside)
	return l, fields >= 4
}

func (n *sharedNotes) writeBan(rate float64, length time.Duration) {
	n.unsent.Ban = fmt.Sprintf("%d %g %d", rand.Uint32(), rate, length.Milliseconds())
	n.known.Ban = n.unsent.Ban
}

// countLocked takes in the attempts and the refusals of other processes since the last exchange.
func (n *sharedNotes) countLocked(now time.Time, h *Host, x *fleet.Request, r *fleet.Reply) {
	others := r.Admissions - n.admissions
	if r.Admitted {
		others--
	}
	h.learned.CountOthers(now, others, r.InFlight, h.gate.LoadLocked())
	h.learned.CountRefusals(now, r.Refusals-n.refusals-x.Refused)
	n.admissions, n.refusals = r.Admissions, r.Refusals
}

// adoptLocked takes in what other processes have found out.
func (n *sharedNotes) adoptLocked(now time.Time, h *Host, r *fleet.Reply) {
	if h.settings.Adaptive {
		n.adoptLessonLocked(now, h, r)
	}
	n.known.Lesson = r.Notes.Lesson

	if r.Notes.Ban == "" && h.pause.State(now).Cause == constraint.ByBan {
		n.unsent.Ban = n.known.Ban // it cannot have expired yet, so the store has lost it
		return
	}
	if r.Notes.Ban != n.known.Ban && h.settings.BanAfter > 0 {
		var id, millis int64
		var rate float64
		if _, err := fmt.Sscan(r.Notes.Ban, &id, &rate, &millis); err == nil {
			h.banLocked(now).Set(now, constraint.LimitOrZero(rate), constraint.Seconds(float64(millis)/1000))
			h.applyLocked(now)
		}
	}
	n.known.Ban = r.Notes.Ban
}

func (n *sharedNotes) adoptLessonLocked(now time.Time, h *Host, r *fleet.Reply) {
	// One that this process has forgotten for lack of traffic is taken up again if others have kept it alive.
	if r.Notes.Lesson != n.known.Lesson || h.learned != nil && !h.learned.Active(now) {
		if l, ok := readLesson(r.Notes.Lesson); ok {
			since := r.SinceLesson
			if r.Admitted {
				since--
			}
			h.learnedLocked(now).Adopt(now, l, since, h.gate.LoadLocked())
		}
	}
	h.gate.WakeLocked()
}
