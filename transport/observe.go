package transport

import (
	"context"
	"log/slog"
	"time"
)

// Observe is the layer that reports the events of a whole chain, wherever it
// stands. Both hooks run on the caller's goroutine, between attempts and at the
// end of the call, outside all locks.
type Observe struct {
	// Logger gets attempts and refusals at Debug, retries, learned limits and waits of a second
	// or more at Info, and pauses, bans and breaker changes at Warn. Nil is silent.
	Logger *slog.Logger
	// OnEvent gets every event, with the request's context.
	OnEvent func(context.Context, Event)
}

// longWait is the time in the queue from which a wait is logged.
const longWait = time.Second

func (Observe) over(next step, _ *builder) step { return next }

// orNil returns l, or nil if it has no hook.
func (l Observe) orNil() *Observe {
	if l.Logger == nil && l.OnEvent == nil {
		return nil
	}
	return &l
}

func (l Observe) deliver(ctx context.Context, e Event) {
	if l.Logger != nil {
		l.log(ctx, e)
	}
	if l.OnEvent != nil {
		l.OnEvent(ctx, e)
	}
}

var logLines = map[EventKind]struct {
	level slog.Level
	text  string
}{
	EventAttempt:      {slog.LevelDebug, "polite: attempt"},
	EventRefused:      {slog.LevelDebug, "polite: refused"},
	EventRetry:        {slog.LevelInfo, "polite: retrying"},
	EventWait:         {slog.LevelInfo, "polite: waited"},
	EventPause:        {slog.LevelWarn, "polite: host paused"},
	EventLearned:      {slog.LevelInfo, "polite: rate learned"},
	EventBlocked:      {slog.LevelWarn, "polite: host seems to block us: check the User-Agent and the rate"},
	EventStoreDown:    {slog.LevelWarn, "polite: store is down"},
	EventStoreUp:      {slog.LevelWarn, "polite: store is back"},
	EventBreakerOpen:  {slog.LevelWarn, "polite: breaker open"},
	EventBreakerClose: {slog.LevelWarn, "polite: breaker closed"},
}

func (l Observe) log(ctx context.Context, e Event) {
	line, ok := logLines[e.Kind]
	if !ok || e.Kind == EventWait && e.Wait < longWait || !l.Logger.Enabled(ctx, line.level) {
		return
	}
	attrs := append(make([]slog.Attr, 0, 10),
		slog.String("host", e.Host), slog.String("method", e.Method), slog.String("path", e.Path),
		slog.Int("status", e.Status), slog.Int("attempt", e.Attempt), slog.Duration("wait", e.Wait))
	if e.Kind == EventAttempt {
		attrs = append(attrs, slog.Duration("elapsed", e.Elapsed))
	}
	if e.Rate > 0 {
		attrs = append(attrs, slog.Float64("rate", float64(e.Rate)))
	}
	if e.Kind == EventLearned && e.Concurrency > 0 {
		line.text = "polite: concurrency learned"
		attrs = append(attrs, slog.Int("concurrency", e.Concurrency))
	}
	if e.Cause != "" {
		attrs = append(attrs, slog.String("cause", e.Cause))
	}
	if e.Limit != "" {
		attrs = append(attrs, slog.String("limit", e.Limit))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	}
	l.Logger.LogAttrs(ctx, line.level, line.text, attrs...)
}
