package transport

import (
	"context"
	"time"

	"github.com/polite/polite/internal/setting"
)

// An Override holds one call's exceptions to the settings. Zero fields change nothing,
// nor does Timeout in a chain without a [Timeouts] layer.
type Override struct {
	Attempts   int           // replaces Retry.Attempts
	Idempotent bool          // the request is safe to repeat, whatever its method
	MaxWait    time.Duration // replaces MaxWait
	Timeout    Timeouts      // each field that is set replaces that timeout

	// Priority orders the calls that wait for the same thing. Higher goes first, and it may be negative.
	Priority int `any:"yes"`
	// NoWait has the call go now or fail now. It joins no queue and sleeps for no retry. Its [Error]
	// has a RetryAt, and those of many calls are spread at the pace of what refused them.
	NoWait bool
}

// WithOverride returns a context whose requests use o. Fields that o leaves
// zero keep what an earlier WithOverride gave them.
func WithOverride(ctx context.Context, o Override) context.Context {
	if outer, ok := ctx.Value(setting.OverrideKey{}).(*Override); ok {
		o = setting.Inherit(o, *outer)
	}
	return context.WithValue(ctx, setting.OverrideKey{}, &o)
}

// load reads and checks the override of ctx, if it has one.
func (o *Override) load(ctx context.Context) error {
	set, ok := ctx.Value(setting.OverrideKey{}).(*Override)
	if !ok {
		return nil
	}
	*o = *set
	return setting.Join("polite", setting.Check("Override", *set))
}
