package transport

import (
	"cmp"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/polite/polite/internal/address"
	"github.com/polite/polite/internal/deadline"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/internal/verdict"
)

// A Layer is one of this package's settings types, or a [Middleware] of your own.
type Layer interface {
	// over returns the step that does the layer's work around next.
	over(next step, b *builder) step
}

// A step is a layer at work. It is like a RoundTripper, and likewise closes the request's
// body or passes it on. A call goes down with the request, and a result comes up.
type step interface {
	roundTrip(c *call, req *http.Request) result
}

// A result is a response or an error, and the verdict on it.
type result struct {
	resp *http.Response
	err  error
	verdict.Outcome

	// These are set if an attempt was made.
	at      time.Time // when the base returned
	attempt *deadline.Attempt
	body    *deadline.Body // nil if the response has none
	cost    Cost           // what an Inspect hook says that it cost
}

// A Route is a checked stack of layers, which any number of hosts can use.
type Route struct {
	top          step
	queues       []*queue // innermost first
	crawlDelayed *queue   // the one that a Robots layer paces, or nil
	common
}

// common holds the settings of one layer that others need too. They are
// gathered before any step is made. Of two layers of a kind, the outer one counts.
type common struct {
	observe   *Observe // nil if nobody listens
	scope     scope
	userAgent UserAgent
	retries   bool
	baseDelay time.Duration
	total     time.Duration // zero without a Timeouts layer
	maxWait   time.Duration
	maxPause  time.Duration
	cost      func(*http.Request) Cost
	lookup    address.Lookup
}

func gather(layers []Layer) common {
	s := common{baseDelay: setting.BaseDelay, maxWait: setting.MaxWait, maxPause: setting.MaxPause}
	for _, layer := range slices.Backward(layers) {
		switch l := layer.(type) {
		case Observe:
			s.observe = l.orNil()
		case Scope:
			s.scope = newScope(l)
		case UserAgent:
			s.userAgent = l
		case Retry:
			s.retries, s.baseDelay = true, cmp.Or(l.BaseDelay, setting.BaseDelay)
		case Timeouts:
			s.total = cmp.Or(l.Total, Off)
		case Limits:
			if l.Cost != nil {
				s.cost = l.Cost
			}
			if l.Lookup != nil {
				s.lookup = l.Lookup
			}
		case RateLimit:
			s.maxWait, s.maxPause = cmp.Or(l.MaxWait, setting.MaxWait), cmp.Or(l.MaxPause, setting.MaxPause)
		}
	}
	return s
}

// A builder is what a layer can see while its step is made, from the innermost outward.
type builder struct {
	common
	route        *Route   // not yet complete
	above        []Layer  // the layers that are yet to be made
	queues       []*queue // beneath the layer, innermost first
	paced        *queue   // the outermost of them that has a RateLimit
	crawlDelayed *queue
	errs         []error
}

// queueOver returns next if it is a queue with room for a layer of the given kind, and otherwise a new queue above it.
func (b *builder) queueOver(next step, kind queueLayers) *queue {
	q, ok := next.(*queue)
	if !ok || q.layers&kind != 0 {
		q = newQueue(next, len(b.queues), &b.common)
		b.queues = append(b.queues, q)
	}
	q.layers |= kind
	return q
}

// NewRoute stacks layers, outermost first, for a [Router].
func NewRoute(layers ...Layer) (*Route, error) {
	var errs []error
	for _, l := range slices.Backward(layers) {
		t := reflect.TypeOf(l)
		if t == nil || t.Kind() == reflect.Pointer {
			return nil, errors.New("polite: a layer is nil or a pointer: pass a value, such as transport.Retry{}")
		}
		errs = append(errs, setting.Check(t.Name(), l)...)
	}
	layers = liftRobots(layers)
	r := &Route{common: gather(layers)}
	b := &builder{common: r.common, route: r, errs: errs}
	r.top = &sender{userAgent: r.userAgent, retrying: r.retries}
	for i, l := range slices.Backward(layers) {
		b.above = layers[:i]
		r.top = l.over(r.top, b)
	}
	if len(b.errs) > 0 {
		return nil, setting.Join("polite", b.errs)
	}
	r.queues, r.crawlDelayed = b.queues, b.crawlDelayed
	if r.total != 0 {
		r.top = &callTimer{r.total, r.top}
	}
	return r, nil
}
