package filestore

import (
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

const (
	day = 24 * time.Hour

	// A lesson lasts for lessonLife after it was written, so that a daily job finds it. Use keeps it
	// only for lessonInUse: short runs never climb far from a lesson, and would renew a wrong one for good.
	lessonLife, lessonInUse = 2 * day, 10 * time.Minute
	// banLife is counted from the end of the pause.
	banLife = day
	// partsLife outlasts a monthly quota, since only this note leads a new process to the pause of a credential.
	partsLife = 35 * day
	// resumeLife is how long the name of a Resume outlasts what other processes think is left of the pause.
	resumeLife = time.Hour
	// seenLife is how long a user counts among the processes after it was due to ask again.
	seenLife = 10 * time.Second
	// lateness is by how much a user that has waited may miss its turn at no cost in pace.
	lateness = 10 * time.Millisecond
)

// A state is the record of a host, a group, a tenant or one of their parts. See [fleet.Request].
type state struct {
	record
	Tokens     *float64 `json:"tokens,omitzero"` // after the latest admission under a rate
	AdmittedAt instant  `json:"admitted,omitzero"`
	GapEnd     instant  `json:"gap,omitzero"`

	Pause   note   `json:"pause,omitzero"` // its text is the cause
	Resumed string `json:"resumed,omitzero"`

	Admissions int64 `json:"admissions,omitzero"`
	Refusals   int64 `json:"refusals,omitzero"`
	LessonFrom int64 `json:"lesson_from,omitzero"` // Admissions when the lesson was written
	Lesson     note  `json:"lesson,omitzero"`
	Ban        note  `json:"ban,omitzero"`
	Parts      note  `json:"parts,omitzero"`
	Quota      note  `json:"quota,omitzero"`
}

// A note is a text that holds until some time.
type note struct {
	Text  string  `json:"text"`
	Until instant `json:"until"`
}

// set replaces the note, unless text is empty.
func (n *note) set(text string, until instant) {
	if text != "" {
		*n = note{text, until}
	}
}

// extend has the note, if there is one, last until at least the given time.
func (n *note) extend(until instant) {
	if n.Text != "" {
		n.Until = max(n.Until, until)
	}
}

// exchange takes in the request of a store that holds so many slots.
func (s *state) exchange(owner string, held int64, r *fleet.Request) (reply fleet.Reply) {
	u := s.visit(owner, seenLife)
	s.setLease(u, held)
	s.takeNews(r)
	if r.Admit && s.Pause.Until <= s.Now {
		reply = s.admit(u, r)
		s.visit(owner, reply.Retry+seenLife)
	}
	s.keep(max(s.Now, s.Pause.Until, s.GapEnd) + idleLife)
	s.keep(max(s.Lesson.Until, s.Ban.Until, s.Parts.Until, s.Quota.Until))

	if r.Concurrency > 0 {
		reply.InFlight = s.leased()
	}
	reply.Processes, reply.Resumed, reply.Quota = len(s.Users), s.Resumed, s.Quota.Text
	reply.Pause = fleet.Pause{For: max(s.Pause.Until-s.Now, 0), Cause: s.Pause.Text}
	reply.Notes = fleet.Notes{Lesson: s.Lesson.Text, Ban: s.Ban.Text, Parts: s.Parts.Text}
	reply.Admissions, reply.SinceLesson, reply.Refusals = s.Admissions, s.Admissions-s.LessonFrom, s.Refusals
	return reply
}

func (s *state) takeNews(r *fleet.Request) {
	for _, n := range []*note{&s.Lesson, &s.Ban, &s.Parts, &s.Quota} {
		if n.Until <= s.Now {
			*n = note{}
		}
	}
	lost := r.Pause.For > grace && s.Pause.Until <= s.Now && (s.Resumed == "" || s.Resumed == r.Resumed)
	if end := s.after(r.Pause.For); r.Pause.For > 0 && (r.News || lost) && end > s.Pause.Until {
		s.Pause = note{r.Pause.Cause, end}
	}
	s.Refusals += r.Refused
	if r.Notes.Lesson != "" {
		s.LessonFrom = s.Admissions
	}
	s.Lesson.set(r.Notes.Lesson, s.after(lessonLife))
	s.Ban.set(r.Notes.Ban, max(s.Now, s.Pause.Until)+banLife)
	s.Quota.set(r.Quota.Text, s.after(r.Quota.For))
	s.Parts.set(r.Notes.Parts, 0)
	s.Parts.extend(s.after(partsLife))
}

// admit grants an attempt, or gives u a place in the line.
func (s *state) admit(u *user, r *fleet.Request) (reply fleet.Reply) {
	ahead, _ := s.ahead(u)
	level := s.level(r, u.Place.Cost > 0)
	reply.Full = r.Concurrency > 0 && s.leased()+ahead >= int64(r.Concurrency)
	reply.Earliest, reply.Retry = s.due(r, level, 0), s.due(r, level, ahead)
	if ahead > 0 && r.Jitter > 0 {
		reply.Retry = max(reply.Retry, reply.Earliest+minPoll)
	}
	if reply.Retry > 0 || reply.Full {
		reply.Retry = min(reply.Retry, reply.Earliest+2*grace) // those ahead may have left by then
		if reply.Full {
			reply.Retry = max(reply.Retry, s.slotPoll(s.AdmittedAt, ahead))
		}
		s.wait(u, 1, reply.Retry)
		return reply
	}

	if r.Rate > 0 {
		level--
		s.Tokens = &level
		s.keep(s.after(constraint.Seconds((float64(r.Burst)-level)/r.Rate)) + idleLife)
	}
	if r.Spacing > 0 || r.Jitter > 0 {
		s.GapEnd = s.after(min(max(r.Spacing, s.due(r, level, 0)), constraint.Forever) + min(r.Jitter, constraint.Forever))
	}
	if r.Concurrency > 0 {
		s.setLease(u, u.Lease.Cost+1)
	}
	s.Admissions++
	s.AdmittedAt, u.Place = s.Now, claim{}
	s.Lesson.extend(s.after(lessonInUse))
	return fleet.Reply{Admitted: true}
}

// level returns the tokens in the bucket. A pause leaves at most one.
func (s *state) level(r *fleet.Request, waited bool) float64 {
	size := float64(r.Burst)
	level, from := size, s.AdmittedAt
	if s.Tokens != nil {
		level = *s.Tokens
	}
	if end := s.Pause.Until; end > from {
		level, from = min(level+(end-from).Seconds()*r.Rate, 1), end
	}
	if waited {
		size += min(lateness.Seconds()*r.Rate, 0.5)
	}
	return min(level+(s.Now-from).Seconds()*r.Rate, size)
}

// due returns how long until the rate and the spacing would allow an attempt with so many others ahead.
func (s *state) due(r *fleet.Request, level float64, ahead int64) time.Duration {
	wait := max(s.GapEnd-s.Now, 0) + constraint.Seconds(float64(ahead)*r.Spacing.Seconds())
	if lacking := float64(ahead+1) - level; r.Rate > 0 && lacking > 0 {
		wait = max(wait, constraint.Seconds(lacking/r.Rate))
	}
	return min(wait, constraint.Forever)
}

// lease notes how many slots a store holds.
func (s *state) lease(owner string, held int64) { s.setLease(s.visit(owner, seenLife), held) }

// resume lifts the pause and forgets the quota. The id tells the other processes so.
func (s *state) resume(id string) {
	s.keep(max(s.Now, s.Pause.Until) + resumeLife)
	s.Resumed, s.Pause.Until, s.Quota = id, min(s.Pause.Until, s.Now), note{}
}
