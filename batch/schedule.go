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
	hosts   map[string]*host
	outages map[outageKey]*outage
	rooms   map[any]*room
	ready   sorted[*line]
	overdue sorted[*job] // their contexts have ended, so they need no line to fail
	alarms  sorted[*alarm]
	delayed map[*job]*alarm

	queued int     // jobs in lines
	clock  float64 // the latest rank to be served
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

func newSchedule(o Options, locked func(func())) schedule {
	return schedule{
		workers: o.Workers, patience: o.Patience, locked: locked,
		lines: map[turn.Line]*line{}, hosts: map[string]*host{}, outages: map[outageKey]*outage{},
		rooms: map[any]*room{}, delayed: map[*job]*alarm{},
	}
}

// line returns the line with a key, which it makes if there is none.
func (s *schedule) line(key turn.Line) *line {
	l := s.lines[key]
	if l == nil {
		if s.hosts[key.Host] == nil {
			s.hosts[key.Host] = new(host)
		}
		l = &line{key: key, host: s.hosts[key.Host], served: s.clock}
		l.host.lines++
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
	l.rank = l.served + min(1/float64(max(l.len(), 1)), s.round())
	switch {
	case l.trying != nil:
		s.list(l, nil)
	case l.len() > 0 && l.room != nil && l.room.scout != l:
		s.list(l, &l.room.lines)
	case l.len() > 0:
		s.list(l, &s.ready)
	default:
		s.leaveRoom(l)
		if l.active == 0 {
			s.drop(l)
		}
	}
}

// round returns how far the clock moves between two turns of an average line.
func (s *schedule) round() float64 { return 1 / float64(max(s.queued/len(s.lines), 1)) }

// charge notes that l has had the turn that was due. A line that its gates keep behind may catch up by one round.
func (s *schedule) charge(l *line) { l.served = max(l.rank, s.clock-s.round()) }

// hogs reports whether h has all the workers but those that are kept for other hosts, which are a tenth at most.
func (s *schedule) hogs(h *host) bool {
	kept := min(len(s.hosts)-1, (s.workers-1)/10+1)
	return h.active > 0 && h.active >= s.workers-kept
}

// drop forgets an idle line.
func (s *schedule) drop(l *line) {
	delete(s.lines, l.key)
	l.host.lines--
	if l.host.lines == 0 {
		delete(s.hosts, l.key.Host)
	}
}

// next takes out the job that has the next turn, and returns it with its line. Either may be nil.
func (s *schedule) next() (*job, *line) {
	if len(s.overdue) > 0 {
		j := s.overdue[0]
		s.overdue.remove(j)
		return j, nil
	}
	for len(s.ready) > 0 && s.hogs(s.ready[0].host) {
		l := s.ready[0]
		s.list(l, &l.host.held)
		s.leaveRoom(l)
	}
	if len(s.ready) == 0 {
		return nil, nil
	}
	l := s.ready[0]
	j := l.first(s.workers)
	s.clock = max(s.clock, l.rank)
	s.dequeue(j)
	l.active++
	l.host.active++
	if l.key.Route != nil {
		l.trying = j
	} else { // no polite transport may be there to say that it has passed
		s.charge(l)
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
		l.trying = nil
		s.charge(l)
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
	if hold != nil && hold.Shut {
		s.shut(hold)
	}
	switch {
	case hold == nil:
	case j.overdue:
		s.overdue.add(j)
	case hold.Shut && (l == nil || l.key != hold.Line): // the turn did not know how much patience that line has left
		s.enqueue(j, s.line(hold.Line))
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
		s.release(l)
	}
}

// release takes back one of l's workers. A line that its host has held may have that or, if it was the last, all may.
func (s *schedule) release(l *line) {
	h := l.host
	l.active--
	h.active--
	for more := true; more && len(h.held) > 0; more = h.active == 0 {
		s.review(h.held[0])
	}
	s.review(l)
}

// answered notes whether the latest attempt for l, which had the given end, was served.
func (s *schedule) answered(l *line, end *turn.End, served bool) {
	if !served {
		l.failures++
		return
	}
	l.failures = 0
	s.reopen(turn.Line{Host: l.key.Host, State: end.State, Broken: l.key.Broken, Parts: end.Parts})
}

// park puts j in its line, and that in the room for the gate that holds it.
func (s *schedule) park(j *job, hold *turn.Hold) {
	l := s.line(hold.Line)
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
	locked := s.locked // a bell may ring after the schedule is cleared
	switch {
	case hold.Bell != nil && hold.Bell.Listen(func() { locked(func() { s.sendScout(r) }) }):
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

// leaveRoom takes l, which is not among its lines, out of its room if it has one.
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
	*s = schedule{}
	return jobs
}
