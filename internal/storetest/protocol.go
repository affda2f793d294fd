package storetest

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
)

// Protocol tests a store's answers to each [fleet.Count].
func Protocol(t *testing.T, b Backend) {
	run(t, b, map[string]func(*protocol){
		"a window agrees with a ledger":       func(p *protocol) { p.followLedger(constraint.Terms{Max: 100, Window: 16 * time.Second}) },
		"a large window agrees with a ledger": func(p *protocol) { p.followLedger(constraint.Terms{Max: 1e15, Window: 16 * time.Second}) },
		"a bucket agrees with a ledger":       func(p *protocol) { p.followLedger(constraint.Terms{Max: 1000, Window: 16 * time.Second, Burst: 400}) },
		"a deep bucket agrees with a ledger":  func(p *protocol) { p.followLedger(constraint.Terms{Max: 100, Window: time.Second, Burst: 800}) },
		"a repeated request counts once":      repeatedRequestCountsOnce,
		"a repeated change is made once":      repeatedChangeIsMadeOnce,
		"a late request changes nothing":      lateRequestChangesNothing,
		"a lease dies with its sender":        leaseDiesWithItsSender,
		"a dear attempt keeps its place":      dearAttemptKeepsItsPlace,
		"a change counts from its own time":   changeCountsFromItsOwnTime,
	}, func(t *testing.T, join func() polite.Store) *protocol { return &protocol{t, join} })
}

type protocol struct {
	*testing.T
	join func() polite.Store
}

// A sender is one process's side of the count.
type sender struct {
	fleet.Count // the latest request
	t           *testing.T
	store       fleet.Store
}

func (p *protocol) sender(name string, t constraint.Terms) *sender {
	return &sender{fleet.Count{ID: strings.Repeat("0", 32), Terms: t, Sender: name, Patience: -1}, p.T, p.join()}
}

// ask makes the next request, which is for no admission if cost is zero.
func (s *sender) ask(cost int64, changes ...fleet.Change) fleet.Reply {
	s.t.Helper()
	s.Number++
	s.Earlier += uint64(len(s.Changes))
	s.Cost, s.Changes = cost, changes
	return s.repeat()
}

func (s *sender) repeat() fleet.Reply {
	s.t.Helper()
	reply := s.store.Exchange(fleet.Request{Count: new(s.Count), Admit: s.Cost > 0})
	if reply.Down() {
		s.t.Fatal(reply.Err)
	}
	return reply
}

func (s *sender) want(cost int64, admitted bool) fleet.Reply {
	s.t.Helper()
	reply := s.ask(cost)
	if reply.Admitted != admitted {
		s.t.Errorf("%s asked for %d: got %+v", s.Sender, cost, reply)
	}
	return reply
}

func (p *protocol) followLedger(t constraint.Terms) {
	type grant struct{ theirs, ours, cost int64 }
	var ledger constraint.Ledger
	var grants []grant
	random, senders, denied := rand.New(rand.NewPCG(1, 2)), []*sender{p.sender("a", t), p.sender("b", t)}, 0
	for step := 0; step < 200 && !p.Failed(); step++ {
		time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
		now, s, cost := time.Now(), senders[step%2], 1+random.Int64N(t.Size()/4)
		var reply fleet.Reply
		switch kind := random.IntN(10); {
		case kind < 2 && len(grants) > 0:
			g := &grants[max(len(grants)-1-random.IntN(4), 0)]
			cost = min(cost, g.cost)
			g.cost -= cost
			ledger.Add(now, &t, 0) // drops what has expired
			ledger.Correct(now, &t, g.ours, -cost)
			reply = s.ask(0, fleet.Change{Stamp: g.theirs, Take: cost})
		case kind == 2:
			ledger.Add(now, &t, cost)
			reply = s.ask(0, fleet.Change{Add: cost, After: t.Margin()})
		default:
			wait := ledger.Due(now, &t, cost).Sub(now)
			reply = s.want(cost, wait == 0)
			between(p.T, "Earliest", reply.Earliest, wait-time.Microsecond, wait+time.Microsecond)
			if reply.Admitted {
				grants = append(grants, grant{reply.Count.Stamp, ledger.Add(now, &t, cost), cost})
			} else {
				denied++
			}
		}
		used := min(ledger.Used(now, &t), constraint.MaxCost)
		between(p.T, "Used", reply.Count.Used, used-min(t.Burst, 1), used+min(t.Burst, 1))
	}
	between(p.T, "denials", denied, 10, 150)
}

var hourly = constraint.Terms{Max: 10, Window: time.Hour}

func repeatedRequestCountsOnce(p *protocol) {
	a := p.sender("a", hourly)
	first := a.want(6, true)
	time.Sleep(time.Second)
	if again := a.repeat(); !again.Admitted || again.Count != first.Count {
		p.Errorf("got %+v, and then %+v", first, again)
	}
	a.want(6, false)
	if again := a.repeat(); again.Admitted || again.Retry != 500*time.Millisecond {
		p.Errorf("a denial was repeated as %+v", again)
	}
}

func repeatedChangeIsMadeOnce(p *protocol) {
	a := p.sender("a", hourly)
	refund := fleet.Change{Stamp: a.want(9, true).Count.Stamp, Take: 2}
	a.ask(0, refund)
	a.Changes = nil // as if no reply had come
	between(p.T, "Used", a.ask(0, refund, refund).Count.Used, 5, 5)
}

func lateRequestChangesNothing(p *protocol) {
	a := p.sender("a", constraint.Terms{Max: 1})
	a.want(1, true)
	late := *a
	a.ask(0)
	late.repeat()
	p.sender("b", a.Terms).want(1, true)
}

func leaseDiesWithItsSender(p *protocol) {
	t := constraint.Terms{Max: 10}
	live, dead, next := p.sender("live", t), p.sender("dead", t), p.sender("next", t)
	live.want(4, true)
	dead.want(6, true)
	time.Sleep(fleet.LeaseLife - time.Second)
	live.Held = 4
	live.ask(0)
	if reply := next.want(1, false); !reply.Full || reply.Processes != 3 {
		p.Errorf("got %+v", reply)
	}
	time.Sleep(2 * time.Second)
	next.want(7, false)
	next.want(6, true)
}

func dearAttemptKeepsItsPlace(p *protocol) {
	cheap, dear := p.sender("cheap", hourly), p.sender("dear", hourly)
	cheap.want(5, true)
	dear.Patience = time.Minute
	dear.want(8, false)
	cheap.want(1, true) // the other would not wait that long

	dear.Patience = 2 * time.Hour
	retry := dear.want(8, false).Retry
	between(p.T, "Retry", retry, 1, 500*time.Millisecond)
	time.Sleep(retry)
	between(p.T, "Earliest", cheap.want(1, false).Earliest, 0, 0)
	time.Sleep(time.Second)
	cheap.want(1, true) // it has not come back
}

func changeCountsFromItsOwnTime(p *protocol) {
	a := p.sender("a", hourly)
	a.ask(0, fleet.Change{Add: 10, After: -40 * time.Minute})
	between(p.T, "Earliest", a.want(1, false).Earliest, 20*time.Minute, 20*time.Minute)
}
