package polite

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/transport"
)

// Config is the configuration of a client. Its zero value is ready to use.
type Config struct {
	// Default applies to every host, each of which has limits of its own.
	Default Policy
	// Hosts holds rules that apply over Default. A key is example.com (any port),
	// example.com:8443 or *.example.com (any depth, but not example.com itself).
	// Every matching rule applies, the more specific last. A rule is a template:
	// each host that it matches still has limits of its own.
	Hosts map[string]Policy
	// MaxHosts is the number of hosts from which idle ones are forgotten. Busy
	// and paused ones never are. The default is 100,000.
	MaxHosts int
	// Logger gets attempts at Debug, retries and long waits at Info, and pauses
	// and breaker changes at Warn. Nil is silent.
	Logger *slog.Logger
	// OnEvent gets every event, with the request's context. It runs on the
	// caller's goroutine, between attempts and at the end of the call, and may
	// call back into the transport. The call's response may still hold its slot,
	// so make further requests to the same host from another goroutine.
	OnEvent func(context.Context, Event)
}

// NewClient returns a polite client over a tuned clone of [http.DefaultTransport].
func NewClient(cfg Config) (*http.Client, error) { return Wrap(nil, cfg) }

// Wrap returns a copy of c that is polite, and keeps its Jar, CheckRedirect and
// Timeout. Note that [http.Client.Timeout] includes time spent waiting to send.
func Wrap(c *http.Client, cfg Config) (*http.Client, error) {
	var wrapped http.Client
	if c != nil {
		wrapped = *c
	}
	t, err := NewTransport(wrapped.Transport, cfg)
	if err != nil {
		return nil, err
	}
	wrapped.Transport = t
	return &wrapped, nil
}

// Must returns v, or panics with err. It is for configurations that are written in code.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A Transport is the [http.RoundTripper] of a polite client. Make one with
// [NewTransport]. It is safe for concurrent use.
type Transport struct {
	router transport.Router
	rules  *rules
}

// NewTransport returns a polite transport over base. A nil base is a clone of
// [http.DefaultTransport] with a pool that fits the concurrency and HTTP/2
// pings on, or that variable itself if a test has replaced it by now.
//
// A transport that signs requests belongs in base, so that each attempt is
// signed as it leaves. A cache belongs on top.
func NewTransport(base http.RoundTripper, cfg Config) (*Transport, error) {
	rules, err := newRules(cfg.Default, cfg.Hosts, transport.Observe{Logger: cfg.Logger, OnEvent: cfg.OnEvent})
	if err = errors.Join(err, setting.Join("polite", setting.Check("MaxHosts", cfg.MaxHosts))); err != nil {
		return nil, err
	}
	if base == nil {
		base = defaultBase(rules.policies())
	}
	t := &Transport{rules: rules}
	t.router.Base, t.router.MaxHosts = base, cfg.MaxHosts
	t.router.Route = func(host string, _ *http.Request) *transport.Route { return t.rules.find(host).route }
	return t, nil
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.router.RoundTrip(req)
}

// Client returns a new client that uses t. Any number of them share t's limits.
func (t *Transport) Client() *http.Client { return &http.Client{Transport: t} }

// PolicyFor returns the policy in force for req, with its [Override] applied and every field resolved.
func (t *Transport) PolicyFor(req *http.Request) Policy {
	p := t.rules.fallback.policy
	if req.URL != nil {
		p = t.rules.find(hostname.Canonical(req.URL.Host)).policy
	}
	if o, ok := req.Context().Value(setting.OverrideKey{}).(*Override); ok {
		p = setting.Inherit(Policy{MaxWait: o.MaxWait, Retry: Retry{Attempts: o.Attempts}, Timeout: o.Timeout}, p)
	}
	p.Timeout.Header = cmp.Or(p.Timeout.Header, setting.HeaderTimeout(req.Method))
	return p
}

// CloseIdleConnections closes the base's idle connections, if it can.
func (t *Transport) CloseIdleConnections() { t.router.CloseIdleConnections() }

// Unwrap returns the base transport.
func (t *Transport) Unwrap() http.RoundTripper { return t.router.Base }
