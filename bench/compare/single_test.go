package compare

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite/bench/rivals"
	"github.com/polite/polite/internal/testserver"
)

func dayLongWait(t *testing.T, c contender) []cell {
	server := testserver.New(testserver.Always(testserver.Status(429, "Retry-After", "86400").After(rtt)))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	status := get(ctx, c.client(server, rivals.Settings{}), target)
	return []cell{
		{"`Retry-After: 86400`, 60 s deadline: returns after", seconds(server.Now()), server.Now() == rtt},
		yes("... the caller gets the 429", status == http.StatusTooManyRequests),
	}
}

func skewedDate(t *testing.T, c contender) []cell {
	const asked = 2 * time.Minute
	clock := time.Now().UTC().Add(-10 * time.Minute)
	throttle := testserver.Status(429, "Date", clock.Format(http.TimeFormat), "Retry-After", clock.Add(asked).Format(http.TimeFormat))
	server := testserver.New(testserver.Script(throttle.After(rtt), testserver.Status(200).After(rtt)))
	get(t.Context(), c.client(server, rivals.Settings{}), target)
	hits := server.Hits()
	waited := hits[len(hits)-1].At
	return []cell{{"`Retry-After` is a date 120 s ahead, on a clock 10 min slow: waits", seconds(waited), waited >= asked}}
}

func droppedPost(_ *testing.T, c contender) []cell {
	server := testserver.New(testserver.Always(testserver.Reply{Delay: rtt, Err: io.ErrUnexpectedEOF}))
	if resp, err := c.client(server, rivals.Settings{}).Post(target, "text/plain", strings.NewReader("pay")); err == nil {
		_ = resp.Body.Close()
	}
	return []cell{atMost("POST whose connection drops: times applied", len(server.Hits()), 1)}
}

func slowBodies(t *testing.T, c contender) []cell {
	download := func(d drip) (status int, took time.Duration) {
		start := time.Now()
		status = get(t.Context(), c.client(d, rivals.Settings{}), target)
		return status, time.Since(start)
	}
	stalled, took := download(drip{bytes: 1, gap: 24 * time.Hour})
	stopped := cell{"A body that stalls is stopped after", seconds(took), stalled == 0 && took <= 10*time.Minute}
	if stalled != 0 {
		stopped.text = "never"
	}
	slow, _ := download(drip{bytes: 1800, gap: time.Second})
	return []cell{stopped, yes("A body that flows for 30 min finishes", slow == http.StatusOK)}
}

// A drip is a server that sends its bodies a byte at a time.
type drip struct {
	bytes int
	gap   time.Duration
}

func (d drip) RoundTrip(req *http.Request) (*http.Response, error) {
	body := io.NopCloser(&dripBody{d, req.Context()})
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: body, ContentLength: -1, Request: req}, nil
}

type dripBody struct {
	drip
	ctx context.Context
}

func (b *dripBody) Read(p []byte) (int, error) {
	if b.bytes == 0 {
		return 0, io.EOF
	}
	select {
	case <-time.After(b.gap):
		b.bytes--
		return copy(p, "."), nil
	case <-b.ctx.Done():
		return 0, context.Cause(b.ctx)
	}
}
