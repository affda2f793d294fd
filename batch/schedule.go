package batch

import (
	"time"

	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/turn"
)

// A schedule decides which job has the next turn. It has no lock, timer or goroutine.
//
// Jobs that wait for the same things stand in one line, and only its first is tried. If a gate of the
// transport holds that job, the line goes to the room for that gate. When the gate may have opened, one
// line leaves the room as its scout, and the next follows unless the scout is sent back. So the
// cost of finding a turn does not grow with the jobs that wait, nor with the hosts that share a limit.
type schedule struct {
	workers  int
	patience time.Duration
	locked   func(func()) // runs a function under the lock that guards the schedule, and acts on any change

	lines   map[turn.Line]*line
	rooms   map[any]*room
	ready   sorted[*line]
	overdue sorted[*job] // their contexts have ended, so they need no line to fail
	alarms  sorted[*alarm]
	delayed map[*job]*alarm

	queued int     // jobs in lines
	clock  float64 // the latest rank to be served
}

// A line holds the jobs with one [turn.Line].
type line struct {
	position
	key          turn.Line
	fresh, again sorted[*job] // those without a failed attempt, and those with one
	served, rank float64      // the schedule's clock at its latest call, and when the next is due

	set    *sorted[*line] // the ready lines, a room's, or nil
	room   *room          // that it waits in or scouts for
	bell   *admit.Bell
	trying *job // whose turn has yet to pass the gates
	active int  // turns under way

	failing bool      // its latest attempt was not served
	shutAt  time.Time // since when the host has refused everything; zero if it does not
	forget  *alarm    // set while it is kept only for shutAt
}

// A room holds the lines that one gate holds back.
type room struct {
	gate  any
	lines sorted[*line]
	scout *line
	alarm alarm
}

type alarm struct {
	position
	at   time.Time
	ring func()
}

func (a *alarm) before(other *alarm) bool { return a.at.Before(other.at) }

func (l *line) len() int { return len(l.fresh) + len(l.again) }

func (l *line) before(other *line) bool {
	a, b := l.first(0), other.first(0)
	switch {
	case a.priority != b.priority:
		return a.priority > b.priority
	case l.rank != other.rank:
		return l.rank < other.rank
	}
	return a.number < b.number
}

// first returns the job to try next. That is a retry, except while the host is failing: then the attempts
// are spread over so many jobs, lest a few use up theirs on an outage.
func (l *line) first(spread int) *job {
	switch {
	case len(l.again) == 0:
		return l.fresh[0]
	case len(l.fresh) == 0:
		return l.again[0]
	}
	fresh, again := l.fresh[0], l.again[0]
	if fresh.priority > again.priority || fresh.priority == again.priority && l.failing && len(l.again) < spread {
		return fresh
	}
	return again
}

func (s *schedule) line(key turn.Line) *line {
	l := s.lines[key]
	if l == nil {
		l = &line{key: key, served: s.clock}
		s.lines[key] = l
	}
	return l
}

// enqueue puts j in l.
func (s *schedule) enqueue(j *job, l *line) {
	j.line, j.set = l, &l.fresh
	if j.failures > 0 {
		j.set = &l.again
	}
	j.set.add(j)
	s.queued++
	s.review(l)
}

func (s *schedule) dequeue(j *job) {
	l := j.line
	if l.len() == 1 {
		s.list(l, nil) // an empty line has no order
	}
	j.set.remove(j)
	j.line, j.set = nil, nil
	s.queued--
}

// list moves l to a set of lines, or to none.
func (*schedule) list(l *line, set *sorted[*line]) {
	switch {
	case l.set != nil && l.set == set:
		set.moved(l)
		return
	case l.set != nil:
		l.set.remove(l)
	}
	if l.set = set; set != nil {
		set.add(l)
	}
}

// review puts l where it belongs after a change.
func (s *schedule) review(l *line) {
	// Where workers or a shared limit are short, a long line gets turns in proportion to its length, so
	// that it is not left to finish alone. This is stride scheduling, in which no line starves.
	l.rank = l.served + 1/float64(max(l.len(), s.queued/len(s.lines), 1))
	if l.forget != nil {
		s.unset(l.forget)
		l.forget = nil
	}
	switch {
	case l.trying != nil:
		s.list(l, nil)
	case l.len() > 0 && l.room != nil && l.room.scout != l:
		s.list(l, &l.room.lines)
	case l.len() > 0 && !s.hogs(l):
		s.list(l, &s.ready)
	default:
		s.list(l, nil)
		s.leaveRoom(l)
		if l.len() == 0 && l.active == 0 {
			s.drop(l)
		}
	}
}

// hogs reports whether l has all the workers but those that are kept for other lines, in case its host stalls.
func (s *schedule) hogs(l *line) bool {
	return l.active > 0 && l.active >= s.workers-min(len(s.lines)-1, (s.workers-1)/10+1)
}

// drop forgets an idle line. A shut one is kept for a while, so that further jobs do not each wait out the patience.
func (s *schedule) drop(l *line) {
	if l.shutAt.IsZero() {
		delete(s.lines, l.key)
		return
	}
	l.forget = &alarm{ring: func() { delete(s.lines, l.key) }}
	s.set(l.forget, time.Now().Add(min(s.patience, time.Hour)))
}

// next takes out the job that has the next turn, and returns it with its line. Either may be nil.
func (s *schedule) next() (*job, *line) {
	if len(s.overdue) > 0 {
		j := s.overdue[0]
		s.overdue.remove(j)
		return j, nil
	}
	if len(s.ready) == 0 {
		return nil, nil
	}
	l := s.ready[0]
	j := l.first(s.workers)
	s.clock = max(s.clock, l.rank)
	s.dequeue(j)
	l.active++
	if l.key.Route != nil {
		l.trying = j
	} else { // no polite transport may be there to say that it has passed
		l.served = s.clock
	}
	s.review(l)
	return j, l
}

// passed notes that no gate holds j, which is having its turn for l. See [turn.Ticket].
func (s *schedule) passed(j *job, l *line, through bool) {
	if l.trying != j {
		return
	}
	s.leaveRoom(l)
	if through {
		l.trying, l.served = nil, s.clock
	}
	s.review(l)
}

// ended notes the end of j's turn for l, which may be nil. If there is a hold, j waits for another.
func (s *schedule) ended(j *job, l *line, hold *turn.Hold) {
	if l != nil && l.trying == j {
		l.trying = nil
		if hold == nil || hold.Line != l.key || l.room != nil && hold.Gate != l.room.gate {
			s.leaveRoom(l)
		}
	}
	switch {
	case hold == nil:
	case j.overdue:
		s.overdue.add(j)
	case hold.Gate != nil:
		s.park(j, hold)
	case hold.Until.After(time.Now()):
		key := hold.Line
		s.delayed[j] = &alarm{ring: func() {
			delete(s.delayed, j)
			s.enqueue(j, s.line(key))
		}}
		s.set(s.delayed[j], hold.Until)
	default:
		s.enqueue(j, s.line(hold.Line))
	}
	if l != nil {
		l.active--
		s.review(l)
	}
}

// park puts j in its line, and that in the room for the gate that holds it.
func (s *schedule) park(j *job, hold *turn.Hold) {
	l := s.line(hold.Line)
	if hold.Shut && l.shutAt.IsZero() {
		l.shutAt = time.Now()
	}
	if l.trying != nil || l.room != nil && l.room.gate != hold.Gate { // j is a newcomer, and the line knows what it waits for
		stopListening(hold.Bell)
		s.enqueue(j, l)
		return
	}
	r := s.rooms[hold.Gate]
	if r == nil {
		r = &room{gate: hold.Gate}
		r.alarm.ring = func() { s.sendScout(r) }
		s.rooms[hold.Gate] = r
	}
	if r.scout == l {
		r.scout = nil
	}
	stopListening(l.bell)
	l.room, l.bell = r, hold.Bell
	s.enqueue(j, l)
	switch {
	case hold.Bell != nil && hold.Bell.Listen(func() { s.locked(func() { s.sendScout(r) }) }):
		s.sendScout(r)
	case r.scout == nil && (r.alarm.position == 0 || hold.Until.Before(r.alarm.at)):
		s.set(&r.alarm, hold.Until)
	}
}

func stopListening(b *admit.Bell) {
	if b != nil {
		b.Listen(nil)
	}
}

// sendScout lets the first line of r try its gate, unless one is doing so.
func (s *schedule) sendScout(r *room) {
	if r.scout == nil && len(r.lines) > 0 {
		s.unset(&r.alarm)
		r.scout = r.lines[0]
		s.review(r.scout)
	}
}

// leaveRoom takes l, which is in no set, out of its room if it has one.
func (s *schedule) leaveRoom(l *line) {
	r := l.room
	if r == nil {
		return
	}
	stopListening(l.bell)
	l.room, l.bell = nil, nil
	if r.scout == l {
		r.scout = nil
	}
	if r.scout == nil && len(r.lines) == 0 {
		s.unset(&r.alarm)
		delete(s.rooms, r.gate)
	}
	s.sendScout(r)
}

// expire gives j, whose context has ended, the next turn, in which it fails.
func (s *schedule) expire(j *job) {
	j.overdue = true
	if l := j.line; l != nil {
		s.dequeue(j)
		s.review(l)
	} else if a := s.delayed[j]; a != nil {
		s.unset(a)
		delete(s.delayed, j)
	} else {
		return // it is having a turn
	}
	s.overdue.add(j)
}

func (s *schedule) set(a *alarm, at time.Time) {
	s.unset(a)
	a.at = at
	s.alarms.add(a)
}

func (s *schedule) unset(a *alarm) {
	if a.position != 0 {
		s.alarms.remove(a)
	}
}

// ringAlarms rings those that are due, and returns the time of the next, or zero.
func (s *schedule) ringAlarms(now time.Time) time.Time {
	for len(s.alarms) > 0 {
		a := s.alarms[0]
		if a.at.After(now) {
			return a.at
		}
		s.alarms.remove(a)
		a.ring()
	}
	return time.Time{}
}

// clear empties the schedule, and returns the jobs that were waiting.
func (s *schedule) clear() []*job {
	jobs := []*job(s.overdue)
	for _, l := range s.lines {
		stopListening(l.bell)
		jobs = append(append(jobs, l.fresh...), l.again...)
	}
	for j := range s.delayed {
		jobs = append(jobs, j)
	}
	s.lines, s.rooms, s.delayed, s.ready, s.overdue, s.alarms = nil, nil, nil, nil, nil, nil
	return jobs
}
