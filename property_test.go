package polite_test

import (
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
	. "github.com/polite/polite/internal/testrig"
	"github.com/polite/polite/internal/testserver"
)

const (
	propNever       = time.Duration(math.MaxInt64)
	propIdleSlot    = 30 * Sec // how long an untouched body keeps its slot
	propPauseJitter = 500 * Ms // the most that is added to a pause
	propFirstGap    = 100 * Ms // after a pause, without a Rate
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
		Jitter:      propPick(t, "Jitter", polite.Off, polite.Off, 300*Ms),
		Concurrency: propPick(t, "Concurrency", 1, 2, 3, 8),
		MaxQueue:    propPick(t, "MaxQueue", 0, 0, 4),
		MaxWait:     propPick(t, "MaxWait", 0, polite.Off, 5*Sec),
		MaxPause:    propPick(t, "MaxPause", time.Hour, 10*Sec),
		Retry:       polite.Retry{Attempts: propPick(t, "Attempts", 5, 1, 3), BaseDelay: propPick(t, "BaseDelay", 200*Ms, 10*Ms, Sec)},
		Adaptive:    propPick(t, "Adaptive", polite.Off, polite.On),
		Breaker:     polite.Breaker{Failures: propPick(t, "Failures", polite.Off, polite.Off, 1, 3)},
		Timeout: polite.Timeouts{
			Header:  propPick(t, "Header", 0, 2*Sec),
			Attempt: propPick(t, "Attempt", 0, 0, 10*Sec),
			Total:   propPick(t, "Total", 0, 0, 50*Sec),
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
		Gap:      propPick(t, "Gap", 0, 0, 0, 30*Ms, 200*Ms, Sec, 12*Sec),
		Cancel:   propPick(t, "Cancel", 0, 0, 0, Ms, 200*Ms, 3*Sec, 20*Sec),
		Deadline: propPick(t, "Deadline", 0, 0, 0, 100*Ms, 2*Sec, 40*Sec),
		Replies:  rapid.SliceOfN(rapid.Custom(propReplyOf), 1, 4).Draw(t, "Replies"),
		Body:     propPick(t, "Body", "drain", "close", "sip", "leak"),
		Linger:   propPick(t, "Linger", 0, 0, 400*Ms, 20*Sec, 45*Sec),
	}
}

func propReplyOf(t *rapid.T) propReply {
	return propReply{
		Status: propPick(t, "Status", 200, 429, 200, 503, 500, 0, 403, 404, 408),
		Wait:   propPick(t, "Wait", 0, 0, Sec, 3*Sec, 90*Sec),
		Delay:  propPick(t, "Delay", 0, RTT, 200*Ms, 3*Sec, 35*Sec),
		Empty:  rapid.Bool().Draw(t, "Empty"),
	}
}

func (p propReply) reply() Reply {
	r := Status(p.Status).After(p.Delay)
	if p.Status == 0 {
		r.Err = ErrReset
	}
	if p.Wait > 0 {
		r.Header.Set("Retry-After", strconv.Itoa(int(p.Wait/Sec)))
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
	r.server = testserver.New(func(h Hit) Reply {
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
		slow := propCall{Host: host, Replies: []propReply{{Status: 200, Delay: 25 * Sec, Empty: true}}}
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
			time.Sleep(2 * Sec) // longer than any gap, so that only the last call queues
		}
		got := len(r.server.Hits()) - before
		cancel()
		wg.Wait()
		if got != r.policy.Concurrency {
			r.Fatalf("%s has %d slots after the schedule, want %d", host, got, r.policy.Concurrency)
		}
	}
}
