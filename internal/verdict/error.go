package verdict

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Sending is what is known of an attempt that ended in an error.
type Sending struct {
	Base      http.RoundTripper
	Request   *http.Request
	Traced    bool // the base asked for a connection, and so reports through httptrace
	Connected bool // it got one
}

// OfError judges an error from the base transport.
func OfError(err error, s Sending) Outcome {
	if !s.Connected {
		if kind, ok := ofProxy(err, s); ok {
			return Outcome{Kind: kind, Unsent: true}
		}
	}
	unsent := !s.Connected
	if !s.Traced {
		op, ok := errors.AsType[*net.OpError](err)
		unsent = ok && op.Op == "dial"
	}
	if isPermanent(err) {
		return Outcome{Kind: Permanent, Unsent: unsent}
	}
	return Outcome{Kind: NetError, Unsent: unsent || mentions(err.Error(), unprocessedTexts)}
}

// NeverLeft reports whether an attempt that ended in o and err cannot have reached the server.
func (o Outcome) NeverLeft(err error) bool {
	return o.Unsent && err != nil && !mentions(err.Error(), unprocessedTexts)
}

// unprocessedTexts are found in the errors with which HTTP/2 reports a request
// that the server has not processed (RFC 9113, section 8.7), or that never left.
var unprocessedTexts = []string{
	"REFUSED_STREAM", "graceful shutdown GOAWAY", "Transport received GOAWAY from server", "cannot rewind body after connection loss",
}

// permanentTexts are found in errors of net/http and crypto/tls that have no type of their own.
var permanentTexts = []string{
	"net/http: invalid method", "net/http: invalid trailer", "net/http: request canceled", "http: no Host in request URL",
	"http: nil Request.Header", "invalid Host header", "http2: invalid ", "with Body length", "with nil Body",
	"request body larger than specified", "control character in Request.URL", "response headers exceeded",
	"header list larger than", "tls: bad certificate", "tls: certificate required", "tls: unknown certificate",
	"tls: expired certificate", "tls: revoked certificate", "tls: unsupported certificate",
}

// isPermanent reports whether err comes from the request or the set-up rather than from a passing fault.
func isPermanent(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.IsNotFound
	}
	return !retryable(nil, &url.Error{Err: err}) ||
		has[*tls.CertificateVerificationError](err) || has[tls.RecordHeaderError](err) || has[*net.AddrError](err) ||
		has[x509.UnknownAuthorityError](err) || has[x509.HostnameError](err) || has[x509.CertificateInvalidError](err) ||
		errors.Is(err, http.ErrSchemeMismatch) || mentions(err.Error(), permanentTexts)
}

func mentions(text string, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(s string) bool { return strings.Contains(text, s) })
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
