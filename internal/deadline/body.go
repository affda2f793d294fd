package deadline

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/polite/polite/internal/verdict"
)

// A Body stands in for a response body. It times each read, owns the attempt's
// slot, and tells an observer whether the host delivered it.
type Body struct {
	timer    timer
	pool     *Pool
	req      *http.Request // as it was given
	source   io.ReadCloser
	began    time.Duration // when the response came, counted from the timer's start
	attempts int32

	// The timer's lock guards these, since a read that a hook began may outlast it.
	kind     verdict.Kind // once judged
	observer Observer
	ticket   uint64

	sourceClosed, judged atomic.Bool
}

// An Observer hears once how a body went, on the goroutine that reads, closes or observes it.
type Observer interface{ BodyEnded(End) }

// An End says how a body went.
type End struct {
	Request  *http.Request
	Attempts int
	Ticket   uint64 // as given to [Body.Observe]
	// Kind is Answered if the body was whole, was closed by its reader or has
	// become a stream, NetError or Timeout if the host cut it, and otherwise Abandoned.
	Kind verdict.Kind
}

// NewBody makes a Body without limits the body of resp.
func NewBody(pool *Pool, req *http.Request, resp *http.Response) *Body {
	b, now := &Body{pool: pool, req: req}, time.Now()
	b.timer.begin(pool, None, now, nil)
	b.wrap(resp, now)
	return b
}

// wrap makes b the body of resp, which came at the given time.
func (b *Body) wrap(resp *http.Response, at time.Time) {
	conn, writable := resp.Body.(io.Writer)
	upgraded := verdict.IsUpgrade(b.req, resp)
	b.source, b.began = resp.Body, at.Sub(b.timer.start)
	b.timer.gotResponse((*sourceCloser)(b), at, upgraded)
	resp.Body = b
	if upgraded && writable {
		resp.Body = &tunnel{b, conn}
	}
}

// Keep hands b a slot, which it frees when it ends, when ctx ends, or when nobody
// has touched it for 30 seconds. With brief set it frees it after 30 seconds in
// any case. Keep returns false if b has ended or has been given a slot before.
func (b *Body) Keep(ctx context.Context, slot Slot, brief bool) bool {
	return b.timer.keep(ctx, slot, brief)
}

// Observe has o told how b went, at once if it has ended. It returns false if b has an observer already.
func (b *Body) Observe(o Observer, ticket uint64) bool {
	b.timer.mu.Lock()
	first, ended := b.observer == nil, b.judged.Load()
	if first {
		b.observer, b.ticket = o, ticket
	}
	b.timer.mu.Unlock()
	if first && ended {
		b.tell(o)
	}
	return first
}

func (b *Body) Read(p []byte) (int, error) {
	now, timeout := b.timer.bodyMoved(reading)
	if timeout != nil {
		return 0, b.timedOut(timeout)
	}
	n, err := b.source.Read(p)
	if err == nil {
		now, timeout = b.timer.bodyMoved(idle)
	} else {
		timeout = b.timer.timeout()
	}
	if timeout != nil { // it wins, since a cancelled body may end in a clean EOF
		return n, b.timedOut(timeout)
	}
	switch {
	case err == io.EOF || now-b.began >= longBody:
		b.judge(verdict.Answered)
	case err == nil:
	case isOver(b.req.Context()) || b.sourceClosed.Load() || errors.Is(err, ErrTimeout):
		b.judge(verdict.Abandoned)
	case time.Since(b.timer.start)-b.began >= longBody:
		b.judge(verdict.Answered)
	default:
		b.judge(verdict.NetError)
	}
	if err != nil {
		b.timer.stop()
	}
	return n, err
}

// isOver reports whether ctx has ended or is due to. The clock is asked too,
// because http.Client's own timer may cut a body before the context's fires.
func isOver(ctx context.Context) bool {
	at, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(at)
}

func (b *Body) timedOut(t *timeoutError) error {
	if t.phase == reading {
		b.judge(verdict.Timeout)
	} else {
		b.judge(verdict.Abandoned) // a slow reader uses up the other limits too
	}
	return b.pool.Describe(b.req, int(b.attempts), t)
}

// judge tells the observer before the slot is freed, so that no call slips out before it reacts.
func (b *Body) judge(k verdict.Kind) {
	if b.judged.Load() {
		return
	}
	var o Observer
	b.timer.mu.Lock()
	if !b.judged.Swap(true) {
		b.kind, o = k, b.observer
	}
	b.timer.mu.Unlock()
	if o != nil {
		b.tell(o)
	}
}

func (b *Body) tell(o Observer) { o.BodyEnded(End{b.req, int(b.attempts), b.ticket, b.kind}) }

// Close closes the source before it frees the slot, so that the server never sees one too many.
func (b *Body) Close() error {
	defer b.timer.stop()
	b.judge(verdict.Answered)
	return (*sourceCloser)(b).Close()
}

// A sourceCloser closes the source of a Body once, and does nothing else.
type sourceCloser Body

func (c *sourceCloser) Close() error {
	if c.sourceClosed.Swap(true) {
		return nil
	}
	return c.source.Close()
}

// A tunnel is the writable body of an upgraded connection.
type tunnel struct {
	io.ReadCloser
	io.Writer
}

// CloseWrite passes on a half-close, which httputil.ReverseProxy looks for.
func (t *tunnel) CloseWrite() error {
	if c, ok := t.Writer.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}
