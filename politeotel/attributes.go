package politeotel

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/polite/polite"
)

const (
	causeKey       = attribute.Key("polite.cause")
	eventKey       = attribute.Key("polite.event")
	waitKey        = attribute.Key("polite.wait")
	elapsedKey     = attribute.Key("polite.elapsed")
	rateKey        = attribute.Key("polite.rate")
	concurrencyKey = attribute.Key("polite.concurrency")
	limitKey       = attribute.Key("polite.limit")
	ruleKey        = attribute.Key("polite.limit.rule")
	ownerKey       = attribute.Key("polite.limit.owner")
)

// attributes returns what metrics and span events both say of e. Causes are a
// few words of polite's own, so new ones pass; what callers and servers choose is bounded here.
func attributes(ctx context.Context, server []attribute.KeyValue, known methods, e polite.Event) []attribute.KeyValue {
	attrs := append(make([]attribute.KeyValue, 0, 6), server...)
	if e.Cause != "" {
		attrs = append(attrs, causeKey.String(e.Cause))
	}
	if !hasOutcome(e) {
		return attrs
	}
	attrs = append(attrs, known.attribute(e.Method))
	if isStatus(e.Status) {
		attrs = append(attrs, semconv.HTTPResponseStatusCode(e.Status))
	}
	if kind := errorType(ctx, e); kind != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(kind))
	}
	return attrs
}

// hasOutcome reports whether e tells how a request went, rather than how its host is doing.
func hasOutcome(e polite.Event) bool {
	return e.Kind == polite.EventAttempt || e.Kind == polite.EventRetry || e.Kind == polite.EventDone
}

func isStatus(code int) bool { return 100 <= code && code <= 599 }

// methods are the HTTP methods that are recorded by name.
type methods []string

// knownMethods returns the standard methods, unless the environment lists others to replace them.
func knownMethods() methods {
	list := strings.ReplaceAll(os.Getenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"), ",", " ")
	if names := strings.Fields(list); len(names) > 0 {
		return names
	}
	return methods{
		http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodConnect, http.MethodOptions, http.MethodTrace, "QUERY",
	}
}

func (m methods) attribute(name string) attribute.KeyValue {
	if slices.Contains(m, name) {
		return semconv.HTTPRequestMethodKey.String(name)
	}
	return semconv.HTTPRequestMethodOther
}

// errorType follows the HTTP conventions, to which a 404 is an error though polite has no cause to retry it.
// A cancellation by the caller is none, but a deadline is. The cause "canceled" covers
// both, and e.Err may be any error that the caller chose, so only ctx can tell them apart.
func errorType(ctx context.Context, e polite.Event) string {
	other := semconv.ErrorTypeOther.Value.AsString()
	switch {
	case e.Cause == "canceled" && errors.Is(ctx.Err(), context.Canceled):
		return ""
	case e.Cause == "canceled":
		return "timeout"
	case e.Err != nil:
		return cmp.Or(e.Cause, other)
	case e.Status < http.StatusBadRequest:
		return ""
	case isStatus(e.Status):
		return strconv.Itoa(e.Status)
	}
	return other
}
