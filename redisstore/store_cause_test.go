package redisstore_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testserver"
	"github.com/polite/polite/redisstore"
)

func TestErrStoreNamesItsCause(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"WRONGPASS": func(w *world) {
			w.must(w.client().ConfigSet(w.Context(), "requirepass", "right"))
			w.password = "wrong"
		},
		"READONLY": func(w *world) {
			host, port, _ := net.SplitHostPort(testprog.Redis(w.T).Addr)
			w.must(w.client().Do(w.Context(), "REPLICAOF", host, port))
		},
	} {
		t.Run(want, func(t *testing.T) {
			w, _ := onRealRedis(t, testserver.Always(served))
			spoil(w)
			m := w.join(polite.Policy{}, patientAndClosed)
			for range 2 { // the second finds Redis known to be down
				err := m.try(w.Context(), site)
				cause, ok := errors.AsType[redis.Error](err)
				if !errors.Is(err, polite.ErrStore) || !ok || !strings.Contains(cause.Error(), want) || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v with the cause %v, want ErrStore for %s", err, cause, want)
				}
			}
		})
	}
}

func TestRedisTimingOutDoesNotPassForTheCallsDeadline(t *testing.T) {
	rdb := redis.NewClient(&redis.Options{
		DialerRetries: 1, MaxRetries: -1,
		Dialer: func(context.Context, string, string) (net.Conn, error) { return nil, context.DeadlineExceeded },
	})
	defer func() { _ = rdb.Close() }()
	w := &world{T: t, host: testserver.New(testserver.Always(served))}
	err := w.joinWith(polite.Policy{}, redisstore.New(rdb, patientAndClosed)).try(t.Context(), site)
	if !errors.Is(err, polite.ErrStore) || errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "deadline exceeded") {
		t.Errorf("got %v, want ErrStore that only quotes the timeout", err)
	}
}
