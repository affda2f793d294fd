// Package verdict says what a response or an error means, and whether its
// request may be repeated. It keeps no state.
package verdict

import (
	"context"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/polite/polite/internal/hint"
)

// A Kind sorts what became of an attempt. Each layer reacts to it in its own way.
type Kind int8

// The kinds.
const (
	Answered    Kind = iota // a response that is not worth retrying
	Throttled               // "slow down"
	Unprocessed             // 408 or 425: the server did not act on the request
	Unwanted                // no success, but only because Retry.Check, a header or Blocked says so
	ServerError             // a 5xx that may pass
	NetError                // the connection failed
	ProxyError              // a proxy failed in a way that may pass, before the host was involved
	Timeout                 // a limit on the attempt ran out
	Permanent               // an error that would come again, and says nothing of the host's health
	Abandoned               // the caller's context or Timeout.Total ended
	Refused                 // by a layer, before it was sent
)

var causes = [...]string{
	Answered: "", Throttled: "throttled", Unprocessed: "status", Unwanted: "status", ServerError: "status",
	NetError: "error", ProxyError: "error", Timeout: "timeout", Permanent: "error", Abandoned: "canceled", Refused: "refused",
}

// Cause returns the word by which events name k.
func (k Kind) Cause() string { return causes[k] }

// Failed reports whether the host is at fault.
func (k Kind) Failed() bool { return k == ServerError || k == NetError || k == Timeout }

// Prevented reports whether we or the caller, and not the host, ended the attempt or kept it from starting.
func (k Kind) Prevented() bool { return k == Refused || k == Abandoned }

// Transient reports whether another attempt might go better.
func (k Kind) Transient() bool {
	return k.Failed() || k == Throttled || k == Unprocessed || k == ProxyError
}

// An Outcome is what became of an attempt, or what prevented it.
type Outcome struct {
	Wait       time.Duration // what the server asked for
	Kind       Kind
	Paused     bool // a pause of the host covers Wait
	PushedBack bool // a bare 503 amid successes: the host is more likely full than down
	Unapplied  bool // an Inspect hook says that the request had no effect
	Final      bool // or that waiting will not help
	Unsent     bool // the request never left, or the server showed that it did not process it
}

// OfResponse judges a response.
func OfResponse(resp *http.Response) Outcome {
	status := resp.StatusCode
	if status < 400 || status > 599 {
		return Outcome{}
	}
	wait, asked := hint.Wait(status, resp.Header, time.Now())
	o := Outcome{Wait: wait}
	switch {
	case status == http.StatusTooManyRequests,
		asked && (status == http.StatusServiceUnavailable || status == http.StatusForbidden):
		o.Kind = Throttled
	case status == http.StatusRequestTimeout, status == http.StatusTooEarly:
		o.Kind = Unprocessed
	case status == http.StatusHTTPVersionNotSupported, status == http.StatusNetworkAuthenticationRequired:
	case retryable(resp, nil):
		o.Kind = ServerError
	}
	if retry, told := hint.ShouldRetry(resp.Header); retry && told && o.Kind == Answered {
		o.Kind = Unwanted
	}
	return o
}

// retryable is go-retryablehttp's verdict.
func retryable(resp *http.Response, err error) bool {
	retry, _ := retryablehttp.DefaultRetryPolicy(context.Background(), resp, err)
	return retry
}

// Status returns the status of resp, or zero if it is nil.
func Status(resp *http.Response) int {
	if resp == nil {
		return 0
	}
	return resp.StatusCode
}

// TurnedAway reports whether resp is a 403 or a 429, with which a server refuses before it acts.
func TurnedAway(resp *http.Response) bool {
	return Status(resp) == http.StatusForbidden || Status(resp) == http.StatusTooManyRequests
}

// IsEmpty reports whether resp is known to have no body. A ContentLength of
// zero does not show that, since hand-made responses seldom set it.
func IsEmpty(req *http.Request, resp *http.Response) bool {
	return resp.Body == http.NoBody || req.Method == http.MethodHead ||
		resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified ||
		resp.ContentLength == 0 && (resp.ProtoMajor >= 2 || resp.Header.Get("Content-Length") == "0")
}

// IsUpgrade reports whether resp turns the connection into a tunnel.
func IsUpgrade(req *http.Request, resp *http.Response) bool {
	return resp.StatusCode == http.StatusSwitchingProtocols || req.Method == http.MethodConnect && resp.StatusCode/100 == 2
}
