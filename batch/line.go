package batch

import (
	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/parts"
	"github.com/polite/polite/internal/turn"
)

// A line holds the jobs with one [turn.Line].
type line struct {
	position
	key          turn.Line
	host         *host
	fresh, again sorted[*job] // those without a failed attempt, and those with one
	served, rank float64      // by the schedule's clock, when its latest call was due and when the next is

	set    *sorted[*line] // the ready lines, a room's, its host's, or nil
	room   *room          // that it waits in or scouts for
	bell   *admit.Bell
	trying *job // whose turn has yet to pass the gates
	active int  // turns under way

	failures int // attempts in a row that were not served
}

// A host counts the workers of its lines, so that one that stalls cannot take them all.
type host struct {
	lines, active int
	held          sorted[*line] // those that wait for one of its turns to end
}

func (l *line) len() int { return len(l.fresh) + len(l.again) }

// unsorted reports whether l's jobs may belong behind others, in the line of a credential or bucket.
func (l *line) unsorted() bool { return l.host.lines > 1 && l.key.Parts == parts.Plan{} }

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

// first returns the job to try next. That is a retry, except while the host keeps failing: then the attempts
// are spread over so many jobs, lest a few use up theirs on an outage.
func (l *line) first(spread int) *job {
	switch {
	case len(l.again) == 0:
		return l.fresh[0]
	case len(l.fresh) == 0:
		return l.again[0]
	}
	fresh, again := l.fresh[0], l.again[0]
	if fresh.priority > again.priority || fresh.priority == again.priority && l.failures > 1 && len(l.again) < spread {
		return fresh
	}
	return again
}
