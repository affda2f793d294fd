package redisstore_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

const site = "http://a.test/"

// A world is a host and a miniredis on synctest's clock, reached through pipes.
// Since the bubble must empty, each test also shows that no goroutine is left.
type world struct {
	*testing.T
	host     *testserver.Server
	redis    *miniredis.Miniredis // nil with a real server
	addr     string
	password string

	refusing, stalled, doubling atomic.Bool
	scripts                     atomic.Int64
	behind                      atomic.Int64 // nanoseconds by which Redis's clock is
}

func inWorld(t *testing.T, h testserver.Handler, test func(w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, host: testserver.New(h), redis: miniredis.RunT(t)}
		w.addr = w.redis.Addr()
		w.redis.Server().Close() // only its listener, which would stop the clock
		defer func() {
			w.stalled.Store(false)
			time.Sleep(15 * time.Second)
		}()
		test(w)
	})
}

// A wire is a connection that fails as its world says, whatever the deadlines.
type wire struct {
	net.Conn
	w *world
}

func (c wire) Write(p []byte) (int, error) {
	for c.w.stalled.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	if c.w.refusing.Load() {
		return 0, errors.New("connection refused")
	}
	if behind := c.w.behind.Load(); behind != 0 {
		c.w.redis.SetTime(time.Now().Add(-time.Duration(behind)))
	}
	return c.Conn.Write(p)
}

func (w *world) DialHook(next redis.DialHook) redis.DialHook { return next }

func (w *world) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (w *world) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "evalsha" {
			if w.scripts.Add(1); w.doubling.Load() {
				_ = next(ctx, cmd)
			}
		}
		return next(ctx, cmd)
	}
}

// A member stands for one process: it has a Redis client and a store of its own.
type member struct {
	*polite.Transport
	w          *world
	downs, ups atomic.Int64
}

func (w *world) client() *redis.Client {
	options := &redis.Options{Addr: w.addr, Password: w.password}
	if w.redis != nil {
		options.Dialer = func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			w.redis.Server().ServeConn(far)
			return wire{near, w}, nil
		}
	}
	rdb := redis.NewClient(options)
	rdb.AddHook(w)
	w.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func (w *world) join(p polite.Policy, o redisstore.Options) *member {
	return w.joinWith(p, redisstore.New(w.client(), o))
}

func (w *world) joinWith(p polite.Policy, store polite.Store) *member {
	m := &member{w: w}
	m.Transport = polite.Must(polite.NewTransport(w.host, polite.Config{
		Default: p,
		Store:   store,
		OnEvent: func(_ context.Context, e polite.Event) {
			if e.Kind == polite.EventStoreDown {
				m.downs.Add(1)
			}
			if e.Kind == polite.EventStoreUp {
				m.ups.Add(1)
			}
		},
	}))
	return m
}

func (w *world) member(p polite.Policy) *member { return w.join(p, redisstore.Options{}) }

// open returns a response that still holds its slot.
func (m *member) open(ctx context.Context, url string, token ...string) (*http.Response, error) {
	req := polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
	req.Header["Authorization"] = token
	return m.RoundTrip(req)
}

func (m *member) try(ctx context.Context, url string, token ...string) error {
	resp, err := m.open(ctx, url, token...)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// takes makes a call, which must get a response after a time within the bounds.
func (m *member) takes(least, most time.Duration, url string, token ...string) {
	m.w.Helper()
	ctx, cancel := context.WithTimeout(m.w.Context(), most+time.Minute)
	defer cancel()
	start := time.Now()
	err := m.try(ctx, url, token...)
	if d := time.Since(start); err != nil || d < least || d > most {
		m.w.Errorf("%s took %v with error %v, want %v to %v", url, d, err, least, most)
	}
}

// press keeps so many callers in each member busy for d, and returns the hits that came of it.
func (w *world) press(d time.Duration, callers int, members ...*member) []testserver.Hit {
	before := len(w.host.Hits())
	ctx, cancel := context.WithCancel(w.Context())
	defer time.AfterFunc(d, cancel).Stop()
	var wg sync.WaitGroup
	for _, m := range slices.Repeat(members, callers) {
		wg.Go(func() {
			for range 1000 {
				if err := m.try(ctx, site); ctx.Err() != nil {
					return
				} else if err != nil {
					w.Errorf("a call was lost: %v", err)
					return
				}
			}
		})
	}
	wg.Wait()
	cancel()
	return w.host.Hits()[before:]
}

func (w *world) must(cmd redis.Cmder) {
	w.Helper()
	if err := cmd.Err(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) between(what string, got, least, most int) {
	w.Helper()
	if got < least || got > most {
		w.Errorf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

var (
	served     = testserver.Reply{Body: "ok"}
	oneAttempt = polite.Retry{Attempts: 1}
)

func retryAfter(seconds string) testserver.Reply {
	return testserver.Status(http.StatusTooManyRequests, "Retry-After", seconds)
}
