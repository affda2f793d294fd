package polite

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/polite/polite/internal/cookies"
	"github.com/polite/polite/internal/hostname"
	"github.com/polite/polite/internal/setting"
	"github.com/polite/polite/transport"
)

// Config is the configuration of a client. Its zero value is ready to use.
type Config struct {
	// Default applies to every host, each of which has limits of its own.
	Default Policy
	// Hosts holds rules that apply over Default. A key is example.com (any port),
	// example.com:8443 or *.example.com (any depth, but not example.com itself),
	// each with or without a path prefix, as in api.github.com/search/.
	// Every matching rule applies, the more specific last. A rule is a template:
	// each host that it matches still has limits of its own, which its path rules
	// share unless they name a Group.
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
	// Store shares each state's rate, concurrency, pause, ban and learned rate
	// with other processes and later runs; see packages filestore and redisstore.
	// Nil keeps them to this transport.
	Store Store
	// Lookup finds a host's addresses, for limits with the scope [PerIP] only. Nil is the default resolver.
	// Answers are kept for a minute. A host whose look-up fails is counted by itself.
	Lookup func(ctx context.Context, host string) ([]netip.Addr, error)
}

// NewClient returns a polite client over a tuned clone of [http.DefaultTransport].
func NewClient(cfg Config) (*http.Client, error) { return Wrap(nil, cfg) }

// Wrap returns a copy of c that is polite, and keeps its Jar, CheckRedirect and
// Timeout. The cookies of a response that is retried reach the Jar and the retry.
// Note that [http.Client.Timeout] includes time spent waiting to send.
func Wrap(c *http.Client, cfg Config) (*http.Client, error) {
	var wrapped http.Client
	if c != nil {
		wrapped = *c
	}
	t, err := newTransport(wrapped.Transport, &wrapped, cfg)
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
	router   *transport.Router
	updating sync.Mutex
	rules    atomic.Pointer[rules]
}

// NewTransport returns a polite transport over base. A nil base is a clone of
// [http.DefaultTransport] with a pool that fits the concurrency and HTTP/2
// pings on, or that variable itself if a test has replaced it by now.
//
// A transport that signs requests belongs in base, so that each attempt is
// signed as it leaves. A cache belongs on top.
func NewTransport(base http.RoundTripper, cfg Config) (*Transport, error) {
	return newTransport(base, nil, cfg)
}

// newTransport is NewTransport for a client, whose jar gets the cookies of responses that are retried.
func newTransport(base http.RoundTripper, client *http.Client, cfg Config) (*Transport, error) {
	rules, err := newRules(cfg.Default, cfg.Hosts, hooks{transport.Observe{Logger: cfg.Logger, OnEvent: cfg.OnEvent}, cfg.Lookup})
	if cfg.Store != nil {
		err = errors.Join(err, cfg.Store.Check())
	}
	if err = errors.Join(err, setting.Join("polite", setting.Check("MaxHosts", cfg.MaxHosts))); err != nil {
		return nil, err
	}
	if base == nil {
		base = defaultBase(rules.policies())
	}
	t := &Transport{router: transport.NewRouter(cookies.Base{RoundTripper: base, Client: client}, cfg.MaxHosts, rules.route)}
	if cfg.Store != nil {
		t.router.Share(cfg.Store)
	}
	t.rules.Store(rules)
	return t, nil
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.router.RoundTrip(req)
}

// Client returns a new client that uses t. Any number of them share t's limits.
func (t *Transport) Client() *http.Client { return &http.Client{Transport: t} }

// PolicyFor returns the policy in force for req, with its [Override] applied and every field resolved.
// It sees a deadline only in req's context, where [http.Client.Timeout] is put once the call is made.
func (t *Transport) PolicyFor(req *http.Request) Policy {
	rules := t.rules.Load()
	p := rules.fallback.policy
	if req.URL != nil {
		p = rules.find(hostname.Canonical(req.URL.Host), req.URL.Path).policy
	}
	if o, ok := req.Context().Value(setting.OverrideKey{}).(*Override); ok {
		p = setting.Inherit(Policy{MaxWait: o.MaxWait, Retry: Retry{Attempts: o.Attempts}, Timeout: o.Timeout}, p)
	}
	_, hasDeadline := req.Context().Deadline()
	p.Timeout.Header = cmp.Or(p.Timeout.Header, setting.HeaderTimeout(req.Method, hasDeadline))
	return p.clone()
}

// Policies returns the default and the rules as they were last given, for changing and passing to [Transport.Update].
func (t *Transport) Policies() (def Policy, hosts map[string]Policy) {
	rules := t.rules.Load()
	hosts = make(map[string]Policy, len(rules.all))
	for _, rule := range rules.all {
		hosts[rule.key] = rule.policy.clone()
	}
	return rules.def.clone(), hosts
}

// Update replaces [Config.Default] and [Config.Hosts], or on an error changes nothing.
//
// Calls that are waiting follow the new rate, concurrency and Limits at once; their
// other settings stay as they began. Pauses, breakers, learned rates, what each limit
// has counted and the statistics survive, and no fresh burst is granted. Where a new Group or SplitBy
// moves requests to another state, their pause goes with them.
func (t *Transport) Update(def Policy, hosts map[string]Policy) error {
	t.updating.Lock()
	defer t.updating.Unlock()
	old := t.rules.Load()
	rules, err := newRules(def, hosts, old.hooks)
	if err != nil {
		return err
	}
	t.rules.Store(rules)
	t.router.Update(rules.route, !rules.sameScopes(old))
	return nil
}

// Resume lifts the pauses and closes the breakers of a host, with all its
// tenants and the groups that it is in. It also takes the name of a group.
func (t *Transport) Resume(host string) {
	canonical := hostname.Canonical(host)
	t.router.Resume(slices.Compact(append(t.rules.Load().groupsOf(canonical), canonical, host))...)
}

// Stats returns the counts and the present state of every host. It stalls no traffic.
func (t *Transport) Stats() Stats { return t.router.Stats() }

// CloseIdleConnections closes the base's idle connections, if it can.
func (t *Transport) CloseIdleConnections() { t.router.CloseIdleConnections() }

// Unwrap returns the base transport.
func (t *Transport) Unwrap() http.RoundTripper { return t.router.Unwrap() }
