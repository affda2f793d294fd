package transport

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/polite/polite/internal/hint"
)

// A verdict sorts what became of an attempt. Each layer reacts to it in its own way.
type verdict int8

const (
	answered    verdict = iota // a response that is not worth retrying
	throttled                  // "slow down"
	unprocessed                // 408 or 425: the server did not act on the request
	unwanted                   // no success, but only because Retry.Check, a header or Blocked says so
	serverError                // a 5xx that may pass
	netError
	timeout   // of the attempt
	hopeless  // an error that would come again, and says nothing of the host's health
	abandoned // the caller's context or Timeout.Total ended
	refused   // by a layer, before it was sent
)

// causes are the verdicts as Event.Cause names them.
var causes = [...]string{
	answered: "", throttled: "throttled", unprocessed: "status", unwanted: "status", serverError: "status",
	netError: "error", timeout: "timeout", hopeless: "error", abandoned: "canceled", refused: "refused",
}

// failed reports whether the host is at fault.
func (v verdict) failed() bool { return v == serverError || v == netError || v == timeout }

// transient reports whether another attempt might go better.
func (v verdict) transient() bool { return v.failed() || v == throttled || v == unprocessed }

type outcome struct {
	verdict verdict
	wait    time.Duration // what the server asked for
	paused  bool          // a pause of the host covers wait
	unsent  bool          // the request provably never left
}

func judgeResponse(resp *http.Response) outcome {
	status := resp.StatusCode
	if status < 400 || status > 599 {
		return outcome{}
	}
	wait, asked := hint.Wait(status, resp.Header, time.Now())
	o := outcome{wait: wait}
	switch {
	case status == http.StatusTooManyRequests,
		asked && (status == http.StatusServiceUnavailable || status == http.StatusForbidden):
		o.verdict = throttled
	case status == http.StatusRequestTimeout, status == http.StatusTooEarly:
		o.verdict = unprocessed
	case status == http.StatusHTTPVersionNotSupported, status == http.StatusNetworkAuthenticationRequired:
	case retryable(resp, nil):
		o.verdict = serverError
	}
	return o
}

func (c *call) judgeError(err error, out *http.Request) outcome {
	var (
		ours, isOurs = errors.AsType[*Error](err) // perhaps from a polite transport in the base
		op, isOp     = errors.AsType[*net.OpError](err)
		up, isUpload = out.Body.(*upload)
	)
	switch {
	// The clock is asked too, because http.Client's own timer may fire before the context's.
	case c.req.Context().Err() != nil || c.misses(0):
		return outcome{verdict: abandoned}
	case isOurs && ours.RetryableError():
		return outcome{verdict: timeout}
	case isOurs || isUpload && up.broken.Load() || isFinal(err):
		return outcome{verdict: hopeless}
	}
	return outcome{verdict: netError, unsent: isOp && (op.Op == "dial" || op.Op == "proxyconnect")}
}

// retryable is go-retryablehttp's verdict.
func retryable(resp *http.Response, err error) bool {
	retry, _ := retryablehttp.DefaultRetryPolicy(context.Background(), resp, err)
	return retry
}

// finalTexts are found in errors of net/http and crypto/tls that have no type of their own.
var finalTexts = []string{
	"net/http: invalid method", "net/http: invalid trailer", "net/http: request canceled", "http: no Host in request URL",
	"http: nil Request.Header", "invalid Host header", "http2: invalid ", "with Body length", "with nil Body",
	"request body larger than specified", "control character in Request.URL", "response headers exceeded",
	"header list larger than", "tls: bad certificate", "tls: certificate required", "tls: unknown certificate",
	"tls: expired certificate", "tls: revoked certificate", "tls: unsupported certificate",
}

// isFinal reports whether err comes from the request or the set-up rather than from a passing fault.
func isFinal(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.IsNotFound
	}
	text := err.Error()
	return !retryable(nil, &url.Error{Err: err}) ||
		has[*tls.CertificateVerificationError](err) || has[tls.RecordHeaderError](err) || has[*net.AddrError](err) ||
		has[x509.UnknownAuthorityError](err) || has[x509.HostnameError](err) || has[x509.CertificateInvalidError](err) ||
		errors.Is(err, http.ErrSchemeMismatch) ||
		slices.ContainsFunc(finalTexts, func(s string) bool { return strings.Contains(text, s) })
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
