package polite_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

const (
	propNever       = time.Duration(math.MaxInt64)
	propIdleSlot    = 30 * sec // how long an untouched body keeps its slot
	propPauseJitter = 500 * ms // the most that is added to a pause
	propFirstGap    = 100 * ms // after a pause, without a Rate
	propRounding    = time.Microsecond
)

var propHosts = []string{"a.test", "b.test"}

// TestRandomSchedulesKeepPaceSlotsAndPauses plays random calls under random
// policies and judges what each host saw. A call that jams or a goroutine that
// outlives its schedule fails the bubble.
//
// The seed fixes the schedules, though not the client's own jitter. To search
// further, pass -rapid.seed=N and -rapid.checks=N.
func TestRandomSchedulesKeepPaceSlotsAndPauses(t *testing.T) {
	propDefault(t, "rapid.seed", "1")
	propDefault(t, "rapid.checks", "1000")
	propDefault(t, "rapid.nofailfile", "true")
	rapid.Check(t, func(t *rapid.T) {
		policy := rapid.Custom(propPolicy).Draw(t, "policy")
		calls := rapid.SliceOfN(rapid.Custom(propCallOf), rapid.IntRange(1, 20).Draw(t, "fewest"), 40).Draw(t, "calls")
		rapid.SyncTest(t, func(t *rapid.T) {
			run := newPropRun(t, policy, slices.Clone(calls))
			run.play()
			for _, host := range propHosts {
				seen := run.seenBy(host)
				seen.wantPace()
				seen.wantOldestFirst()
				seen.wantSlotsRespected()
				seen.wantPausesRespected()
				seen.wantNoBurstAfterPause()
				seen.wantNoIdleWait()
			}
			run.wantAllSlotsBack()
		})
	})
}

// propDefault gives a flag a value for this test, unless the command line has given it one.
func propDefault(t *testing.T, name, value string) {
	f := flag.Lookup(name)
	if f.Value.String() != f.DefValue {
		return
	}
	if err := f.Value.Set(value); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = f.Value.Set(f.DefValue) })
}

func propPick[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func propPolicy(t *rapid.T) polite.Policy {
	return polite.Policy{
		Rate:        propPick[polite.Rate](t, "Rate", 5, polite.Off, 0.7, 3, 40),
		Burst:       propPick(t, "Burst", 1, 2, 5),
		Jitter:      propPick(t, "Jitter", polite.Off, polite.Off, 300*ms),
		Concurrency: propPick(t, "Concurrency", 1, 2, 3, 8),
		MaxQueue:    propPick(t, "MaxQueue", 0, 0, 4),
		MaxWait:     propPick(t, "MaxWait", 0, polite.Off, 5*sec),
		MaxPause:    propPick(t, "MaxPause", time.Hour, 10*sec),
		Retry:       polite.Retry{Attempts: propPick(t, "Attempts", 5, 1, 3), BaseDelay: propPick(t, "BaseDelay", 200*ms, 10*ms, sec)},
		Adaptive:    propPick(t, "Adaptive", polite.Off, polite.On),
		Breaker:     polite.Breaker{Failures: propPick(t, "Failures", polite.Off, polite.Off, 1, 3)},
		Timeout: polite.Timeouts{
			Header:  propPick(t, "Header", 0, 2*sec),
			Attempt: propPick(t, "Attempt", 0, 0, 10*sec),
			Total:   propPick(t, "Total", 0, 0, 50*sec),
		},
	}
}

// A propCall is one call of a schedule, and what the server does to it.
type propCall struct {
	Host, Method     string
	Gap              time.Duration // after the start of the call before
	Cancel, Deadline time.Duration // from its start; zero: none
	Replies          []propReply   // to its attempts, and the last one from then on
	Body             string        // what the caller does with it: drain, close, sip or leak
	Linger           time.Duration // before each touch of the body

	start time.Duration
	made  int
}

type propReply struct {
	Status      int // zero: the connection drops
	Wait, Delay time.Duration
	Empty       bool
}

func propCallOf(t *rapid.T) propCall {
	return propCall{
		Host:     propPick(t, "Host", propHosts[0], propHosts[0], propHosts[0], propHosts[1]),
		Method:   propPick(t, "Method", http.MethodGet, http.MethodGet, http.MethodPost),
		Gap:      propPick(t, "Gap", 0, 0, 0, 30*ms, 200*ms, sec, 12*sec),
		Cancel:   propPick(t, "Cancel", 0, 0, 0, ms, 200*ms, 3*sec, 20*sec),
		Deadline: propPick(t, "Deadline", 0, 0, 0, 100*ms, 2*sec, 40*sec),
		Replies:  rapid.SliceOfN(rapid.Custom(propReplyOf), 1, 4).Draw(t, "Replies"),
		Body:     propPick(t, "Body", "drain", "close", "sip", "leak"),
		Linger:   propPick(t, "Linger", 0, 0, 400*ms, 20*sec, 45*sec),
	}
}

func propReplyOf(t *rapid.T) propReply {
	return propReply{
		Status: propPick(t, "Status", 200, 429, 200, 503, 500, 0, 403, 404, 408),
		Wait:   propPick(t, "Wait", 0, 0, sec, 3*sec, 90*sec),
		Delay:  propPick(t, "Delay", 0, rtt, 200*ms, 3*sec, 35*sec),
		Empty:  rapid.Bool().Draw(t, "Empty"),
	}
}

func (p propReply) reply() reply {
	r := status(p.Status).After(p.Delay)
	if p.Status == 0 {
		r.Err = errReset
	}
	if p.Wait > 0 {
		r.Header.Set("Retry-After", strconv.Itoa(int(p.Wait/sec)))
	}
	if !p.Empty {
		r.Body = "abc"
	}
	return r
}

// A propRun plays a schedule. It is the client's base, and notes what the
// recording server cannot: when each answer came and what became of its body.
type propRun struct {
	*rapid.T
	policy polite.Policy
	calls  []propCall
	client *http.Client
	server *testserver.Server

	mu       sync.Mutex
	attempts []*propAttempt // in order of arrival
}

// A propAttempt is one request as its host saw it.
type propAttempt struct {
	propReply
	call         *propCall
	n            int // among its call's, from 1
	at, answered time.Duration
	heard        bool          // the response reached the client
	touched      time.Duration // the body, last
	ended        time.Duration // by EOF or Close, or at once without a body
}

func newPropRun(t *rapid.T, p polite.Policy, calls []propCall) *propRun {
	r := &propRun{T: t, policy: p, calls: calls}
	r.server = testserver.New(func(h hit) reply {
		i, _ := strconv.Atoi(h.Path[1:])
		c := &r.calls[i]
		return c.Replies[min(c.made, len(c.Replies))-1].reply()
	})
	r.client = polite.Must(polite.NewTransport(r, polite.Config{Default: p})).Client()
	return r
}

func (r *propRun) RoundTrip(req *http.Request) (*http.Response, error) {
	i, _ := strconv.Atoi(req.URL.Path[1:])
	c := &r.calls[i]
	c.made++
	a := &propAttempt{propReply: c.Replies[min(c.made, len(c.Replies))-1], call: c, n: c.made, ended: propNever}
	r.note(func(now time.Duration) { a.at, r.attempts = now, append(r.attempts, a) })

	resp, err := r.server.RoundTrip(req)

	// An answer that comes just as Total runs out may be dropped unread.
	tie := r.policy.Timeout.Total > 0 && r.server.Now() == c.start+r.policy.Timeout.Total
	r.note(func(now time.Duration) { a.answered, a.touched, a.heard = now, now, err == nil && !tie })
	end := func() { r.note(func(now time.Duration) { a.ended = min(a.ended, now) }) }
	if err != nil || a.Empty {
		end()
		return resp, err
	}
	resp.Body = &propBody{resp.Body, r, a, end}
	return resp, nil
}

func (r *propRun) note(f func(now time.Duration)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f(r.server.Now())
}

type propBody struct {
	io.ReadCloser
	run     *propRun
	attempt *propAttempt
	end     func()
}

func (b *propBody) Read(p []byte) (int, error) {
	b.run.note(func(now time.Duration) {
		if now < b.attempt.touched+propIdleSlot { // a slot once lost does not come back
			b.attempt.touched = now
		}
	})
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.end()
	}
	return n, err
}

func (b *propBody) Close() error {
	b.end()
	return b.ReadCloser.Close()
}

// freed returns when the attempt's slot is due back.
func (a *propAttempt) freed() time.Duration {
	at := min(a.ended, a.touched+propIdleSlot)
	for _, d := range []time.Duration{a.call.Cancel, a.call.Deadline} {
		if d > 0 {
			at = min(at, max(a.call.start+d, a.answered))
		}
	}
	return at
}

func (a *propAttempt) throttled() bool {
	return a.heard && (a.Status == 429 || a.Wait > 0 && (a.Status == 503 || a.Status == 403))
}

func (a *propAttempt) String() string {
	return fmt.Sprintf("attempt %d of the call of %v (sent at %v, got %d at %v)", a.n, a.call.start, a.at, a.Status, a.answered)
}

// play makes the calls, and returns when they and every pause are over.
func (r *propRun) play() {
	var wg sync.WaitGroup
	for i := range r.calls {
		time.Sleep(r.calls[i].Gap + time.Microsecond) // so that no two calls are of one age
		wg.Go(func() { r.call(i) })
	}
	wg.Wait()
	time.Sleep(2 * time.Minute)
}

func (r *propRun) call(i int) {
	c := &r.calls[i]
	c.start = r.server.Now()
	ctx, cancel := context.WithCancel(context.Background())
	r.Cleanup(cancel) // not sooner, or it would free the slots that the client forgot
	if c.Cancel > 0 {
		time.AfterFunc(c.Cancel, cancel)
	}
	if c.Deadline > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeout(ctx, c.Deadline)
		r.Cleanup(stop)
	}
	req := polite.Must(http.NewRequestWithContext(ctx, c.Method, fmt.Sprintf("http://%s/%d", c.Host, i), nil))
	resp, err := r.client.Do(req)
	for _, d := range []time.Duration{c.Cancel, c.Deadline, r.policy.Timeout.Total} {
		if took := r.server.Now() - c.start; d > 0 && took > d {
			r.Errorf("call %d took %v, though it was ended after %v", i, took, d)
		}
	}
	if err == nil {
		c.handle(resp.Body)
	}
}

func (c *propCall) handle(body io.ReadCloser) {
	time.Sleep(c.Linger)
	switch c.Body {
	case "drain":
		_, _ = io.Copy(io.Discard, body)
	case "close":
		_ = body.Close()
		_ = body.Close()
	case "sip":
		for err := error(nil); err == nil; time.Sleep(c.Linger) {
			_, err = body.Read(make([]byte, 2))
		}
		_ = body.Close()
	}
}

// wantAllSlotsBack offers each host one slow call more than it has slots.
func (r *propRun) wantAllSlotsBack() {
	time.Sleep(10 * time.Minute) // in which a learned rate is forgotten, and a leaked slot is not
	for _, host := range propHosts {
		r.calls = append(r.calls, propCall{Host: host, Replies: []propReply{{Status: 200, Empty: true}}})
		r.call(len(r.calls) - 1) // closes the breaker
		if r.calls[len(r.calls)-1].made != 1 {
			r.Fatalf("%s: a call after the schedule was not sent", host)
		}

		first := len(r.calls)
		slow := propCall{Host: host, Replies: []propReply{{Status: 200, Delay: 25 * sec, Empty: true}}}
		r.calls = append(r.calls, slices.Repeat([]propCall{slow}, r.policy.Concurrency+1)...)
		ctx, cancel := context.WithCancel(polite.WithOverride(context.Background(),
			polite.Override{Timeout: polite.Timeouts{Header: polite.Off, Attempt: polite.Off}}))
		before := len(r.server.Hits())
		var wg sync.WaitGroup
		for i := first; i < len(r.calls); i++ {
			wg.Go(func() {
				req := polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/%d", host, i), nil))
				if resp, err := r.client.Do(req); err == nil {
					_ = resp.Body.Close()
				}
			})
			time.Sleep(2 * sec) // longer than any gap, so that only the last call queues
		}
		got := len(r.server.Hits()) - before
		cancel()
		wg.Wait()
		if got != r.policy.Concurrency {
			r.Fatalf("%s has %d slots after the schedule, want %d", host, got, r.policy.Concurrency)
		}
	}
}

// A propSeen is the attempts that one host saw, in order of arrival.
type propSeen struct {
	*rapid.T
	polite.Policy
	attempts []*propAttempt
}

func (r *propRun) seenBy(host string) propSeen {
	r.mu.Lock()
	defer r.mu.Unlock()
	return propSeen{r.T, r.policy, slices.DeleteFunc(slices.Clone(r.attempts), func(a *propAttempt) bool { return a.call.Host != host })}
}

// earning returns the time in which Rate earns n tokens.
func (s propSeen) earning(n int) time.Duration {
	return time.Duration(float64(n) / float64(s.Rate) * float64(sec))
}

// pauseEnd returns the end of the wait that a's response named.
func (s propSeen) pauseEnd(a *propAttempt) time.Duration { return a.answered + min(a.Wait, s.MaxPause) }

func (s propSeen) wantPace() {
	if s.Rate == polite.Off {
		return
	}
	for i, a := range s.attempts {
		for j, b := range s.attempts[i:] {
			if b.at-a.at+propRounding < s.earning(j+1-s.Burst) {
				s.Fatalf("%d attempts came between %v and %v", j+1, a.at, b.at)
			}
		}
	}
}

// wantOldestFirst looks at the attempts whose time in the queue is known:
// first ones, and retries that had only a pause to wait for.
func (s propSeen) wantOldestFirst() {
	previous, bare, broken := map[*propCall]*propAttempt{}, 0, false
	for i, a := range s.attempts {
		ready := a.call.start
		if p := previous[a.call]; p != nil {
			if ready = propNever; p.throttled() && p.Wait >= s.Retry.BaseDelay<<(p.n-1) {
				ready = p.answered
			}
		}
		previous[a.call] = a
		for _, b := range s.attempts[:i] {
			// A probe, or a try after two throttles without a wait, goes to the call with fewest attempts.
			probe := b.n < a.n && (bare > 1 || broken && s.Breaker.Failures != polite.Off)
			if b.call.start > a.call.start && ready < b.at && b.at < a.at && !probe {
				s.Fatalf("%v overtook %v", b, a)
			}
		}
		if a.throttled() && a.Wait == 0 {
			bare++
		}
		broken = broken || !a.throttled() && (a.Status != 200 || !a.heard)
	}
}

func (s propSeen) wantSlotsRespected() {
	for i, a := range s.attempts {
		open := 0
		for _, b := range s.attempts[:i+1] {
			if b.freed() > a.at {
				open++
			}
		}
		if open > s.Concurrency {
			s.Fatalf("%d attempts were in flight with %v", open, a)
		}
	}
}

func (s propSeen) wantPausesRespected() {
	throttles := 0
	for _, a := range slices.SortedStableFunc(slices.Values(s.attempts), func(a, b *propAttempt) int { return cmp.Compare(a.answered, b.answered) }) {
		end := s.pauseEnd(a)
		if a.throttled() {
			throttles++
		}
		if throttles == 1 && a.throttled() && a.Wait == 0 && !s.hasTwin(a) {
			end += s.Retry.BaseDelay // the first throttle of all is sure to draw a step
		}
		for _, b := range s.attempts {
			bound := a.throttled() && b.at > a.answered || a.heard && b.call == a.call && b.n > a.n
			if bound && b.at < end {
				s.Fatalf("%v came inside the wait, until %v, of %v", b, end, a)
			}
		}
	}
}

// hasTwin reports whether another throttle came at the same moment as a.
func (s propSeen) hasTwin(a *propAttempt) bool {
	return slices.ContainsFunc(s.attempts, func(b *propAttempt) bool { return b != a && b.throttled() && b.answered == a.answered })
}

func (s propSeen) wantNoBurstAfterPause() {
	for _, a := range s.attempts {
		if !a.throttled() || a.Wait == 0 {
			continue
		}
		end := s.pauseEnd(a)
		after := slices.DeleteFunc(slices.Clone(s.attempts), func(b *propAttempt) bool { return b.at < end })
		for n, b := range after {
			least := s.earning(n)
			if s.Rate == polite.Off {
				least = time.Duration(min(n, 1)) * propFirstGap
			}
			if b.at+propRounding < end+least {
				s.Fatalf("%d attempts came by %v, after a pause until %v", n+1, b.at, end)
			}
		}
	}
}

// wantNoIdleWait finds a cause, at the same host, for the moment at which each
// call that had to wait was let through. So neither a waiter that left nor
// another host has cost it anything, and no wake-up was lost.
func (s propSeen) wantNoIdleWait() {
	if s.Breaker.Failures != polite.Off || s.Adaptive != polite.Off {
		return // an open breaker or a learned rate is a cause that the server cannot see
	}
	gap := max(s.earning(1), 0) + max(s.Jitter, 0) + propRounding
	for i, a := range s.attempts {
		explained := a.n > 1 || a.at == a.call.start
		step, paused := s.Retry.BaseDelay, false
		for _, b := range s.attempts[:i] {
			if b.throttled() && b.answered <= a.at {
				paused = true
				if b.Wait == 0 {
					step = min(2*step, time.Minute)
				}
			}
		}
		for _, b := range s.attempts[:i] {
			latest := b.at + gap
			if paused && s.Rate == polite.Off {
				latest += propFirstGap
			}
			if b.throttled() && b.answered <= a.at {
				if latest = max(latest, s.pauseEnd(b)+propPauseJitter); b.Wait == 0 {
					latest = max(latest, b.answered+step+propPauseJitter)
				}
			}
			explained = explained || a.at <= latest || a.at == b.freed()
		}
		if !explained {
			s.Fatalf("nothing held %v back so long", a)
		}
	}
}
