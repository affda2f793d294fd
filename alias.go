package polite

import (
	"context"

	"github.com/polite/polite/transport"
)

// The parts of a [Policy] that are also layers, and the types that layers report with.
type (
	// Retry says when and how a failed attempt is repeated. See [transport.Retry].
	Retry = transport.Retry
	// Breaker says when to stop calling a failing host. See [transport.Breaker].
	Breaker = transport.Breaker
	// Timeouts limits each phase of an attempt. See [transport.Timeouts].
	Timeouts = transport.Timeouts
	// Blocked says when to conclude that the host has banned us. See [transport.Blocked].
	Blocked = transport.Blocked
	// Limit is one line of a plan, such as "500 a minute". See [transport.Limit].
	Limit = transport.Limit
	// LimitScope says which requests a Limit counts together. See [transport.LimitScope].
	LimitScope = transport.LimitScope
	// Cost is what a request uses up, by unit. See [transport.Cost].
	Cost = transport.Cost
	// LimitStats describes the count of one Limit. See [transport.LimitStats].
	LimitStats = transport.LimitStats
	// Signal is what a response says about pacing. See [transport.Signal].
	Signal = transport.Signal
	// Quota is what a response says about one of the server's quotas. See [transport.Quota].
	Quota = transport.Quota
	// BucketStats describes a credential or a bucket that a host counts apart. See [transport.BucketStats].
	BucketStats = transport.BucketStats
	// Override holds one call's exceptions to its policy. See [transport.Override].
	Override = transport.Override
	// Error says why a call was ended, and when to come back. See [transport.Error].
	Error = transport.Error
	// Event is something that happened to a call. See [transport.Event].
	Event = transport.Event
	// EventKind says what an Event is about. See [transport.EventKind].
	EventKind = transport.EventKind
	// Store shares limits between processes. It is sealed: packages filestore and redisstore have the only ones.
	Store = transport.Store
	// Stats is a snapshot of a Transport. See [transport.Stats].
	Stats = transport.Stats
	// HostStats describes one host, group or tenant. See [transport.HostStats].
	HostStats = transport.HostStats
	// Waits is time that calls were held back, by cause. See [transport.Waits].
	Waits = transport.Waits
	// Sample counts what ended within a slice of time. See [transport.Sample].
	Sample = transport.Sample
)

// The scopes of a [Limit].
const (
	PerTenant = transport.PerTenant // each tenant of a host or group; without tenants, the host or group
	PerHost   = transport.PerHost   // all tenants of a host or group together
	PerDomain = transport.PerDomain // all hosts under one registrable domain
	PerIP     = transport.PerIP     // all hosts at one address
	PerClient = transport.PerClient // everything that the limit's rule matches, in this Transport or fleet
)

// The kinds of [Event], which [transport.EventKind] describes. More may be added.
const (
	EventAttempt      = transport.EventAttempt
	EventRetry        = transport.EventRetry
	EventWait         = transport.EventWait
	EventPause        = transport.EventPause
	EventBreakerOpen  = transport.EventBreakerOpen
	EventBreakerClose = transport.EventBreakerClose
	EventRefused      = transport.EventRefused
	EventDone         = transport.EventDone
	EventBlocked      = transport.EventBlocked
	EventLearned      = transport.EventLearned
	EventStoreDown    = transport.EventStoreDown
	EventStoreUp      = transport.EventStoreUp
)

// The reasons for an [Error]. Test for them with [errors.Is].
var (
	ErrCircuitOpen = transport.ErrCircuitOpen // the host keeps failing
	ErrPaused      = transport.ErrPaused      // the host asked for a longer pause than the call can wait
	ErrBlocked     = transport.ErrBlocked     // the host seems to have banned us
	ErrDisallowed  = transport.ErrDisallowed  // robots.txt forbids the URL, or cannot be had
	ErrRateLimited = transport.ErrRateLimited // the call's turn would come too late, or a Limit is spent
	ErrCostTooHigh = transport.ErrCostTooHigh // the call can never fit one of its Limits
	ErrQueueFull   = transport.ErrQueueFull   // MaxQueue calls are waiting already
	ErrStore       = transport.ErrStore       // the Store is down, and set to fail closed
	ErrTimeout     = transport.ErrTimeout     // one of the Timeouts ran out

	ErrBodyTooLarge = transport.ErrBodyTooLarge // a response body is longer than MaxBody
)

// WithOverride returns a context whose requests use o. Fields that o leaves
// zero keep what an earlier WithOverride gave them.
func WithOverride(ctx context.Context, o Override) context.Context {
	return transport.WithOverride(ctx, o)
}

// WithCost returns a context whose request costs estimate, in place of what [Policy.Cost] would say.
// settle corrects the estimate once the real cost is known. See [transport.WithCost].
func WithCost(ctx context.Context, estimate Cost) (_ context.Context, settle func(actual Cost)) {
	return transport.WithCost(ctx, estimate)
}
