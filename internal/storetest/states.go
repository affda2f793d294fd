package storetest

import (
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/fleet"
)

// States tests a store's answers to each [fleet.Request] about a state.
func States(t *testing.T, b Backend) {
	run(t, b, map[string]func(*states){
		"a burst is shared and refills at the rate": burstIsSharedAndRefills,
		"processes that wait keep their order":      waitersKeepTheirOrder,
		"a process that stays away loses its place": absentWaiterLosesItsPlace,
		"spacing and jitter hold despite a burst":   spacingHoldsDespiteABurst,
		"slots are shared and counted":              slotsAreSharedAndCounted,
		"a slot is renewed until its release":       slotIsRenewedUntilItsRelease,
		"a release frees only the caller's slot":    releaseFreesOnlyOwnSlot,
		"a pause is only extended":                  pauseIsOnlyExtended,
		"a pause leaves one token":                  pauseLeavesOneToken,
		"a lost pause is put back":                  lostPauseIsPutBack,
		"a resumed pause is not put back":           resumedPauseIsNotPutBack,
		"a resume reaches tenants and no others":    resumeReachesTenantsOnly,
		"each note is replaced by itself":           notesAreReplacedOneByOne,
		"a ban's note outlasts its pause by a day":  banOutlastsItsPauseByADay,
		"notes that are in use are kept":            notesInUseAreKept,
		"admissions and refusals are summed":        admissionsAndRefusalsAreSummed,
		"processes are counted until they leave":    processesAreCounted,
		"keys that look alike share nothing":        keysShareNothing,
	}, func(t *testing.T, join func() polite.Store) *states {
		return &states{process{t, join()}, process{t, join()}, process{t, join()}, t}
	})
}

type states struct {
	a, b, c process
	*testing.T
}

// A process is one store's side of the states. Its requests are about a.test unless they have a key.
type process struct {
	t *testing.T
	fleet.Store
}

var hostKey = fleet.Key{Scope: fleet.Scope{Name: "a.test"}}

func (p process) tell(r fleet.Request) fleet.Reply {
	p.t.Helper()
	if r.Key == (fleet.Key{}) {
		r.Key = hostKey
	}
	reply := p.Exchange(r)
	if reply.Down() {
		p.t.Fatal(reply.Err)
	}
	return reply
}

func (p process) look() fleet.Reply { return p.tell(fleet.Request{}) }

// ask asks for an attempt. Any slot is released when the test ends.
func (p process) ask(r fleet.Request, admitted bool) fleet.Reply {
	p.t.Helper()
	r.Admit = true
	reply := p.tell(r)
	if reply.Admitted != admitted {
		p.t.Errorf("asked for %+v: got %+v", r, reply)
	}
	if reply.Admitted && r.Concurrency > 0 {
		p.t.Cleanup(func() { p.Release(hostKey); time.Sleep(2 * time.Second) })
	}
	return reply
}

func (p process) pause(key fleet.Key, d time.Duration, cause string) fleet.Reply {
	return p.tell(fleet.Request{Key: key, Pause: fleet.Pause{For: d, Cause: cause}, News: true})
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func burstIsSharedAndRefills(s *states) {
	r := fleet.Request{Rate: 2, Burst: 3}
	s.a.ask(r, true)
	s.b.ask(r, true)
	s.a.ask(r, true)
	denial := s.b.ask(r, false)
	same(s.T, "Retry and Earliest", [2]time.Duration{denial.Retry, denial.Earliest}, [2]time.Duration{time.Second / 2, time.Second / 2})
	time.Sleep(denial.Retry)
	s.b.ask(r, true)
	time.Sleep(30 * time.Second)
	for i := range 4 {
		s.c.ask(r, i < 3)
	}
}

func waitersKeepTheirOrder(s *states) {
	r := fleet.Request{Rate: 1, Burst: 1}
	s.a.ask(r, true)
	s.b.ask(r, false)
	time.Sleep(time.Second)
	same(s.T, "Earliest for the second in line", s.a.ask(r, false).Earliest, 0)
	s.b.ask(r, true)
	time.Sleep(s.a.ask(r, false).Retry)
	s.b.ask(r, false)
	s.a.ask(r, true)
}

func absentWaiterLosesItsPlace(s *states) {
	r := fleet.Request{Rate: 1, Burst: 1}
	s.a.ask(r, true)
	time.Sleep(s.b.ask(r, false).Retry)
	retry := s.a.ask(r, false).Retry
	between(s.T, "Retry", retry, 1, 200*time.Millisecond)
	time.Sleep(retry)
	s.a.ask(r, true)
}

func spacingHoldsDespiteABurst(s *states) {
	r := fleet.Request{Rate: 100, Burst: 100, Spacing: 5 * time.Second, Jitter: time.Second}
	s.a.ask(r, true)
	same(s.T, "Earliest", s.b.ask(fleet.Request{}, false).Earliest, 6*time.Second)
	time.Sleep(6 * time.Second)
	s.b.ask(r, true)
}

func slotsAreSharedAndCounted(s *states) {
	r := fleet.Request{Concurrency: 3}
	for i, p := range []process{s.a, s.b, s.a} {
		same(s.T, "InFlight", p.ask(r, true).InFlight, int64(i+1))
	}
	denial := s.c.ask(r, false)
	same(s.T, "Full", denial.Full, true)
	between(s.T, "Retry", denial.Retry, 5*time.Millisecond, 200*time.Millisecond)
	same(s.T, "InFlight without a slot", s.c.look().InFlight, 0)
	time.Sleep(time.Millisecond)
	s.a.Release(hostKey)
	s.b.ask(r, false) // another has waited for it
	same(s.T, "InFlight", s.c.ask(r, true).InFlight, 3)
}

func slotIsRenewedUntilItsRelease(s *states) {
	r := fleet.Request{Concurrency: 1}
	s.a.ask(r, true)
	time.Sleep(30 * fleet.LeaseLife)
	s.b.ask(r, false)
	s.a.Release(hostKey)
	time.Sleep(2 * time.Second)
	s.b.ask(r, true)
}

func releaseFreesOnlyOwnSlot(s *states) {
	r := fleet.Request{Concurrency: 1}
	s.a.ask(r, true)
	s.b.Release(hostKey)
	s.a.Release(fleet.Key{Scope: hostKey.Scope, Tenant: "ab"})
	s.b.ask(r, false)
}

func pauseIsOnlyExtended(s *states) {
	s.a.pause(hostKey, time.Minute, "throttled")
	time.Sleep(10 * time.Second)
	same(s.T, "after a shorter one", s.b.pause(hostKey, time.Second, "quota").Pause, fleet.Pause{For: 50 * time.Second, Cause: "throttled"})
	s.b.pause(hostKey, time.Hour, "blocked")
	time.Sleep(time.Hour - time.Second)
	same(s.T, "after a longer one", s.c.ask(fleet.Request{}, false).Pause, fleet.Pause{For: time.Second, Cause: "blocked"})
	time.Sleep(time.Second)
	same(s.T, "at its end", s.c.ask(fleet.Request{}, true).Pause.For, 0)
}

func pauseLeavesOneToken(s *states) {
	r := fleet.Request{Rate: 1, Burst: 10}
	s.a.pause(hostKey, time.Minute, "throttled")
	time.Sleep(time.Minute)
	s.b.ask(r, true)
	same(s.T, "Earliest", s.b.ask(r, false).Earliest, time.Second)
}

func lostPauseIsPutBack(s *states) {
	known := fleet.Request{Pause: fleet.Pause{For: time.Minute, Cause: "quota"}}
	same(s.T, "where there is none", s.a.tell(known).Pause, known.Pause)
	known.Pause.For = time.Hour
	same(s.T, "where there is one", s.b.tell(known).Pause.For, time.Minute)
}

func resumedPauseIsNotPutBack(s *states) {
	s.a.pause(hostKey, time.Hour, "throttled")
	s.b.Resume(hostKey.Scope)
	time.Sleep(30 * time.Minute)
	reply := s.a.tell(fleet.Request{Pause: fleet.Pause{For: 30 * time.Minute, Cause: "throttled"}})
	if reply.Pause.For != 0 || reply.Resumed == "" {
		s.Errorf("got %+v", reply)
	}
	same(s.T, "a new pause", s.a.pause(hostKey, time.Minute, "throttled").Pause.For, time.Minute)
	s.b.Resume(hostKey.Scope)
	if again := s.a.look().Resumed; again == reply.Resumed {
		s.Errorf("two resumes are both named %q", again)
	}
}

var alikeKeys = []fleet.Key{
	hostKey,
	{Scope: hostKey.Scope, Tenant: "ab"},
	{Scope: hostKey.Scope, Tenant: "abp01"},
	{Scope: fleet.Scope{Name: "a.test", Group: true}},
	{Scope: fleet.Scope{Name: "a.test#ab"}},
	{Scope: fleet.Scope{Name: "a.test\x00ab"}},
	{Scope: fleet.Scope{Name: "a.test'; --\xff}"}},
	{Scope: fleet.Scope{Name: "a.test.org"}, Tenant: "ab"},
}

func resumeReachesTenantsOnly(s *states) {
	for _, key := range alikeKeys {
		s.a.pause(key, time.Hour, "throttled")
	}
	s.b.Resume(hostKey.Scope)
	for _, key := range alikeKeys {
		s.c.ask(fleet.Request{Key: key}, key.Scope == hostKey.Scope)
	}
}

func keysShareNothing(s *states) {
	for _, admitted := range []bool{true, false} {
		for _, key := range alikeKeys {
			s.a.ask(fleet.Request{Key: key, Rate: 1, Burst: 1}, admitted)
		}
	}
}

func notesAreReplacedOneByOne(s *states) {
	notes := fleet.Notes{Lesson: "1 2.5 40 false", Ban: "2 0.5 600000", Parts: `{"Routes":{"7":"<é>"}}`}
	same(s.T, "at first", s.b.look().Notes, fleet.Notes{})
	s.a.tell(fleet.Request{Notes: notes})
	same(s.T, "all", s.b.look().Notes, notes)
	s.a.tell(fleet.Request{Notes: fleet.Notes{Lesson: "3"}})
	s.b.tell(fleet.Request{Notes: fleet.Notes{Parts: "{}"}})
	same(s.T, "after two have changed", s.c.look().Notes, fleet.Notes{Lesson: "3", Ban: notes.Ban, Parts: "{}"})
}

func banOutlastsItsPauseByADay(s *states) {
	s.a.tell(fleet.Request{Pause: fleet.Pause{For: 5 * time.Hour, Cause: "blocked"}, News: true, Notes: fleet.Notes{Ban: "1"}})
	time.Sleep(5*time.Hour + day - time.Second)
	same(s.T, "before", s.b.look().Notes.Ban, "1")
	time.Sleep(time.Second)
	same(s.T, "after", s.b.look().Notes.Ban, "")
}

func notesInUseAreKept(s *states) {
	notes := fleet.Notes{Lesson: "1", Parts: "2"}
	s.a.tell(fleet.Request{Notes: notes})
	for range 3 * day / (9 * time.Minute) {
		time.Sleep(9 * time.Minute)
		s.b.ask(fleet.Request{}, true)
	}
	same(s.T, "in use", s.c.look().Notes, notes)
	time.Sleep(40 * day)
	same(s.T, "long out of use", s.c.look().Notes, fleet.Notes{})
}

func admissionsAndRefusalsAreSummed(s *states) {
	s.a.ask(fleet.Request{}, true)
	s.b.ask(fleet.Request{Refused: 2}, true)
	s.a.tell(fleet.Request{Refused: 3, Notes: fleet.Notes{Lesson: "1"}})
	s.b.ask(fleet.Request{Spacing: time.Second}, true)
	r := s.c.ask(fleet.Request{}, false)
	same(s.T, "Admissions, SinceLesson and Refusals", [3]int64{r.Admissions, r.SinceLesson, r.Refusals}, [3]int64{3, 1, 5})
}

func processesAreCounted(s *states) {
	for i, p := range []process{s.a, s.b, s.c} {
		same(s.T, "Processes", p.look().Processes, i+1)
	}
	time.Sleep(8 * time.Second)
	s.a.look()
	time.Sleep(8 * time.Second)
	same(s.T, "Processes after one has left", s.b.look().Processes, 2)
}
