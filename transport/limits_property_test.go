package transport_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
)

// The hosts of two domains, whose addresses overlap in a ring.
var (
	ringHosts     = []string{"a.one.test", "b.one.test", "a.two.test", "b.two.test"}
	ringAddresses = map[string]string{
		"a.one.test": "192.0.2.1 192.0.2.2", "a.two.test": "192.0.2.3 192.0.2.2", "b.one.test": "192.0.2.3 192.0.2.1", "b.two.test": "192.0.2.4",
	}
)

// A drawnLimit is a random limit, which an update gives another Max.
type drawnLimit struct {
	polite.Limit
	otherMax int64
	path     string // of its rule; empty for Default
}

// A drawnCall is a random call, and what came of it.
type drawnCall struct {
	host, path, tenant string
	cost, actual       int64 // the same unless it is settled
	start, patience    time.Duration
	cancels            bool
	override           polite.Override
	replies            []Reply

	hits  []Hit
	ended time.Duration
}

// A trial is random limits and calls, and the times at which the limits change.
type trial struct {
	limits  []drawnLimit
	calls   []*drawnCall
	updates []time.Duration
	policy  polite.Policy
}

func oneOf[T any](rnd *rand.Rand, all ...T) T { return all[rnd.IntN(len(all))] }

func drawTrial(seed uint64) (tr trial) {
	rnd := rand.New(rand.NewPCG(seed, 14))
	upTo := func(d time.Duration) time.Duration { return time.Duration(rnd.Int64N(int64(d/Ms))) * Ms }
	for n := range 1 + rnd.IntN(5) {
		l := drawnLimit{path: oneOf(rnd, "", "", "/a"), Limit: polite.Limit{
			Name: strconv.Itoa(n), Max: 1 + rnd.Int64N(8), Window: oneOf(rnd, 0, Sec, 3*Sec, time.Minute),
			Unit: oneOf(rnd, "", "tokens"), Scope: polite.LimitScope(rnd.IntN(5)),
		}}
		if l.Unit != "" {
			l.Max = 50 * l.Max
		}
		if l.otherMax = l.Max * oneOf[int64](rnd, 1, 2, 3); rnd.IntN(2) == 0 {
			l.Max, l.otherMax = l.otherMax, l.Max
		}
		if l.Window > 0 && rnd.IntN(4) == 0 {
			l.Burst, l.otherMax = l.Max*oneOf[int64](rnd, 1, 3), l.Max
		}
		tr.limits = append(tr.limits, l)
	}
	for range 100 {
		c := &drawnCall{
			host: oneOf(rnd, ringHosts...), path: oneOf(rnd, "/a", "/b"), tenant: oneOf(rnd, "x", "y", "z"),
			cost: oneOf(rnd, 0, 1+rnd.Int64N(10), 1+rnd.Int64N(60)), start: oneOf(rnd, 0, upTo(20*Sec)),
			patience: oneOf(rnd, 0, 0, Ms+upTo(10*Sec)), cancels: rnd.IntN(2) == 0,
			override: polite.Override{Priority: oneOf(rnd, -1, 0, 0, 1), NoWait: rnd.IntN(10) == 0, MaxWait: oneOf(rnd, 0, polite.Off, 2*Sec)},
		}
		c.actual = oneOf(rnd, c.cost, rnd.Int64N(c.cost+1), c.cost+rnd.Int64N(30))
		if rnd.IntN(6) == 0 {
			c.replies = append(c.replies, oneOf(rnd, Status(429, "Retry-After", "1"), Status(502), Reply{Err: ErrReset}).After(upTo(Sec)))
		}
		c.replies = append(c.replies, OK.After(oneOf(rnd, 0, RTT, upTo(2*Sec))))
		tr.calls = append(tr.calls, c)
	}
	for range rnd.IntN(4) {
		tr.updates = append(tr.updates, upTo(10*Sec)+Ms/2)
	}
	tr.policy = polite.Policy{Key: tenantOf, Rate: oneOf[polite.Rate](rnd, 0, 0, 3), Concurrency: oneOf(rnd, 0, 0, 2)}
	return tr
}

// policies returns the trial's rules after so many updates. One more limit counts all that is ever charged.
func (tr *trial) policies(updates int) (def polite.Policy, rules Hosts) {
	def, onPath := tr.policy, polite.Policy{}
	def.Limits = []polite.Limit{{Name: "all", Max: 1e6, Window: 1000 * Day, Scope: polite.PerClient}, {Name: "all tokens", Max: 1e9, Window: 1000 * Day, Unit: "tokens", Scope: polite.PerClient}}
	for _, l := range tr.limits {
		if updates%2 == 1 {
			l.Max = l.otherMax
		}
		if l.path == "" {
			def.Limits = append(def.Limits, l.Limit)
		} else {
			onPath.Limits = append(onPath.Limits, l.Limit)
		}
	}
	return def, Hosts{"*.test/a": onPath}
}

// maxAt returns the limit's Max at a time.
func (tr *trial) maxAt(l drawnLimit, at time.Duration) int64 {
	for _, gap := range tr.updates {
		if at -= gap; at >= 0 {
			l.Max, l.otherMax = l.otherMax, l.Max
		}
	}
	return l.Max
}

func (tr *trial) serve(h Hit) Reply {
	c := tr.calls[polite.Must(strconv.Atoi(h.Header.Get("Call")))]
	h.Reply = c.replies[len(c.hits)]
	c.hits = append(c.hits, h)
	return h.Reply
}

func (tr *trial) run(r *Rig) {
	var wg sync.WaitGroup
	wg.Go(func() {
		for n, gap := range tr.updates {
			time.Sleep(gap + time.Duration(n))
			tr.updates[n] += time.Duration(n) // so that no update comes at the instant of a request
			r.Update(tr.policies(n + 1))
		}
	})
	for n, c := range tr.calls {
		wg.Go(func() {
			time.Sleep(c.start)
			ctx, settle := polite.WithCost(polite.WithOverride(asTenant(r, c.tenant), c.override), tokens(c.cost))
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if c.patience > 0 && c.cancels {
				defer time.AfterFunc(c.patience+Ms/7, cancel).Stop()
			} else if c.patience > 0 {
				ctx, cancel = context.WithTimeout(ctx, c.patience+Ms/7)
				defer cancel()
			}
			req := r.Request(ctx, http.MethodGet, "http://"+c.host+c.path, nil)
			req.Header.Set("Call", strconv.Itoa(n))
			a := r.Do(req)
			c.ended = r.Now()
			if a.Status == 200 {
				settle(tokens(c.actual))
			} else {
				c.actual = c.cost
			}
			patient := c.patience == 0 && !c.override.NoWait && c.override.MaxWait == polite.Off
			if patient && a.Status != 200 && !errors.Is(a.Err, polite.ErrCostTooHigh) && !errors.Is(a.Err, polite.ErrCircuitOpen) {
				r.Errorf("call %d would wait for ever, and ended in %d, %v", n, a.Status, a.Err)
			}
			if c.override.NoWait && len(c.hits) == 0 && a.Elapsed > 0 {
				r.Errorf("call %d has NoWait, and was refused after %v", n, a.Elapsed)
			}
		})
	}
	wg.Wait() // synctest fails the test if a call waits for ever
}

// A spending is one attempt, as a server would count it.
type spending struct {
	from, to       time.Duration
	estimate, kept int64 // kept is the part of the estimate that was never given back
	final          int64
}

func (c *drawnCall) spendings(unit string) (all []spending) {
	for i, h := range c.hits {
		s := spending{h.At, min(h.At+h.Reply.Delay, c.ended), c.cost, c.cost, c.cost}
		switch {
		case unit == "":
			s.estimate, s.kept, s.final = 1, 1, 1
		case h.Reply.Status == 429 && h.At+h.Reply.Delay <= c.ended:
			s.kept, s.final = 0, 0
		case i == len(c.hits)-1:
			s.kept, s.final = min(c.cost, c.actual), c.actual
		}
		all = append(all, s)
	}
	return all
}

func (c *drawnCall) owners(scope polite.LimitScope) []string {
	return map[polite.LimitScope][]string{
		polite.PerTenant: {c.host + " " + c.tenant}, polite.PerHost: {c.host}, polite.PerDomain: {c.host[2:]},
		polite.PerIP: strings.Fields(ringAddresses[c.host]), polite.PerClient: {""},
	}[scope]
}

// checkLimit checks that each attempt had room, by all that the server had seen when it came.
func (tr *trial) checkLimit(t *testing.T, l drawnLimit) {
	byOwner := map[string][]spending{}
	for _, c := range tr.calls {
		for _, owner := range c.owners(l.Scope) {
			if strings.HasPrefix(c.path, l.path) {
				byOwner[owner] = append(byOwner[owner], c.spendings(l.Unit)...)
			}
		}
	}
	for owner, all := range byOwner {
		for _, last := range all {
			since := func(from time.Duration) (sum int64) {
				for _, s := range all {
					switch {
					case s.from < from || s.from > last.from:
					case l.Window == 0 && s.to > last.from:
						sum += s.estimate
					case l.Window > 0 && s.to < last.from:
						sum += s.final
					case l.Window > 0:
						sum += s.kept
					}
				}
				return sum
			}
			want := func(from time.Duration, most float64) {
				if got := since(from); last.estimate > 0 && float64(got) > most {
					t.Fatalf("%#v of %q: %d from %v to %v, want at most %v", l, owner, got, from, last.from, most)
				}
			}
			switch most := float64(tr.maxAt(l, last.from)); {
			case l.Window == 0:
				want(0, most)
			case l.Burst == 0:
				want(last.from-l.Window+1, most)
			default:
				for _, first := range all {
					if span := last.from - first.from; span >= 0 {
						want(first.from, float64(l.Burst)+most*span.Seconds()/l.Window.Seconds()+1e-3)
					}
				}
			}
		}
	}
}

// checkCharges checks that what was charged is what the server saw, and that nothing is left waiting or in flight.
func (tr *trial) checkCharges(r *Rig) {
	for _, l := range r.Transport.Stats().Limits {
		var want int64
		for _, c := range tr.calls {
			for _, s := range c.spendings(l.Limit.Unit) {
				want += s.final
			}
		}
		if l.Queued > 0 || l.Limit.Window == 0 && l.Used > 0 || strings.HasPrefix(l.Limit.Name, "all") && l.Used != want {
			r.Errorf("%+v is left, where the server has seen %d", l, want)
		}
	}
}

func TestRandomLimitsHoldAtTheServer(t *testing.T) {
	seeds := uint64(60)
	if testprog.IsLong() {
		seeds = 1500
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			tr := drawTrial(seed)
			cfg := polite.Config{Lookup: lookUpIn(ringAddresses)}
			cfg.Default, cfg.Hosts = tr.policies(0)
			PlayConfig(t, cfg, tr.serve, func(r *Rig) {
				tr.run(r)
				tr.checkCharges(r)
				for _, l := range tr.limits {
					tr.checkLimit(r.T, l)
				}
			})
		})
	}
}
