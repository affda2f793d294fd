// Package redisstore shares a polite client's limits between processes.
//
//	cfg.Store = redisstore.New(rdb, redisstore.Options{})
//
// All processes with the same Redis and prefix then share each state's rate,
// concurrency, pause, ban and learned limit. Breakers stay local, so that one
// machine's bad network cannot cut off the rest. While Redis is down, each
// process goes on at its share of the limits.
//
// They also keep one count for each of [polite.Policy.Limits], such as a daily or token budget.
package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/setting"
)

// Options are a store's settings. The zero value is ready to use.
type Options struct {
	// Prefix starts every key. Fleets with different prefixes share nothing. The default is "polite:".
	Prefix string
	// Timeout is how long Redis may take before it counts as down, whatever the client's own timeouts. The default is 250ms.
	Timeout time.Duration `off:"no"`
	// Processes is the number among which the limits are split if Redis is down,
	// or evicts keys, before this process has seen how many there are. The default is 1.
	Processes int `off:"no"`
	// FailClosed makes calls fail with [polite.ErrStore] while Redis is down.
	FailClosed bool
}

// New returns a store in rdb, for [polite.Config.Store]. It does not connect
// until it is used, and has nothing to close: its goroutines run only while it
// holds slots or Redis is down. Bad options are reported by [polite.NewClient].
func New(rdb redis.UniversalClient, o Options) polite.Store {
	o.Prefix = cmp.Or(o.Prefix, "polite:")
	o.Timeout = cmp.Or(o.Timeout, 250*time.Millisecond)
	o.Processes = cmp.Or(o.Processes, 1)
	return &store{Options: o, rdb: rdb, owner: rand.Text()[:16]}
}

type store struct {
	Options
	rdb       redis.UniversalClient
	owner     string
	ids       atomic.Uint64
	health    health
	leases    leases
	evictions evictionDetector
}

func (s *store) Check() error {
	errs := setting.Check("Options", s.Options)
	if strings.ContainsAny(s.Prefix, "{}") {
		errs = append(errs, errors.New("Options.Prefix has a brace, which would put all keys in one slot of a cluster: remove it"))
	}
	if v := reflect.ValueOf(s.rdb); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		errs = append(errs, errors.New("the client is nil: pass one from redis.NewClient or redis.NewUniversalClient"))
	}
	return setting.Join("redisstore", errs)
}

// newID names a script's run, so that Redis does its work once even if go-redis sends it twice.
func (s *store) newID() string { return s.owner + ":" + strconv.FormatUint(s.ids.Add(1), 36) }

func (s *store) Exchange(req fleet.Request) (reply fleet.Reply) {
	if req.Count != nil {
		return s.exchangeCount(req.Count, req.Admit)
	}
	id := s.newID()
	var got fleet.Reply
	outage, err := s.try(req.Key, func(ctx context.Context) (err error) {
		got, err = s.exchange(ctx, id, req)
		return err
	}, func() {
		if req.Admit && req.Concurrency > 0 { // it may have been admitted, for a call that has gone on
			_ = s.release(context.Background(), req.Key, id, false)
		}
	})
	if err != nil {
		return s.failure(outage, err)
	}
	if s.evictions.lostLately() { // a count that is too low would leave each process too large a share in an outage
		got.Processes = max(got.Processes, s.health.processes(), s.Processes)
	}
	s.health.saw(got.Processes)
	if got.Admitted && req.Concurrency > 0 {
		s.hold(req.Key, id)
	}
	got.Outage = outage
	return got
}

// failure returns the reply to a request that Redis has not served.
func (s *store) failure(outage uint64, err error) fleet.Reply {
	return fleet.Reply{Outage: outage, Err: err, Closed: s.FailClosed, Processes: cmp.Or(s.health.processes(), s.Processes)}
}

func (s *store) exchange(ctx context.Context, id string, r fleet.Request) (fleet.Reply, error) {
	if r.Pause.For > 0 && r.Key.Tenant != "" {
		if err := indexScript.Run(ctx, s.rdb, []string{s.tenantsKey(r.Key.Scope)}, r.Key.Tenant, r.Pause.For.Microseconds()).Err(); err != nil {
			return fleet.Reply{}, err
		}
	}
	last, next := s.evictions.before(r.Key)
	values, err := exchangeScript.Run(ctx, s.rdb, s.keys(r.Key),
		s.owner, id, r.Admit, r.Rate, r.Burst, r.Concurrency, r.Spacing.Microseconds(), r.Jitter.Microseconds(),
		r.Pause.For.Microseconds(), r.Pause.Cause, r.News, r.Resumed, r.Notes.Lesson, r.Notes.Ban,
		last.born, last.clock, last.expiry, r.Refused).Slice()
	if err != nil {
		return fleet.Reply{}, err
	}
	if len(values) != 18 {
		return fleet.Reply{}, fmt.Errorf("the script gave %d values", len(values))
	}
	number := func(i int) int64 { n, _ := values[i].(int64); return n }
	micros := func(i int) time.Duration { return time.Duration(number(i)) * time.Microsecond }
	text := func(i int) string { s, _ := values[i].(string); return s }
	next.born, next.clock, next.expiry = text(13), number(14), number(15)
	if err := s.evictions.after(r.Key, last, next, number(12) == 1); err != nil {
		if number(0) == 1 && r.Concurrency > 0 {
			_ = s.release(ctx, r.Key, id, false) // if this fails, the lease runs out
		}
		return fleet.Reply{}, err
	}
	return fleet.Reply{
		Admitted: number(0) == 1, Retry: micros(1), Earliest: micros(2), Full: number(3) == 1, Processes: int(number(4)),
		InFlight: number(16), Refusals: number(17),
		Pause: fleet.Pause{For: micros(5), Cause: text(8)}, Resumed: text(9),
		Admissions: number(6), SinceLesson: number(7), Notes: fleet.Notes{Lesson: text(10), Ban: text(11)},
	}, nil
}

func (s *store) Resume(scope fleet.Scope) {
	id := s.newID()
	var tenants []string
	_, err := s.try(fleet.Key{Scope: scope}, func(ctx context.Context) (err error) {
		tenants, err = s.rdb.ZRange(ctx, s.tenantsKey(scope), 0, -1).Result()
		return err
	}, nil)
	if err != nil {
		return
	}
	for _, tenant := range append(tenants, "") {
		key := fleet.Key{Scope: scope, Tenant: tenant}
		_, _ = s.try(key, func(ctx context.Context) error { return resumeScript.Run(ctx, s.rdb, s.keys(key), id).Err() }, nil)
	}
}
