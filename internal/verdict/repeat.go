package verdict

import (
	"net/http"
	"strconv"
	"strings"
)

// MayRepeat reports whether sending req again can do no harm, after an attempt
// with the given response and outcome. idempotent is the caller's word that it never can.
func MayRepeat(req *http.Request, resp *http.Response, o Outcome, idempotent bool) bool {
	switch {
	case !CanRewind(req):
		return false
	case o.Unsent, o.Unapplied, o.Kind == Unprocessed:
		return true
	case o.Kind == Throttled && TurnedAway(resp): // a 503 may come from a proxy, after the work was done
		return true
	}
	return idempotent || IsIdempotent(req)
}

// HasBody reports whether req has a body to send.
func HasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// CanRewind reports whether req's body, if it has one, can be sent again.
func CanRewind(req *http.Request) bool { return !HasBody(req) || req.GetBody != nil }

// preconditions make a write depend on the state that it changes. If the reply
// to one is lost, a repeat fails with 412 although the write was made.
var preconditions = [...]string{
	"If-Match", "If-None-Match", "If-Unmodified-Since", "If", "X-Goog-If-Generation-Match", "X-Goog-If-Metageneration-Match",
}

// IsIdempotent reports whether req, by its method and headers, comes to the same however often it is sent.
func IsIdempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	case http.MethodPut, http.MethodDelete:
		if !isConditional(req) {
			return true
		}
	}
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		// As in net/http, a key without values marks the request and is not sent.
		if values, ok := req.Header[name]; ok && (len(values) == 0 || values[0] != "") {
			return true
		}
	}
	return false
}

func isConditional(req *http.Request) bool {
	for name, values := range req.Header { // SDKs also set headers under names that are not canonical
		for _, precondition := range preconditions {
			if len(values) > 0 && strings.EqualFold(name, precondition) {
				return true
			}
		}
	}
	return false
}

// IsSDKRetry reports whether req is itself a retry, by the headers that SDKs put on theirs.
func IsSDKRetry(req *http.Request) bool {
	if n, _ := strconv.Atoi(req.Header.Get("X-Stainless-Retry-Count")); n > 0 {
		return true
	}
	for field := range strings.SplitSeq(req.Header.Get("Amz-Sdk-Request"), ";") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(field), "attempt="); ok {
			n, _ := strconv.Atoi(value)
			return n > 1
		}
	}
	return false
}
