package robots

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/polite/polite/internal/hint"
	"github.com/polite/polite/internal/redact"
)

// Path is where an origin keeps its file.
const Path = "/robots.txt"

// maxRedirects is how many redirects a fetch follows, which is the least that RFC 9309 asks.
const maxRedirects = 5

// A Source is the way by which a [Cache] fetches a file.
type Source struct {
	// Via sends the request and its redirects.
	Via http.RoundTripper

	// Context, if not nil, decorates the context of the fetch, which has no caller's values or deadline.
	Context func(context.Context) context.Context

	// MaxWait caps the Retry-After by which a host puts off the fetch after a
	// failed one. A failure stands for a minute in any case.
	MaxWait time.Duration

	// Refused, if not nil, reports whether an error is a refusal by our own
	// layers. That says nothing of the file, and so is not kept as its Problem.
	Refused func(error) bool
}

type fetchKey struct{}

// IsFetch reports whether ctx is that of a request for robots.txt by a [Cache],
// or of one of its redirects. These need no permission.
func IsFetch(ctx context.Context) bool { return ctx.Value(fetchKey{}) != nil }

// get requests the origin's file and reads it as [Read] does. wait is the response's Retry-After.
func (src Source) get(ctx context.Context, from Origin) (rules *Rules, wait time.Duration, err error) {
	ctx = context.WithValue(ctx, fetchKey{}, true)
	if src.Context != nil {
		ctx = src.Context(ctx)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, from.Scheme+"://"+from.Host+Path, nil)
	if err != nil {
		return nil, 0, err
	}
	req.Header.Set("User-Agent", from.Agent)
	client := http.Client{Transport: src.Via, CheckRedirect: func(_ *http.Request, hops []*http.Request) error {
		if len(hops) > maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, 0, redact.Error(errors.Unwrap(err), req) // without the client's *url.Error
	}
	defer resp.Body.Close()
	wait, _ = hint.Wait(resp.StatusCode, resp.Header, time.Now())
	rules, err = Read(resp, from.Agent)
	return rules, wait, err
}
