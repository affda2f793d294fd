// Package transport holds the layers that a polite client is made of. Most
// programs need only package polite; come here to use a layer alone or to stack
// them differently.
//
// A layer is a value that holds its settings: [Robots], [Blocked], [Retry], [Breaker],
// [Concurrency], [RateLimit], [Timeouts], [MaxBody], [UserAgent], [Scope] and [Observe]. In all of
// them zero means the default and [Off] lifts a limit. [Chain] stacks any of
// them over a base into an [net/http.RoundTripper] for one host. A [Router]
// does the same with separate state for each host. A [Middleware] puts a
// RoundTripper of your own anywhere among them.
//
// A call is one RoundTrip; an attempt is one request to the base.
package transport

import "github.com/polite/polite/internal/setting"

// Off lifts a limit or disables a feature. It is untyped, so it fits numbers, durations and switches.
const Off = setting.Off

// A Switch turns a feature [On] or [Off]. Zero inherits.
type Switch int8

// On enables a feature.
const On Switch = 1
